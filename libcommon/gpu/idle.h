/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* gpu_idle_limit: while somebody waits for a run's GPUs and they do no work, warns the run and then stops it.
 */

#include "gpu/registry/snapshot.h"
#include "kill/watched_run.h"

struct gpu_idle_monitor {
	struct watched_run *run;
	/* Called in the helper, which may block. The context need not have `users`. */
	struct gpu_context (*open_context)(struct gpu_idle_monitor *monitor);
	struct helper helper;
	uint64_t next_ms;
	uint64_t since_ms, warned_ms; /* each is 0 unless every reading since then was idle */
	uint64_t used_bytes;          /* at `since_ms` */
	int lock;                     /* held from just before the stop until the run's end */
};

#define GPU_IDLE_MONITOR(of_run, context_function)                                                           \
	((struct gpu_idle_monitor){ (of_run), (context_function), HELPER_NONE, .lock = -1 })

static inline bool gpu_idle_limit_applies(const struct record *record)
{
	return record->settings.gpu_idle_limit_ms > 0 && record->gpus[0] && mode_enforces(&record->settings);
}

/* It stops the run by giving it a time limit that is over. The helper keeps `nvml` open. */
void gpu_idle_monitor_poll(struct gpu_idle_monitor *monitor, const struct launcher *nvml);
void gpu_idle_monitor_close(struct gpu_idle_monitor *monitor);
