/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Whether the NRI plugin is connected, for its readiness probe and for `quietus doctor`. */

#include "store/store.h"

#define PLUGIN_STATUS_SIZE 512

/* The status holds while the descriptor is open. Gives -EWOULDBLOCK if another plugin runs. */
int plugin_status_open(const struct store *store);
void plugin_status_set(int fd, bool connected, const char *message);
/* Once the status is open. The plugin shows that its loop runs by closing each connection to this socket. */
int plugin_status_listen(const struct store *store);

/*
 * Gives 1 if it is connected, 0 if not and -ETIMEDOUT if it does not answer, each with a printable message;
 * -ESRCH if no plugin runs.
 */
int plugin_status_read(const struct store *store, char message[static PLUGIN_STATUS_SIZE]);
