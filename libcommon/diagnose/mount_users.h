/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Who outside a container has a file system, and who serves it. It reads all of /proc, and can block. */

#include "model/record.h"
#include "store/liveness.h"

#define MOUNT_USERS_MAX 32

struct mount_user {
	pid_t pid;
	char comm[COMM_SIZE];
	char use[320]; /* such as "has it open" */
};

struct mount_users {
	char host_path[PATH_MAX]; /* "" if the host has not mounted it */
	pid_t server;             /* of FUSE; 0 if unknown */
	char server_comm[COMM_SIZE];
	bool server_is_guess;
	bool all_seen;  /* the search came to its end, and could read every process */
	unsigned total; /* may exceed the list */
	struct mount_user list[MOUNT_USERS_MAX];
};

struct user_search {
	const struct run_processes *container;
	const struct survivors *survivors;
	bool own_pid_namespace;
	bool lists_all; /* else the first user is enough */
	uint64_t deadline_ms;
};

void mount_users_find(const struct user_search *search, uint64_t device, bool fuse, struct mount_users *ret);

/* What could not be seen may be a user. */
static inline bool mount_is_shared(const struct mount_users *users)
{
	return users->host_path[0] || users->total > 0 || !users->all_seen;
}
