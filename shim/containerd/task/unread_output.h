/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * dockerd handles a container's events in order, and hangs on the exit of a process whose client has stopped
 * reading. docs/shim.md says what the shim can do about it.
 */

#include "task/container.h"

/* Whether the exec's exit could keep init's from being seen, because its output is backed up. */
bool exec_exit_must_wait(const struct task *exec);
/* When its client will count as not reading, if nothing moves until then. */
uint64_t exec_output_deadline_ms(const struct task *exec);
/* From the report of init's exit on: records it if Docker hangs. */
void container_check_unread_output(struct container *container);
