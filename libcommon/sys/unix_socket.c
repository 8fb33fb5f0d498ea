/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/unix_socket.h"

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

union fd_message {
	struct cmsghdr header;
	char bytes[CMSG_LEN(SOCKET_FDS_MAX * sizeof(int))];
};

static int transfer(int socket, union fd_message *control, size_t count, bool sending, int flags)
{
	char ignored[256] = ""; /* a runtime sends its terminal's name along */
	struct msghdr message = {
		.msg_iov = &(struct iovec){ ignored, sending ? 1 : sizeof(ignored) },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = CMSG_LEN(count * sizeof(int)),
	};

	return or_errno(sending ? sendmsg(socket, &message, flags) : recvmsg(socket, &message, flags));
}

int socket_send_fds(int socket, const int *fds, size_t count)
{
	union fd_message control = { .header = { .cmsg_len = CMSG_LEN(count * sizeof(int)),
		                                 .cmsg_level = SOL_SOCKET,
		                                 .cmsg_type = SCM_RIGHTS } };

	memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
	return transfer(socket, &control, count, true, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int socket_receive_fds(int socket, int *fds, size_t most, int flags)
{
	union fd_message control = { 0 };
	int r = transfer(socket, &control, most, false, flags | MSG_CMSG_CLOEXEC);

	if (r >= 0 && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	return r;
}

int socket_receive_fd(int socket)
{
	int fd = -ENOMSG, r = socket_receive_fds(socket, &fd, 1, MSG_DONTWAIT);

	return r < 0 ? r : fd;
}

bool socket_remove_stale(const char *path)
{
	cleanup_close int fd = socket_connect(path);

	if (fd == -ECONNREFUSED)
		unlink(path);
	return fd == -ECONNREFUSED || fd == -ENOENT;
}
