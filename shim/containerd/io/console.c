/* SPDX-License-Identifier: Apache-2.0 */
#include "io/console.h"

#include <sys/socket.h>

#include "shim.h"

int console_listen(struct console_socket *console)
{
	static unsigned serial;
	int directory_length = (int)(base_name(shim.socket_path) - shim.socket_path);

	/* Beside the shim's own socket, because a path in the bundle can be too long for one. */
	FORMAT(console->path, "%.*spty.%d.%u", directory_length, shim.socket_path, getpid(), serial++);
	unlink(console->path);
	return console->listener = socket_listen(console->path);
}

int console_receive(const struct console_socket *console)
{
	/* Not socket_accept(): in a user namespace, the peer can be the container's root. */
	cleanup_close int peer = or_errno(accept4(console->listener, NULL, NULL, SOCK_CLOEXEC));
	int master = peer < 0 ? peer : socket_receive_fd(peer);

	if (master >= 0)
		fcntl(master, F_SETFL, O_NONBLOCK);
	return master;
}

void console_close(struct console_socket *console)
{
	if (console->listener >= 0)
		unlink(console->path);
	close_fd(&console->listener);
}
