/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The socket over which the runtime hands back the master of a new terminal. */

#include "sys/unix_socket.h"

struct console_socket {
	int listener;
	char path[SOCKET_PATH_SIZE];
};

int console_listen(struct console_socket *console);
/* Once the runtime has exited, the descriptor is there to be taken. Returns it, non-blocking. */
int console_receive(const struct console_socket *console);
void console_close(struct console_socket *console);
