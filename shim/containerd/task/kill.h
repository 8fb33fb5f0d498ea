/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Signals. They wait for no other operation, and for a watched container they need no memory and no fork. */

#include "task/container.h"

void serve_kill(struct task *task, struct call *call);
/* SIGKILL for init, and the watcher's escalation for the rest. */
void kill_container_now(struct container *container);
/* After init's exit, where neither the kernel nor the watcher will end the other processes. */
void kill_leftovers(struct container *container);
