/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The calls that are one run of the runtime on a live container. */

#include "task/container.h"

void serve_pause(struct task *init, struct call *call);
void serve_resume(struct task *init, struct call *call);
void serve_update(struct task *init, struct call *call);
void serve_checkpoint(struct task *init, struct call *call);
