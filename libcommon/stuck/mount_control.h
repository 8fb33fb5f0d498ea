/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The kernel's control files that abort a FUSE connection or an NFS mount. See docs/security.md. */

#include "base/text.h"

#define FUSECTL_PATH "/sys/fs/fuse/connections"

enum mount_kind {
	MOUNT_FUSE,
	MOUNT_NFS,
};

/*
 * Before confinement: where fusectl is not mounted, keeps a detached mount of it, which is in no mount table
 * and ends with its last holder. It loads no module. So if fuse is loaded later and fusectl stays unmounted,
 * a watcher cannot abort, and it takes `quietus unstick`.
 */
void fusectl_hold(void);
/* That descriptor, for a child to keep. Negative if there is none. */
int fusectl_held(void);
/* The root of fusectl: the host's mount, or the detached one. */
int fusectl_open(void);
/* How many requests the connection's server has yet to answer. 0 if there is no such connection. */
uint64_t fuse_unanswered(int fusectl, uint64_t device);
/* Whether its server has gone, or it was aborted. Unlike a call on the mount, this sends no request. */
bool fuse_is_disconnected(int fusectl, uint64_t device);

/* The file's usual path, for messages. */
void text_add_control_path(struct text *text, enum mount_kind kind, uint64_t device);
/* Writing 1 to it aborts. It stays with this file system even if another takes over the device number. */
int mount_control_open(enum mount_kind kind, uint64_t device);
/* How many NFS file systems this network namespace has. */
unsigned nfs_count_volumes(void);
