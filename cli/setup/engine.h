/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The engines' config files, for `quietus setup` to change and `quietus doctor` to read. */

#include <limits.h>

#include "base/text.h"
#include "store/store.h"

#define RUNTIME_NAME "quietus"
#define SHIM_TYPE "io.containerd.quietus.v2"
#define SHIM_PATH BINDIR "/containerd-shim-quietus-v2"
#define WRAPPER_PATH BINDIR "/quietus-runc"

/* What a config says about the runtime named quietus. */
struct wiring {
	const char *program; /* NULL if there is no such runtime */
	bool is_default;
	const char *fault;  /* why the engine cannot use it as it stands, or NULL */
	const char *remark; /* what else its operator should know, or NULL */
};

struct engine_config {
	const struct engine *engine;
	const struct store *store;
	struct arena arena;
	struct error error;
	char path[PATH_MAX];
	const char *text; /* NULL stands for no file */
	char version[32]; /* of the engine; "" if it is not installed or does not say */
	bool installed, dry_run;
};

struct engine {
	const char *name, *title, *program, *config_path;
	const char *reload; /* the command that makes it read its config again; NULL if it has no daemon */
	const char *usage;  /* how a container asks for the runtime */

	/* These read `text`. The two that edit replace it, and leave the file to the caller. */
	int (*inspect)(struct engine_config *config, struct wiring *ret);
	int (*wire)(struct engine_config *config, const struct wiring *now, bool make_default);
	int (*unwire)(struct engine_config *config);
	/* Optional: drops what was kept for unwire(), once its result is in the file. */
	void (*forget)(struct engine_config *config);
};

#define ENGINE_NAMES "docker|containerd|podman|crio"
#define ENGINE_COUNT 4
extern const struct engine docker_engine, containerd_engine, podman_engine, crio_engine;
extern const struct engine *const engines[ENGINE_COUNT];

/* Asks the engine for its version and reads its config: the file at `path`, or its usual one for NULL. */
int engine_config_load(struct engine_config *config, const struct engine *engine, const struct store *store,
                       const char *path);
/* Writes `text`, or removes the file. */
int engine_config_save(struct engine_config *config);
void engine_config_done(struct engine_config *config);

bool is_wrapper(const char *program);
bool is_shim(const char *program);
