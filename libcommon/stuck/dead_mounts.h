/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The FUSE and NFS mounts that a killed container's survivors wait on, their servers, and their other users.
 * The searches read all of /proc, and can block. They miss a mount namespace that has no process.
 */

#include "run/liveness.h"
#include "run/record.h"
#include "stuck/mount_control.h"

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
	bool all_seen;  /* the search finished in time, and could read every process */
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

/* A process that could not be read may be a user. */
static inline bool mount_is_shared(const struct mount_users *users)
{
	return users->host_path[0] || users->total > 0 || !users->all_seen;
}

#define DEAD_MOUNTS_MAX 16

/*
 * A wait is certain if the task's system call has a descriptor on the file system or, for FUSE, a cached path
 * into it. It is also certain if the task sleeps in that client's code, has the mount, and the machine has no
 * other candidate. The kernel does not say whose requests are unanswered. So where a path leads through one
 * stalled mount into another, by a link that is not cached, the first is named.
 */
enum wait_proof {
	PROOF_IF_UNSHARED, /* it has unanswered requests, which can be another user's */
	PROOF_CERTAIN,
};

struct mount_wait {
	enum mount_kind kind;
	uint64_t device;
	enum wait_proof proof;
	uint64_t survivors; /* a bit for each one that waits, by its place in the list */
};

struct mount_waits {
	unsigned count;
	struct mount_wait list[DEAD_MOUNTS_MAX];
};

/* Only tasks that have been killed, or are exiting, count. */
void mount_waits_find(const struct record *record, const struct survivors *survivors,
                      struct mount_waits *ret);

struct dead_mount {
	struct mount_wait wait;
	struct mount_users users;
	bool has_control; /* the kernel offers this process a way to abort it */
	bool aborted;
	int error; /* why an abort failed, or 0 */
};

static inline bool dead_mount_is_proven(const struct dead_mount *mount)
{
	return mount->wait.proof == PROOF_CERTAIN || !mount_is_shared(&mount->users);
}

/* Never true of NFS, whose server may come back, and whose connection other mounts can share. */
static inline bool dead_mount_is_own(const struct dead_mount *mount)
{
	return mount->wait.kind == MOUNT_FUSE && !mount_is_shared(&mount->users);
}
