/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Carries out what policy/signal.h decides. Signals wait for no other operation, and for a watched container
 * they need no memory and no fork. */

#include "task/container.h"

void serve_kill(struct task *task, struct call *call);
/* Without a `call` to answer, it does not run the runtime. */
void kill_container(struct container *container, struct call *call, int signal, bool all);
/* After init's exit, where neither the kernel nor the watcher will end the other processes. */
void kill_leftovers(struct container *container);
