/* SPDX-License-Identifier: Apache-2.0 */
#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "gpu/container.h"

/* It names conmon's end of a socket pair, on which the engine waits to hear that the container exists. */
#define SOCKET_VARIABLE "_OCI_SYNCPIPE="

static int socket_number(const struct process *conmon)
{
	cleanup_arena struct arena arena = { .limit = 16 * MIB };
	char *variables = NULL;
	uint64_t number = 0;
	size_t length = 0;

	if (file_load_at(&arena, conmon->proc_dir, "environ", 4 * MIB, &variables, &length) < 0)
		return -ENOENT;
	for (const char *next = variables; next < variables + length; next += strlen(next) + 1)
		if (parse_u64(skip_prefix(next, SOCKET_VARIABLE) ?: "", &number) == 0)
			return (int)MIN(number, INT_MAX);
	return -ENOENT;
}

pid_t conmon_client(pid_t pid)
{
	cleanup_close int fd = -1;
	struct ucred peer = {};
	socklen_t size = sizeof(peer);
	cleanup_process struct process conmon = PROCESS_NONE;
	char comm[COMM_SIZE];

	proc_read_comm(pid, comm);
	if (!streq(comm, "conmon") || process_open_pid(&conmon, pid) < 0)
		return 0;
	fd = (int)syscall(SYS_pidfd_getfd, conmon.pidfd, socket_number(&conmon), 0);
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}
