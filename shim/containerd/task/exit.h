/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The order in which the end of a container is reported: its OOM, its execs, and then init. */

#include "task/container.h"

/* For `settle_timer.fire`. */
void container_check_exit(struct timer *timer);
/* For `child.exited` of init and of execs. */
void container_task_exited(struct child *child, int wait_status);