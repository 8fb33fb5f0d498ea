/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What every program starts from: the host's settings, its state directories, its runtime and confinement. */

#include "config/settings.h"
#include "gpu/container.h"
#include "run/runtime.h"
#include "sys/launcher.h"

#define COMMAND_PATH BINDIR "/quietus"
#define WATCHERS_SCOPE "quietus-watchers.scope"
#define SCOPE_START_LIMIT_MS (30 * SECOND_MS)

/* Large, and mostly never written: give it static storage. */
struct host {
	struct store store;
	struct launcher nvml, users, stuck_program, scope;
	struct launcher idle_nvml; /* for gpu_idle_limit; unlike `nvml`, a watcher keeps it */
	bool confined;
	struct settings settings;
};

/* Without the settings, for a loop that must not wait for a disk. */
void host_init(struct host *host);
/* With them. It cannot fail: a bad line shows in `settings.broken`. */
void host_open(struct host *host);

enum host_needs {
	HOST_NEEDS_NVML = 1 << 0, /* it will claim or list GPUs */
	HOST_NEEDS_STUCK_PROGRAM = 1 << 1,
	HOST_NEEDS_SCOPE = 1 << 2,
	HOST_NEEDS_FUSECTL = 1 << 3,
	HOST_NEEDS_USERS = 1 << 4, /* people's names, also on a host without GPUs */
	HOST_NEEDS_IDLE_NVML = 1 << 5,
	/* It may start watchers. */
	HOST_NEEDS_WATCHERS =
		HOST_NEEDS_STUCK_PROGRAM | HOST_NEEDS_SCOPE | HOST_NEEDS_FUSECTL | HOST_NEEDS_IDLE_NVML,
};

/* For programs that never start the runtime, before they read anything that a container controls. */
void host_confine(struct host *host, unsigned needs);
/* Forks one launcher for the needed programs that this host has and that are not open yet, if there are any.
 */
void host_open_launchers(struct host *host, unsigned needs);

/* The runtime for a container that quietus knows nothing about: the engine's choice, else the host's. */
int runtime_resolve(const struct host *host, const char *named, char path[static RUNTIME_SIZE],
                    struct error *error);

/* To `history_limit`. It can block. */
void host_trim_history(const struct host *host);
