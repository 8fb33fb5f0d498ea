/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What is true of the whole process: whom it serves, and on which host. */

#include "config/host.h"
#include "sys/unix_socket.h"

struct shim {
	const char *namespace_name;
	const char *event_address; /* containerd's ttrpc socket */
	char socket_path[SOCKET_PATH_SIZE];
	struct host host;
};

extern struct shim shim;
