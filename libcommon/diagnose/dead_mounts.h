/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The FUSE and NFS mounts that a killed container's survivors wait on. It can block. */

#include "diagnose/mount_users.h"
#include "sys/mount_control.h"

#define DEAD_MOUNTS_MAX 16

/* docs/security.md gives the reasoning. */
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

/* NFS never is: its server may come back for the data, and other mounts can share its connection. */
static inline bool dead_mount_is_own(const struct dead_mount *mount)
{
	return mount->wait.kind == MOUNT_FUSE && !mount_is_shared(&mount->users);
}
