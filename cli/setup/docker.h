/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "processes.h"
#include "setup/engine.h"

#define DOCKER_RESTART "systemctl restart docker"
#define BUILDKIT_VARIABLE "DOCKER_BUILDKIT_RUNC_COMMAND"
#define BUILDKIT_NOTE                                                                                        \
	"BuildKit's RUN steps are not supervised, unless dockerd has " BUILDKIT_VARIABLE "=" WRAPPER_PATH

/* The dockerd that runs with this config, or NULL. */
const struct host_process *docker_daemon(struct config *config);
/* daemon.json, or NULL if it is broken. */
struct json *docker_settings(struct config *config);
