/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The calls that are answered from the container's cgroup. */

#include "task/container.h"

void serve_pids(struct task *init, struct call *call);
void serve_stats(struct task *init, struct call *call);
