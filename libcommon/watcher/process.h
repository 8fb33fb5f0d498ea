/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Runs a watcher where no integration has a loop for it. Its process moves to the watchers' cgroup, so that
 * stopping the engine's service does not kill it: a scope where systemd runs, and else one that quietus
 * makes.
 */

#include "config/host.h"
#include "watcher/watcher.h"

/* Moves the caller there. It calls `pass_time` while systemd starts the scope, until that returns true. */
bool watcher_cgroup_move(struct host *host, bool (*pass_time)(void *context, uint64_t ms), void *context);
/* The same for a companion, afterwards. Both are best effort. Moving a process makes the kernel wait out a
 * grace period, with all cgroup changes on hold. */
void watcher_cgroup_enter(pid_t pid);
/* Moves the caller, and `companion` if not 0, out of a cgroup that quietus made. */
void watcher_cgroup_leave(pid_t companion);
/* Removes that cgroup if it is empty. */
void watcher_cgroup_tidy(void);

/* A job's `quietus run`, which is the parent of its command. */
struct job_client {
	int socket;    /* it reaps the command when this is closed */
	int slots;     /* counts the job against its owner for as long as it is open; or negative */
	bool detached; /* the command is to outlive it */
};

/*
 * Forks a small, confined watcher, which is armed when this returns. The caller still releases its copy of
 * the lock. `takeover` is the request for a run whose watcher has died. It is NULL for a new run, whose hook
 * is about to exit, so that a single fork is enough. `log` is for watcher_take_log(), or negative.
 * `client` is NULL but for a new job.
 */
int watcher_spawn(struct host *host, struct run_lock lock, struct record *record,
                  const struct request *takeover, int log, const struct job_client *client);

/* Polls it in this process. Returns whether the watcher finished before the deadline. */
bool watcher_run_until(struct watcher *watcher, uint64_t deadline_ms);
