/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Every setting, from the host's file, a container's environment and its annotations. */

#include "format/json.h"
#include "gpu/registry/settings.h"
#include "model/record.h"
#include "sys/installation.h"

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
