/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Every setting: the structs that hold the values, the table that defines them, and the parser of a value. */

#include "gpu/registry/settings.h"
#include "run/record.h"
#include "sys/file.h"

#define CONFIG_PATH SYSCONFDIR "/quietus/" CONFIG_NAME
#define ANNOTATION_PREFIX "io.quietus."

#define ON_ERROR_NAMES "continue|refuse"
enum on_error {
	ON_ERROR_CONTINUE,
	ON_ERROR_REFUSE
};

#define UNSTICK_NAMES "off|own"
enum unstick {
	UNSTICK_OFF,
	UNSTICK_OWN
};

/* What can differ from one container to the next. */
struct container_settings {
	struct run_settings run;
	uint64_t max_runtime_ms; /* 0 is off */
	struct gpu_options gpu;
};

/* All that a watcher needs of the host's settings. */
struct watcher_settings {
	uint64_t history_limit, stuck_program_delay_ms;
	bool keeps_all_history; /* the limit may be the default only because its line is broken */
	enum unstick unstick;
	char stuck_program[256];
};

struct settings {
	/* First, since the shim's server fills in nothing else, and the pages after it stay clean. */
	struct watcher_settings watcher;
	bool broken;           /* the file has a bad line; the other lines apply */
	uint64_t set;          /* a bit for each key that the file sets, by its place in the table */
	uint64_t allowed_keys; /* the same for `container_settings` */
	enum on_error on_error;
	char runtime[256];
	char user_group[128];        /* a name or a number; "" for none */
	uint64_t job_memory_per_gpu; /* in bytes; 0 is off */
	struct container_settings container;
	struct gpu_settings gpu;
	struct error problem; /* the first bad line */
};

enum setting_type {
	SETTING_CHOICE,
	SETTING_BOOL,
	SETTING_COUNT,
	SETTING_COUNT_OR_OFF,
	SETTING_DURATION,
	SETTING_DURATION_OR_OFF,
	SETTING_SIGNAL_OR_OFF,
	SETTING_SIZE_OR_OFF,
	SETTING_SIZE_OR_SHARE, /* `least` is of the size */
	SETTING_PROGRAM,       /* a name to find on PATH, or an absolute path */
	SETTING_PATH_OR_NONE,
	SETTING_GROUP_OR_NONE,
	SETTING_KEYS, /* a list of the keys that containers can be allowed */
	SETTING_GPUS,
	SETTING_PATH_LINES,
	SETTING_DEVICE_LINES,
};

enum setting_sources {
	FROM_HOST = 1 << 0,
	/* If container_settings lists it. The value then lives in struct container_settings. */
	FROM_CONTAINER = 1 << 1,
};

/* It has no pointers, so that the table needs no relocation and all processes share one copy. */
struct setting {
	char name[20];
	uint8_t type, sources;
	uint32_t offset, size;             /* in struct settings */
	char fallback[160], under_cri[12]; /* the defaults, as they would be written */
	char choices[40];
	uint64_t least, most, most_for_container;
	/* A container's longer duration is cut to the host's, or to `least_cap` if that is longer. */
	bool capped;
	uint64_t least_cap;
};

#define SETTINGS_MAX 64

extern const struct setting setting_table[];
extern const size_t setting_count;

/* In any letter case, and with dashes for underscores. NULL if there is none. */
const struct setting *setting_find(const char *name);
/* The closest name if it is close enough to be a typo, else NULL. */
const char *setting_suggest(const char *name);

static inline uint64_t setting_bit(const struct setting *setting)
{
	return UINT64_C(1) << (setting - setting_table);
}

static inline bool setting_repeats(const struct setting *setting)
{
	return setting->type == SETTING_PATH_LINES || setting->type == SETTING_DEVICE_LINES;
}

/* Stores the value at `place`, or leaves that alone and adds to `expected` what would have been valid. */
bool setting_parse(const struct setting *setting, const char *value, enum setting_sources source, void *place,
                   struct text *expected);
/* Adds the names whose bits are set. */
void setting_list(struct text *text, uint64_t bits);
