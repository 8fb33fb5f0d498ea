/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Pipes whose other end is in a container. A sendfile(), splice() or page fault that hangs there holds the
 * pipe's mutex. Every other call on the pipe except poll() then sleeps uninterruptibly, even with O_NONBLOCK,
 * and so do open() and the last close(). A supervisor therefore makes those calls in a child.
 */

/* How long such a child is waited for, where its result is needed. */
#define SHARED_PIPE_WAIT_MS 500

/*
 * Runs file_reopen() in a child, and returns the socket on which the descriptor arrives. That is immediate
 * unless the pipe is locked.
 */
int shared_pipe_reopen(int fd, int flags);
/* As close_fd(). */
void shared_pipe_close(int *fd);
