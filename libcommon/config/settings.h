/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Every setting, from the host's file, a container's environment and its annotations. */

#include "format/json.h"
#include "gpu/registry/settings.h"
#include "run/record.h"
#include "sys/file.h"

#define CONFIG_PATH SYSCONFDIR "/quietus/" CONFIG_NAME
#define ANNOTATION_PREFIX "io.quietus."
#define CONFIG_MIB_MAX 1
#define CONFIG_SIZE_MAX (CONFIG_MIB_MAX * MIB)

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
	bool broken;           /* the file has a bad line; the other lines apply */
	uint64_t set;          /* a bit for each key that the file sets, by its place in the table */
	uint64_t allowed_keys; /* the same for `container_settings` */
	enum on_error on_error;
	char runtime[256];
	char user_group[128]; /* a name or a number; "" for none */
	struct watcher_settings watcher;
	struct container_settings container;
	struct gpu_settings gpu;
	struct error problem; /* the first bad line */
};

/* Starts from the defaults. A missing file is fine. */
void settings_load(struct settings *settings, const char *path);
/* The same for the file's contents, which are changed in place. */
void settings_parse(struct settings *settings, char *data, size_t length, const char *path);

/*
 * The host's settings, overridden by the container's. An unknown QUIETUS_* variable is logged as a warning.
 * On a refusal, `ret` still holds every value that was valid.
 */
int settings_for_container(const struct settings *settings, const struct json *spec,
                           struct container_settings *ret, struct error *error);

/* Whether the container sets `gpus`, validly or not. */
bool settings_ask_for_gpus(const struct json *spec);

/* The one table that defines every setting, and how a value is read into its place. */

enum setting_type {
	SETTING_CHOICE,
	SETTING_BOOL,
	SETTING_COUNT,
	SETTING_COUNT_OR_OFF,
	SETTING_DURATION,
	SETTING_DURATION_OR_OFF,
	SETTING_SIGNAL_OR_OFF,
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
	FROM_CONTAINER =
		1
		<< 1, /* if container_settings lists it; the value then lives in struct container_settings */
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
/* The closest name if it is close enough to be a slip, else NULL. */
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
