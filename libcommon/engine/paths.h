/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A spec does not say where its engine keeps things, but the paths in it do. */

#include "format/json.h"

/* "" if nothing is mounted there. */
static inline const char *mount_source(const struct json *spec, const char *destination)
{
	return json_get_string(json_find(json_get(spec, "mounts"), "destination", destination), "source");
}

/* How much of an absolute path is left without its last components, or 0 if that is nothing. */
static inline int path_ancestor_length(const char *path, unsigned levels)
{
	size_t length = path[0] == '/' ? strlen(path) : 0;

	while (levels > 0 && length > 0)
		levels -= path[--length] == '/';
	return (int)length;
}
