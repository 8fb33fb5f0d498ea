/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Which OCI runtime runs a container. Every later command must reach the one that created it. */

#include "base/util.h"
#include "run/store.h"

/*
 * Podman and CRI-O can give a runtime no argument, so the name of a link to the wrapper says what runs behind
 * it: DIR/quietus-runc.d/usr/bin/crun stands for /usr/bin/crun, and DIR/quietus-runc.d/crun for crun in PATH.
 * Engines' configs hold such names, so this is a stored format.
 */
#define WRAPPER_LINKS "/quietus-runc.d"

/* NULL if `path` is no such link. */
static inline const char *wrapper_link_runtime(const char *path)
{
	const char *rest = strstr(path, WRAPPER_LINKS "/");

	if (!rest)
		return NULL;
	rest += strlen(WRAPPER_LINKS);
	return strchr(rest + 1, '/') ? rest : rest + 1;
}

#define RUNTIME_SIZE 256

struct runtime {
	char path[RUNTIME_SIZE];
	char root[RUNTIME_SIZE]; /* or "" for its default */
	bool systemd_cgroup;
};

/* For an integration that is always told the bundle. It does not depend on the state directory. */
int runtime_save(const struct runtime *runtime, const char *bundle);
int runtime_load(struct runtime *runtime, const char *bundle);
void runtime_unsave(const char *bundle);
bool runtime_is_saved(const char *bundle);

/* The same for one that is told only the runtime's --root, or "", and the id. */
void runtime_pin_set(const struct store *store, const char *root, const char *id,
                     const struct runtime *runtime, const char *bundle);
int runtime_pin_get(const struct store *store, const char *root, const char *id, struct runtime *ret);
void runtime_pin_remove(const struct store *store, const char *root, const char *id);
/* Removes the pins whose bundle is gone. */
void runtime_pin_tidy(const struct store *store);
