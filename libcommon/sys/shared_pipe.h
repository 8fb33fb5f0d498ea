/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * A pipe whose other end a container has. A sendfile(), a splice() or a page fault that hangs there keeps the
 * pipe's lock. Every other call on the pipe but poll() then waits where no signal reaches, whatever its
 * flags: open() and the last close() too. So a supervisor leaves them to a child.
 */

/* How long such a child is waited for, where its result is needed. */
#define SHARED_PIPE_WAIT_MS 500

/* Starts a file_reopen(), and returns the socket on which its result arrives: at once, unless it is locked.
 */
int shared_pipe_reopen(int fd, int flags);
/* As close_fd(). */
void shared_pipe_close(int *fd);
