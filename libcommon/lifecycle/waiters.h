/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Containers and jobs that wait for GPUs. They have no record yet, only a place in the queue. */

#include "gpu/registry/queue.h"

/* As much of a record as there is to give. */
void waiter_as_record(const struct waiter *waiter, struct record *ret);
/*
 * The one waiter that a user means, as find_container() takes names, or find_to_stop() if it is `to_cancel`.
 * It lives in the arena. Gives -ENOENT, and no error, if none is meant.
 */
int waiter_find(const struct store *store, struct arena *arena, const char *wanted, bool to_cancel,
                const struct waiter **ret, struct error *error);
/* Has it give up, and waits until it has left the queue. Gives -ENOENT if it had left already. */
int waiter_cancel(const struct store *store, const struct waiter *waiter);
