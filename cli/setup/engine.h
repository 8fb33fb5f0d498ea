/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What `quietus setup` and `quietus doctor` need of an engine, and what the four have in common. */

#include "format/json_compare.h"
#include "setup/config.h"

#define RUNTIME_NAME "quietus"
#define RUNC_TYPE "io.containerd.runc.v2"
#define SHIM_TYPE "io.containerd.quietus.v2"
#define SHIM_PATH BINDIR "/containerd-shim-quietus-v2"
#define WRAPPER_PATH BINDIR "/quietus-runc"

/* An engine's runtimes. What does not apply is NULL. */
struct runtimes {
	const char *program, *behind; /* of the runtime named quietus; the setting `runtime` is behind NULL */
	const char *default_name, *default_program;
	bool is_default;
	bool is_outdated;      /* setup would write it differently now */
	const char *obstacle;  /* why quietus cannot run the default runtime */
	const char *fault;     /* why the engine cannot use quietus as it stands */
	const char *remark;    /* what else its operator should know */
	const char *complaint; /* why the engine gave no answer, so that all this comes from its files */
	const struct json *table;
	struct json *rest; /* the part of the engine's answer that setup must not change */
};

struct engine {
	const char *name, *title, *program;
	const char *reload; /* the command that makes it read its config again; NULL if it has no daemon */
	const char *usage;  /* how a container asks for the runtime */
	bool must_answer;   /* its complaint is about the config, and about nothing else */

	/* Finds the files, and sets `main`. */
	void (*open)(struct config *config);
	/* With `ask`, which needs the files saved, the engine has the last word. */
	void (*read)(struct config *config, bool ask, struct runtimes *ret);
	/* Adds the runtime, in place of any that is there, in front of `now->default_program`. */
	void (*add)(struct config *config, const struct runtimes *now);
	void (*make_default)(struct config *config, const struct runtimes *now);
	void (*remove)(struct config *config, const struct runtimes *now);
	/* Optional: an object of the containers that were made with quietus, names by id. NULL if unknown. */
	struct json *(*containers)(struct config *config);
};

extern const struct engine docker_engine, containerd_engine, podman_engine, crio_engine;
#define ENGINE_NAMES "docker|containerd|podman|crio"
extern const struct engine *const engines[4];

/* Needs `host`, `files` and `patience_ms`, and takes `option`. */
void engine_open(struct config *config, const struct engine *engine);
struct runtimes engine_read(struct config *config, bool ask);
bool engine_is_at_least(const struct config *config, unsigned long major, unsigned long minor);

/* A program's output. NULL if it fails or hangs, and then *ret_complaint says how. */
char *run_program(struct config *config, const char *const *argv, const char **ret_complaint);
struct json *run_for_toml(struct config *config, const char *const *argv, const char **ret_complaint);

bool is_wrapper(const char *program);
bool is_shim(const char *program);
/* Whether two runtimes are one program. NULL stands for the setting `runtime`. */
bool is_same_runtime(const struct config *config, const char *a, const char *b);
/* The name that stands for a runtime under WRAPPER_LINKS. */
const char *link_for(struct config *config, const char *runtime);
/* The wrapper, or a link to it that puts `runtime` behind it. */
const char *wrapper_for(struct config *config, const char *runtime);
