/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Podman and CRI-O can give a runtime no argument, so the name of a link to the wrapper says what runs behind
 * it: DIR/quietus-runc.d/usr/bin/crun stands for /usr/bin/crun, and DIR/quietus-runc.d/crun for crun in PATH.
 * Engines' configs hold such names, so this is a stored format.
 */

#include "base/util.h"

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
