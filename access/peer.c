/* SPDX-License-Identifier: Apache-2.0 */
#include "peer.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/util.h"

#define JOBS_PER_PERSON 1000
/* With all their jobs queued, a person can still list and cancel them. */
#define CONNECTIONS_PER_PERSON (JOBS_PER_PERSON + 250)
/* A job's command may itself be `quietus`, and a connection that has just been closed counts for a moment. */
#define CONNECTIONS_PER_PROCESS 4

/* Where each kind of slot begins. Those of a process follow the person's, by pid. */
#define PERSON_CONNECTIONS_AT 0
#define PERSON_JOBS_AT CONNECTIONS_PER_PERSON
#define PROCESS_JOB_AT(pid) (PERSON_JOBS_AT + JOBS_PER_PERSON + (off_t)(pid) * (1 + CONNECTIONS_PER_PROCESS))
#define PROCESS_CONNECTIONS_AT(pid) (PROCESS_JOB_AT(pid) + 1)

int peer_read(int socket, struct peer *ret)
{
	struct ucred credentials;
	socklen_t size = sizeof(credentials), groups_size = NGROUPS_MAX * sizeof(gid_t);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0 ||
	    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, ret->groups + 1, &groups_size) < 0)
		return last_error();
	ret->pid = credentials.pid;
	ret->uid = credentials.uid;
	ret->groups[0] = credentials.gid;
	ret->group_count = 1 + groups_size / sizeof(gid_t);
	return 0;
}

/* The search begins at a place that the pid gives, so that a sweep's jobs do not all try the same ones. */
static int take_one(int slots, off_t first, unsigned count, pid_t pid)
{
	int r = -EAGAIN;

	for (unsigned i = 0; r == -EAGAIN && i < count; i++) {
		struct flock byte = { .l_type = F_WRLCK,
			              .l_start = first + ((unsigned)pid + i) % count,
			              .l_len = 1 };

		r = or_errno(fcntl(slots, F_OFD_SETLK, &byte));
	}
	return r;
}

int slots_take_connection(int slots, pid_t pid, struct error *error)
{
	int r = take_one(slots, PROCESS_CONNECTIONS_AT(pid), CONNECTIONS_PER_PROCESS, pid);

	if (r == -EAGAIN)
		return fail(error, r, "this process has %d connections already", CONNECTIONS_PER_PROCESS);
	if (r == 0)
		r = take_one(slots, PERSON_CONNECTIONS_AT, CONNECTIONS_PER_PERSON, pid);
	if (r == -EAGAIN)
		return fail(error, r, "you have %d jobs and commands already", CONNECTIONS_PER_PERSON);
	return r < 0 ? fail_because(error, r, "cannot count your connections") : 0;
}

int slots_take_job(int slots, pid_t pid, struct error *error)
{
	int r = take_one(slots, PROCESS_JOB_AT(pid), 1, pid);

	if (r == -EAGAIN)
		return fail(error, r, "this process is a job already");
	if (r == 0)
		r = take_one(slots, PERSON_JOBS_AT, JOBS_PER_PERSON, pid);
	if (r == -EAGAIN)
		return fail(error, r, "you have %d jobs waiting or running, which is the most for one person",
		            JOBS_PER_PERSON);
	return r < 0 ? fail_because(error, r, "cannot count your jobs") : 0;
}
