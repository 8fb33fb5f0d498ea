/* SPDX-License-Identifier: Apache-2.0 */
#include "loop/socket.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "base/text.h"

static int socket_for(const char *path, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (!COPY(address->sun_path, path))
		return -ENAMETOOLONG;
	return or_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

int socket_listen(const char *path)
{
	struct sockaddr_un address;
	cleanup_close int fd = socket_for(path, &address);

	if (fd < 0)
		return fd;
	/* bind() gives the file the socket's own mode. */
	if (fchmod(fd, 0600) < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return last_error();
	return take_fd(&fd);
}

int socket_connect(const char *address)
{
	struct sockaddr_un peer;
	cleanup_close int fd = socket_for(skip_prefix(address, SOCKET_SCHEME) ?: address, &peer);

	if (fd < 0)
		return fd;
	return connect(fd, (struct sockaddr *)&peer, sizeof(peer)) < 0 ? last_error() : take_fd(&fd);
}

int socket_accept(int listener)
{
	cleanup_close int fd = or_errno(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (fd < 0)
		return fd;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
		return -EPERM;
	return take_fd(&fd);
}

/* Room for exactly one descriptor. */
union fd_message {
	struct cmsghdr header;
	char bytes[CMSG_LEN(sizeof(int))];
};

static int transfer(int socket, union fd_message *control, bool sending)
{
	char ignored[256] = ""; /* a runtime sends its terminal's name along */
	struct msghdr message = {
		.msg_iov = &(struct iovec){ ignored, sending ? 1 : sizeof(ignored) },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control->bytes),
	};

	return or_errno(sending ? sendmsg(socket, &message, MSG_NOSIGNAL)
	                        : recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
}

int socket_send_fd(int socket, int fd)
{
	union fd_message control = { .header = { .cmsg_len = sizeof(control.bytes),
		                                 .cmsg_level = SOL_SOCKET,
		                                 .cmsg_type = SCM_RIGHTS } };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	return transfer(socket, &control, true);
}

int socket_receive_fd(int socket)
{
	union fd_message control = { 0 };
	int r = transfer(socket, &control, false);

	if (r < 0 || control.header.cmsg_type != SCM_RIGHTS ||
	    control.header.cmsg_len != sizeof(control.bytes))
		return r < 0 ? r : -ENOMSG;
	memcpy(&r, CMSG_DATA(&control.header), sizeof(r));
	return r;
}

bool socket_remove_stale(const char *path)
{
	cleanup_close int fd = socket_connect(path);

	if (fd == -ECONNREFUSED)
		unlink(path);
	return fd == -ECONNREFUSED || fd == -ENOENT;
}
