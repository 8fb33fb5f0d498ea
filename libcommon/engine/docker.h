/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What Docker keeps on disk about a container. Its API holds locks during a start, so it is not asked. */

#include "format/json.h"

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
/* Whether this may be one of the containers that dockerd starts before it answers anybody. */
bool docker_may_be_restoring(const char *directory);
