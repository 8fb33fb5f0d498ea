/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The worker's half of a container's creation: root file system, admission, stdio and the runtime. */

#include "task/container.h"

/* Shared with the worker, so that the loop knows what to undo even if the worker is killed. */
struct launch {
	struct admission admission;
	enum admitted admitted;
	struct watcher_settings watcher_settings; /* the loop reads no file itself */
	struct runtime runtime; /* has a path from just before the runtime is run, unless that fails */
	bool making_cgroup;     /* the runtime is at work, and the spec's cgroup was not there before it */
	uid_t io_uid;
	gid_t io_gid;
	struct record record;
};

/* In pages of its own, which leave no hole in the heap of a shim that lives for months. */
struct creation {
	struct container *container;
	Api__CreateRequest *request;
	struct launch *launch;
	struct timer caller_check;
	uint64_t wanted_at_ms; /* when the caller was last seen waiting */
	struct scratch scratch;
};

int creation_begin(struct container *container, const Api__CreateRequest *request);
void creation_end(struct container *container);

/* Runs `create`, or `restore` if the request names a checkpoint. The root file system is mounted already. */
int launch_init(const struct container *container, struct outcome *outcome);
