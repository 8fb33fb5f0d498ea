/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Who is at the other end of a connection, and how many processes of root's they may keep. */

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

/*
 * quietus-access hands a member to `quietus` with the connection as standard input, the person's uid in this
 * variable, and their slots at this descriptor. The variable means nothing to a process that is not root's.
 */
#define PERSON_VARIABLE "_QUIETUS_ACCESS_PERSON"
#define SLOTS_FD 3

/* As the kernel had them at the connect(). Large: give it static storage. */
struct peer {
	pid_t pid;
	uid_t uid;
	size_t group_count;
	gid_t groups[1 + NGROUPS_MAX]; /* the primary one first */
};

int peer_read(int socket, struct peer *ret);

/*
 * A slot is a lock on one byte of a file that each person has. It is held until the last process that has the
 * descriptor ends, so nothing is counted that could go stale. Both give -EAGAIN if none is free.
 */
int slots_take_connection(int slots, pid_t pid, struct error *error);
int slots_take_job(int slots, pid_t pid, struct error *error);
