/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Create and Start for a container. One that is restored from a checkpoint is launched only at Start. */

#include "task/container.h"

void serve_create(struct call *call);
void start_container(struct container *container, struct call *call);
