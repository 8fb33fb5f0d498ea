/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The OCI runtime, as the shim uses it: the engine's options for it, its commands, and the features that
 * Docker cannot ask a shim about. A command blocks, so only workers and the one-shot commands run one.
 */

#include "api.h"
#include "base/error.h"
#include "lifecycle/admit.h"
#include "proto/options.pb-c.h"

struct options {
	Api__RuncOptions runc;
	bool decides_cgroup_driver; /* else the spec's cgroupsPath does */
};

/*
 * Takes any of the three forms that engines send. NULL, or an unknown type, gives the defaults. The strings
 * live in the scratch memory.
 */
int options_decode(struct scratch *scratch, const Api__Any *any, struct options *ret, struct error *error);

#define COMMAND_WORDS_MAX 64
#define INIT_PID_FILE "init.pid"

/* Whether the container's processes are this kernel's, so that kill(2) means what the runtime's kill does. */
bool runtime_is_native(const struct runtime *runtime);

struct command {
	const char *bundle; /* where its log goes; NULL if there is none any more */
	const int *stdio; /* three descriptors, with -1 for /dev/null; NULL keeps the output for the error */
	const char *words[COMMAND_WORDS_MAX];
	size_t count;
};

void command_add(struct command *command, const char *word);
void command_add_flag(struct command *command, const char *flag, bool wanted);
/* Adds nothing for an empty value. */
void command_add_option(struct command *command, const char *option, const char *value);

/* The first word is the verb. The error reads "OCI runtime VERB failed: ...", which Docker takes apart. */
int runtime_run(const struct runtime *runtime, const struct command *command, struct error *error);
int runtime_run_verb(const struct runtime *runtime, const char *verb, const char *id, const char *bundle,
                     struct error *error);
/* What `features` prints, or NULL if the runtime is too old to have the command. */
struct json *runtime_features(struct arena *arena, const struct runtime *runtime);
/* A container that the runtime does not have counts as deleted. */
int runtime_delete(const struct runtime *runtime, const char *id, const char *bundle, bool force,
                   struct error *error);

/*
 * A container that the engine gives up while it has processes stays in the runtime's state. A mark in the
 * runtime's root lets whoever comes first delete it: the shim that outlived it, or a Create of the same id.
 */
void runtime_mark_abandoned(const struct runtime *runtime, const char *id);
/* It does nothing without the mark, and fails while the container has processes. */
int runtime_delete_abandoned(const struct runtime *runtime, const char *id, struct error *error);

/* Returns the pid. */
int pid_file_read(const char *path, struct error *error);

/* Whether this containerd namespace is one that Docker uses by default. */
static inline bool docker_is_namespace(const char *name)
{
	return streq(name, "moby") || skip_prefix(name, "moby-");
}

/* Makes Docker's read-only bind mounts recursive, as under the stock shim. Returns whether it did. */
bool docker_restore_recursive_ro(struct json *spec, const char *namespace_name, const char *id,
                                 const struct runtime *runtime);
