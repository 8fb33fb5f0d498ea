/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The calls on a live container that do not create or delete a task: those that run the runtime once, those
 * that only read, and Kill.
 */

#include "task/container.h"

void serve_pause(struct task *init, struct call *call);
void serve_resume(struct task *init, struct call *call);
void serve_update(struct task *init, struct call *call);
void serve_checkpoint(struct task *init, struct call *call);

/* The calls that only read. */

void serve_state(struct task *task, struct call *call);
void serve_pids(struct task *init, struct call *call);
void serve_stats(struct task *init, struct call *call);

/* Carries out what kill/escalation.h decides. Signals wait for no other operation, and for a watched
 * container they need no memory and no fork. */

void serve_kill(struct task *task, struct call *call);
/* Without a `call` to answer, it does not run the runtime. */
void kill_container(struct container *container, struct call *call, int signal, bool all);
/* After init's exit, where neither the kernel nor the watcher will end the other processes. */
void kill_leftovers(struct container *container);
