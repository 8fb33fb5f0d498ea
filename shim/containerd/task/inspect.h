/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The calls that only read. */

#include "task/container.h"

void serve_state(struct task *task, struct call *call);
void serve_pids(struct task *init, struct call *call);
void serve_stats(struct task *init, struct call *call);
