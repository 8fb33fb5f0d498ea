/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The client's side of a connection. It has no privilege. */

#include "protocol.h"

/* A socket for access_connect(). */
int access_socket(void);
/* Root takes the process that calls this for the caller, and for the job. */
int access_connect(int socket, struct error *error);
/* Waits for root's first word. Gives -EPERM if the caller is refused. `job_id` may be NULL. */
int access_await_hello(int socket, char *job_id, struct error *error);
/* `log` is a job's standard error, or negative. */
int access_send_request(int socket, const struct access_request *request, int log, struct error *error);
/* Has root run the command, copies its output to these descriptors, and returns its exit status. */
int access_run_command(int socket, const struct access_request *request, int out, int err,
                       struct error *error);
