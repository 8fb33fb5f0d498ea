/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Runs a container's watcher in the loop, and turns its events into what containerd is told. */

#include "task/container.h"
#include "task/launch.h"

int supervision_start(struct container *container, struct launch *launch, struct error *error);
void supervision_end(struct container *container);

/* NULL if it is not known. */
const struct cgroup_id *supervision_cgroup(const struct container *container);

/* It takes effect before this returns, and needs no memory. */
void supervision_request(struct container *container, enum request_kind kind);
void supervision_note_signal(struct container *container, int signal);
/* Call it before reporting an exit, so that the OOM that caused it is reported first. */
void supervision_note_exit(const struct task *task, int wait_status);

/*
 * dockerd handles a container's events in order, and hangs on the exit of a process whose client has stopped
 * reading. docs/shim.md says what the shim can do about it.
 */

/* Whether the exec's exit could keep init's from being seen, because its output is backed up. */
bool exec_exit_must_wait(const struct task *exec);
/* When its client will count as not reading, if nothing moves until then. */
uint64_t exec_output_deadline_ms(const struct task *exec);
/* From the report of init's exit on: records it if Docker hangs. */
void container_check_unread_output(struct container *container);
