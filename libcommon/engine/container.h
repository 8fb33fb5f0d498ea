/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * What Docker and Podman say of a container, in its spec and in their files. Their APIs are never called,
 * since they hold locks while a container starts.
 */

#include "format/json.h"
#include "run/record.h"

/* "" if nothing is mounted there. Such paths show where an engine keeps its files. */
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

/* The container's directory under Docker's data root, which may not exist. NULL for other engines. */
const char *docker_directory(const struct json *spec, const char *id);

/* config.v2.json and hostconfig.json, or NULL. `directory` may be NULL. */
struct json *docker_load_config(struct arena *arena, const char *directory);
struct json *docker_load_host_config(struct arena *arena, const char *directory);

#define DOCKER_RESTART_NAMES "no|always|unless-stopped|on-failure"
enum docker_restart {
	DOCKER_RESTART_NO,
	DOCKER_RESTART_ALWAYS,
	DOCKER_RESTART_UNLESS_STOPPED,
	DOCKER_RESTART_ON_FAILURE
};

/* The policy for the next exit that Docker did not ask for. One that has used up its retries is "no". */
enum docker_restart docker_restart_policy(const char *directory);
/* Whether this may be one of the containers that dockerd starts before it serves its API. */
bool docker_may_be_restoring(const char *directory);

/*
 * Fills in the name, the pod, the engine's facts and the stop signal of a record that has its id and bundle.
 * They come from the spec, which may be NULL, and the engine's files. What cannot be read is left empty.
 */
void engine_describe(const struct json *spec, struct record *record);

/*
 * If `pid` is conmon, the engine process that waits for its container; else 0. conmon daemonizes,
 * and goes on when `podman run` is killed. Call it before confine().
 */
pid_t conmon_client(pid_t pid);
