/* SPDX-License-Identifier: Apache-2.0 */
#include "stuck/mount_control.h"

#include <inttypes.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "sys/file.h"
#include "sys/mounts.h"

#define FUSECTL_MAGIC 0x65735543

static int held = -1;

static int mount_detached(void)
{
	cleanup_close int context = or_errno(syscall(SYS_fsopen, "fusectl", FSOPEN_CLOEXEC));

	if (context < 0)
		return context;
	if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return last_error();
	return or_errno(syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0));
}

static bool is_fusectl(int fd)
{
	struct statfs status;

	return fd >= 0 && fstatfs(fd, &status) == 0 && status.f_type == FUSECTL_MAGIC;
}

int fusectl_held(void)
{
	/* A child may have closed it, and used the number again. */
	return is_fusectl(held) ? held : -1;
}

void fusectl_hold(void)
{
	struct statfs status;

	/* Without the directory the module is not loaded, and a mount would load it. */
	if (fusectl_held() < 0 && statfs(FUSECTL_PATH, &status) == 0 && status.f_type != FUSECTL_MAGIC)
		held = mount_detached();
}

int fusectl_open(void)
{
	fusectl_hold();
	return file_open(held, fusectl_held() >= 0 ? "." : FUSECTL_PATH, O_RDONLY | O_DIRECTORY);
}

uint64_t fuse_unanswered(int fusectl, uint64_t device)
{
	uint64_t count;
	char name[32];

	FORMAT(name, "%" PRIu64 "/waiting", device);
	return file_read_u64(fusectl, name, &count) < 0 ? 0 : count;
}

/* The kernel lifts this limit when a connection ends, and lets nobody else set it so high. */
bool fuse_is_disconnected(int fusectl, uint64_t device)
{
	uint64_t limit;
	char name[48];

	FORMAT(name, "%" PRIu64 "/max_background", device);
	return file_read_u64(fusectl, name, &limit) == 0 && limit == UINT32_MAX;
}

void text_add_control_path(struct text *text, enum mount_kind kind, uint64_t device)
{
	if (kind == MOUNT_FUSE)
		text_addf(text, FUSECTL_PATH "/%" PRIu64 "/abort", device);
	else
		text_addf(text, "/sys/fs/nfs/%u:%u/shutdown", device_major(device), device_minor(device));
}

int mount_control_open(enum mount_kind kind, uint64_t device)
{
	cleanup_close int fusectl = kind == MOUNT_FUSE ? fusectl_open() : -1;
	char buffer[64];
	struct text path = TEXT(buffer);

	text_add_control_path(&path, kind, device);
	if (kind == MOUNT_NFS)
		return file_open(AT_FDCWD, buffer, O_WRONLY);
	return fusectl < 0 ? fusectl : file_open(fusectl, buffer + strlen(FUSECTL_PATH "/"), O_WRONLY);
}

unsigned nfs_count_volumes(void)
{
	cleanup_close int fd = file_open(AT_FDCWD, "/proc/fs/nfsfs/volumes", O_RDONLY);
	struct lines lines = { .fd = fd };
	unsigned count = 0;

	/* Below the heading, each line starts with the protocol's version. */
	for (const char *line; (line = lines_next(&lines));)
		count += line[0] == 'v';
	return count;
}
