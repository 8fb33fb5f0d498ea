/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What `quietus setup` and `quietus doctor` need of an engine, and the code that the four engines share. */

#include "config/host.h"
#include "format/file_set.h"
#include "format/json.h"

/* One engine as it is installed and configured on this host. */
struct config {
	const struct engine *engine;
	const struct host *host;
	struct file_set *files;
	struct config_file *main;
	const char *name;    /* of the engine */
	const char *option;  /* the value of --config, or NULL */
	const char *program; /* the engine's; NULL if it is not installed */
	const char *version; /* "" if it does not say */
	const char *title;   /* with the version */
	const char *client;  /* the command that stops and removes its containers once quietus is gone */
	const char *unasked; /* why it cannot be asked about these files, or NULL */
	uint64_t timeout_ms;

	/* The edits fill these in. */
	const char *link;    /* a link to the wrapper that they rely on */
	const char *restart; /* what to do where the engine's usual reload would not apply them */
	const struct config_file *backed_up;
	const char *backup; /* what --undo needs of that file */
};

#define NOT_ITS_FILE "the engine that is installed does not read that file"
#define config_fail(config, ...) file_set_fail((config)->files, __VA_ARGS__)
#define config_format(config, ...) file_set_format((config)->files, __VA_ARGS__)

/*
 * --undo reverts the lines that setup has marked with a comment. A backup stands in for the comments where a
 * file cannot keep them: daemon.json has none, and tools that rewrite containerd's config drop them.
 */

/* An object with "before" and "after", or NULL if there is none that this release can read. */
const struct json *backup_load(struct config *config, const struct config_file *file);
void backup_save(struct config *config);
void backups_forget(struct config *config);

/* Whether the last --undo left containers that were made with quietus, which the next must look for. */
bool leftovers_exist(struct config *config);
void leftovers_note(struct config *config, bool exist);

#define RUNTIME_NAME "quietus"
#define RUNC_TYPE "io.containerd.runc.v2"
#define SHIM_TYPE "io.containerd.quietus.v2"
#define SHIM_PATH BINDIR "/containerd-shim-quietus-v2"
#define WRAPPER_PATH BINDIR "/quietus-runc"

/* An engine's runtimes. What does not apply is NULL. */
struct runtimes {
	const char *program; /* of the runtime named quietus */
	const char *behind;  /* the runtime that it runs; NULL for the setting `runtime` */
	const char *default_name, *default_program;
	bool is_default;
	bool needs_rewrite;    /* the entry exists, but setup would now write another */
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
	bool must_answer;   /* if it gives no answer, the config is at fault */

	/* Finds the files, and sets `main`. */
	void (*open)(struct config *config);
	/* With `ask`, the engine's answer overrides what the files say. The files must be saved first. */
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

/* Needs `host`, `files` and `timeout_ms`, and takes `option`. */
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
/* The path of the link under WRAPPER_LINKS that names this runtime. */
const char *link_for(struct config *config, const char *runtime);
/* The wrapper, or a link to it that puts `runtime` behind it. */
const char *wrapper_for(struct config *config, const char *runtime);

/* For engines that merge a main TOML file and its drop-ins key by key. */

/* Adds MAIN and the matching files in MAIN.d. For one of those drop-ins, it does the same for its MAIN. */
void drop_ins_add(struct config *config, const char *main, const char *pattern, const char *const *own);
/* Parses the files. `main` becomes the one of --config, or else the first own drop-in. */
void drop_ins_load(struct config *config);
/* Names quietus in the first own drop-in that would win, or else in the file that wins. */
void drop_ins_set_default(struct config *config, const char *table, const char *key);
/* Takes quietus out of every file that may be edited. */
void drop_ins_remove(struct config *config, const char *table, const char *key);
/* Drops a file that setup made, if no setting is left in it. */
void drop_if_empty(struct config *config, struct config_file *file);
