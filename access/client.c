/* SPDX-License-Identifier: Apache-2.0 */
#include "client.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

sparse_global char client_packet[ACCESS_PACKET_SIZE];

int access_socket(void)
{
	return or_errno(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
}

int access_connect(int socket, struct error *error)
{
	const struct sockaddr_un address = { AF_UNIX, ACCESS_SOCKET_PATH };
	int r = socket < 0 ? socket
	                   : or_errno(connect(socket, (const struct sockaddr *)&address, sizeof(address)));

	if (r == -ENOENT || r == -ECONNREFUSED)
		return fail(error, r,
		            "nothing listens on " ACCESS_SOCKET_PATH
		            ", which needs quietus-access.socket or `quietus-access --listen`");
	return r < 0 ? fail_because(error, r, "cannot connect to " ACCESS_SOCKET_PATH) : 0;
}

static int expect(int socket, enum access_reply kind, int fds[ACCESS_FDS_MAX], struct error *error)
{
	access_receive(socket, client_packet, fds);
	if (client_packet[0] == (char)kind)
		return 0;
	if (client_packet[0] == ACCESS_REFUSED)
		return fail(error, -EPERM, "%s", client_packet + 1);
	return fail(error, -ECONNRESET, "quietus-access hung up without an answer");
}

int access_await_hello(int socket, char *job_id, struct error *error)
{
	int r = expect(socket, ACCESS_HELLO, NULL, error);

	if (r == 0 && job_id)
		string_copy(job_id, JOB_ID_SIZE, client_packet + 1);
	return r;
}

int access_send_request(int socket, const struct access_request *request, int log, struct error *error)
{
	struct text text = TEXT(client_packet);
	int r = access_request_print(request, &text);

	if (r == 0)
		r = access_send(socket, client_packet, &log, log >= 0);
	return r < 0 ? fail_because(error, r, "cannot send the request") : 0;
}

/* Until both pipes have ended. */
static int copy_output(const int from[ACCESS_FDS_MAX], int out, int err)
{
	struct pollfd pipes[] = { { from[0], POLLIN }, { from[1], POLLIN } };

	while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
		/* What was written before an error line is copied before it. */
		struct pollfd *ready =
			poll(pipes, ARRAY_SIZE(pipes), -1) > 0 ? &pipes[!pipes[0].revents] : NULL;
		ssize_t length = ready ? read(ready->fd, client_packet, sizeof(client_packet)) : -1;
		int r;

		if (length < 0)
			return last_error();
		if (length == 0)
			ready->fd = -1;
		r = write_all(ready == pipes ? out : err, client_packet, (size_t)length);
		if (r < 0 && ready == pipes)
			return r;
	}
	return 0;
}

int access_run_command(int socket, const struct access_request *request, int out, int err,
                       struct error *error)
{
	int pipes[ACCESS_FDS_MAX] = { -1, -1 }, r = access_send_request(socket, request, -1, error);
	uint64_t status = EXIT_FAILURE;

	if (r == 0)
		r = expect(socket, ACCESS_OUTPUT, pipes, error);
	if (r == 0 && (r = copy_output(pipes, out, err)) < 0)
		error_set(error, r, "cannot write to standard output");
	close_fd(&pipes[0]);
	close_fd(&pipes[1]);
	if (r == 0)
		r = expect(socket, ACCESS_EXIT, NULL, error);
	if (r == 0)
		parse_u64(client_packet + 1, &status);
	return r < 0 ? r : (int)status;
}
