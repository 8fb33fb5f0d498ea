/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Takes a container down. Once begun it runs to its end, whether or not the caller waits. */

#include "task/container.h"

/* `call` is NULL for a stopped container that containerd has forgotten. */
void delete_container(struct container *container, struct call *call);
/* Undoes a Create that has failed, and then answers it with that failure. */
void roll_back_container(struct container *container, int code, const struct error *error);
