/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Unix stream sockets with a path, which are all non-blocking, and the passing of descriptors. */

#include <sys/un.h>

#include "base/util.h"

#define SOCKET_PATH_SIZE sizeof(((struct sockaddr_un *)NULL)->sun_path)
#define SOCKET_FDS_MAX 2
#define SOCKET_SCHEME "unix://"

/* The socket is for its owner alone. */
int socket_listen(const char *path);
/* `address` is a path, with or without the scheme. */
int socket_connect(const char *address);
/* Closes a connection from another user, and gives -EPERM. */
int socket_accept(int listener);
int socket_send_fds(int socket, const int *fds, size_t count);
/* Stores the descriptors that were received. Returns 0 once the peer has closed. */
int socket_receive_fds(int socket, int *fds, size_t most, int flags);
/* Takes a descriptor that has been sent already, or gives -EAGAIN or -ENOMSG. */
int socket_receive_fd(int socket);
/* Unlinks a socket that nobody listens on. Returns false if somebody may. */
bool socket_remove_stale(const char *path);
