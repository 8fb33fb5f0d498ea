/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Further processes in a container. Nothing is left of one once it has been deleted. */

#include "task/container.h"

void serve_exec(struct task *init, struct call *call);
void start_exec(struct task *exec, struct call *call);
void delete_exec(struct task *exec, struct call *call);
