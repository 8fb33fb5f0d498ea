/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A dead mount in words. */

#include "diagnose/dead_mounts.h"

/* "FUSE connection 52, mounted at /mnt on the host and served by process 7 (sshfs)" */
void report_dead_mount(struct text *text, const struct dead_mount *mount);
/* The shell command that aborts it without quietus. */
void report_abort_command(struct text *text, const struct dead_mount *mount);
/* What the owner of the stuck container `id` can do about it. */
void report_dead_mount_remedy(struct text *text, const struct dead_mount *mount, const char *id);
