/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The settings that the GPU layer acts on. The settings table fills them in. */

#include "gpu/devices/discover.h"

#define GPU_MODE_NAMES "exclusive|shared"
enum gpu_mode {
	GPU_MODE_EXCLUSIVE,
	GPU_MODE_SHARED
};

#define GPU_CONFLICT_NAMES "refuse|report"
enum gpu_conflict {
	GPU_CONFLICT_REFUSE,
	GPU_CONFLICT_REPORT,
	GPU_CONFLICT_OBSERVE, /* what `mode = observe` makes of either: nothing is refused */
};

#define GPU_FOREIGN_NAMES "report|avoid|quarantine"
enum gpu_foreign {
	GPU_FOREIGN_REPORT,
	GPU_FOREIGN_AVOID,
	GPU_FOREIGN_QUARANTINE
};

#define GPU_LEAK_ACTION_NAMES "quarantine|refuse-all"
enum gpu_leak_action {
	GPU_LEAK_QUARANTINE,
	GPU_LEAK_REFUSE_ALL
};

/* How Docker's `--gpus N` is read: as the first N, which is what Docker means, or as any N. */
#define GPU_COUNT_NAMES "first|any"
enum gpu_count {
	GPU_COUNT_FIRST,
	GPU_COUNT_ANY
};

/* What can differ from one container to the next. */
struct gpu_options {
	char gpus[1024]; /* "", a count, "all" or "device=ID,..." */
	bool exempt;
	enum gpu_mode mode;
	enum gpu_conflict conflict;
	uint64_t wait_ms;
};

/* The host's. A repeatable setting is its values, each ended by a newline. */
struct gpu_settings {
	bool unknown; /* the file could not be read, so any device may be one that it lists */
	enum gpu_foreign foreign_holders;
	enum gpu_leak_action leak_action;
	enum gpu_count docker_count;
	uint64_t user_limit, time_limit_ms; /* 0 is off */
	char runtime[256];
	char ignored_holders[4096];          /* empty for the vendors' daemons */
	char devices[GPU_DEVICE_LINES_SIZE]; /* "NAME PATH..."; empty to discover */
};
