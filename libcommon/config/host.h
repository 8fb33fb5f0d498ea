/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What every door starts from: the host's settings and its state directories. */

#include "config/settings.h"
#include "gpu/container.h"
#include "store/store.h"
#include "sys/launcher.h"

/* Large, and mostly never written: give it static storage. */
struct host {
	struct store store;
	struct launcher nvml, stuck_program;
	bool confined;
	struct settings settings;
};

/* It cannot fail: a bad line shows in `settings.broken`. Call it again to read the file again. */
void host_open(struct host *host);

enum host_needs {
	HOST_NEEDS_NVML = 1 << 0,     /* it will claim or list GPUs */
	HOST_NEEDS_WATCHERS = 1 << 1, /* it may start watchers */
};

/* For programs that never start the runtime, before they read anything that a container controls. */
void host_confine(struct host *host, unsigned needs);
/* Forks the launchers that the needs call for and that are not there yet. */
void host_open_launchers(struct host *host, unsigned needs);
