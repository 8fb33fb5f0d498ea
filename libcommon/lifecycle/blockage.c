/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/blockage.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

/* System calls, by what their first arguments are. Newer architectures lack the older ones. */
static const short calls_with_path[] = {
#ifdef SYS_open
	SYS_open,   SYS_creat,  SYS_stat,     SYS_lstat,  SYS_access,   SYS_mkdir,     SYS_rmdir,
	SYS_unlink, SYS_rename, SYS_readlink, SYS_chmod,  SYS_chown,
#endif
	SYS_statfs, SYS_chdir,  SYS_truncate, SYS_execve, SYS_getxattr, SYS_lgetxattr, SYS_umount2,
};
static const short calls_with_dir_and_path[] = {
#ifdef SYS_newfstatat
	SYS_newfstatat,
#endif
#ifdef SYS_renameat
	SYS_renameat,
#endif
	SYS_openat,     SYS_openat2,  SYS_statx,     SYS_faccessat, SYS_faccessat2,
	SYS_mkdirat,    SYS_mknodat,  SYS_unlinkat,  SYS_renameat2, SYS_readlinkat,
	SYS_fchmodat,   SYS_fchownat, SYS_utimensat, SYS_execveat,
};
static const short calls_with_fd[] = {
	SYS_read,       SYS_write,     SYS_pread64,   SYS_pwrite64,  SYS_readv,  SYS_writev, SYS_preadv,
	SYS_pwritev,    SYS_ioctl,     SYS_fsync,     SYS_fdatasync, SYS_syncfs, SYS_fstat,  SYS_fstatfs,
	SYS_getdents64, SYS_ftruncate, SYS_fallocate, SYS_flock,     SYS_fcntl,  SYS_lseek,  SYS_sendfile,
};

/* What the kernel function that a task sleeps in gives away. */
static const struct suspect {
	char functions[96], type[8], what[40], remedy[160];
} suspects[] = {
	{ "request_wait_answer fuse_", "fuse", "a FUSE server that does not answer",
	  "Restart or end that FUSE server, or abort its connection under /sys/fs/fuse/connections." },
	{ "rpc_ nfs", "nfs", "an NFS server that does not answer",
	  "Bring the NFS server back, or fail its requests with `umount -f` on that mount." },
	{ "percpu_rwsem_wait sb_start_write sb_wait_write", "", "a frozen file system",
	  "Thaw it with `fsfreeze --unfreeze`, or let the snapshot or backup finish." },
};

/* The file that the system call is about. */
struct target {
	char path[1024];
	uint64_t mount_id;
	int fd;
};

static void unescape_octal(char *string)
{
	char *out = string;

	for (const char *c = string; *c; c++)
		if (*c == '\\' && strspn(c + 1, "01234567") >= 3) {
			*out++ = (char)((c[1] - '0') << 6 | (c[2] - '0') << 3 | (c[3] - '0'));
			c += 3;
		} else {
			*out++ = *c;
		}
	*out = '\0';
}

int mount_entry_parse(const char *line, struct mount_entry *ret)
{
	const char *tail = strstr(line, " - ");

	if (!tail || parse_digits(&line, 10, &ret->id) < 0)
		return -EBADMSG;
	/* The parent, the device and the root come before the mount point. */
	for (int field = 0; field < 4; field++)
		next_word(&line, " ", ret->point, sizeof(ret->point));
	tail += strlen(" - ");
	next_word(&tail, " ", ret->type, sizeof(ret->type));
	next_word(&tail, " ", ret->source, sizeof(ret->source));
	unescape_octal(ret->point);
	unescape_octal(ret->source);
	return 0;
}

static bool call_is_one_of(uint64_t number, const short *calls, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if ((uint64_t)calls[i] == number)
			return true;
	return false;
}

static void target_from_fd(int task, int fd, struct target *target)
{
	char name[32], info[512];

	FORMAT(name, "fd/%d", fd);
	link_read(task, fd == AT_FDCWD ? "cwd" : name, target->path, sizeof(target->path));
	FORMAT(name, "fdinfo/%d", fd);
	file_read(task, name, info, sizeof(info));
	keyed_u64(info, "mnt_id", &target->mount_id);
	target->fd = fd;
}

static void target_from_path(int task, int dir, uint64_t address, struct target *target)
{
	cleanup_close int memory = file_open(task, "mem", O_RDONLY);
	char path[512] = "";
	size_t length;

	if (pread(memory, path, sizeof(path) - 1, (off_t)address) <= 0)
		return;
	if (path[0] != '/')
		target_from_fd(task, dir, target);
	length = strlen(target->path);
	if (path[0]) {
		string_format(target->path + length, sizeof(target->path) - length, "%s%s",
		              length > 1 ? "/" : "", path);
		target->mount_id = 0;
		target->fd = -1;
	}
}

/* The syscall file reads "NUMBER 0xARGUMENT 0xARGUMENT ...". */
static void find_target(int task, struct target *target)
{
	uint64_t number, arguments[2];
	char text[256];
	const char *cursor = text;

	*target = (struct target){ .fd = -1 };
	file_read(task, "syscall", text, sizeof(text));
	if (parse_digits(&cursor, 10, &number) < 0)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
		if (!(cursor = skip_prefix(cursor, " 0x")) || parse_digits(&cursor, 16, &arguments[i]) < 0)
			return;
	if (call_is_one_of(number, calls_with_path, ARRAY_SIZE(calls_with_path)))
		target_from_path(task, AT_FDCWD, arguments[0], target);
	else if (call_is_one_of(number, calls_with_dir_and_path, ARRAY_SIZE(calls_with_dir_and_path)))
		target_from_path(task, (int)arguments[0], arguments[1], target);
	else if (call_is_one_of(number, calls_with_fd, ARRAY_SIZE(calls_with_fd)))
		target_from_fd(task, (int)arguments[0], target);
}

/* The target's mount. A symbolic link or a page fault can hide it; the only mount of the type then does. */
static bool find_mount(int task, const struct target *target, const char *type, struct mount_entry *ret)
{
	cleanup_close int fd = file_open(task, "mountinfo", O_RDONLY);
	struct mount_entry entry, of_type = {};
	struct lines lines = { .fd = fd };
	unsigned count_of_type = 0;

	*ret = (struct mount_entry){};
	for (const char *line; (line = lines_next(&lines));) {
		if (mount_entry_parse(line, &entry) < 0)
			continue;
		if (type[0] && skip_prefix(entry.type, type) && count_of_type++ == 0)
			of_type = entry;
		if (target->mount_id
		            ? entry.id == target->mount_id
		            : target->path[0] == '/' && cgroup_path_within(target->path, entry.point) &&
		                      strlen(entry.point) >= strlen(ret->point))
			*ret = entry;
	}
	if (!skip_prefix(ret->type, type))
		*ret = count_of_type == 1 ? of_type : (struct mount_entry){};
	return ret->point[0];
}

static const struct suspect *find_suspect(const char *wchan)
{
	char function[32];

	for (size_t i = 0; i < ARRAY_SIZE(suspects); i++)
		for (const char *cursor = suspects[i].functions;
		     next_word(&cursor, " ", function, sizeof(function));)
			if (strstr(wchan, function))
				return &suspects[i];
	return NULL;
}

/* kallsyms lists a module's functions as "ADDRESS t NAME\t[MODULE]". */
static bool find_module(const char *function, char *module, size_t size)
{
	cleanup_close int fd = file_open(AT_FDCWD, "/proc/kallsyms", O_RDONLY);
	struct lines lines = { .fd = fd };
	char pattern[80];

	FORMAT(pattern, " %s\t[", function);
	for (const char *line; (line = lines_next(&lines));)
		if ((line = strstr(line, pattern))) {
			line += strlen(pattern);
			return next_word(&line, "]", module, size);
		}
	return false;
}

static bool find_driver(int task, const struct target *target, const char *wchan, char *driver, size_t size)
{
	struct statx device;
	char name[32];

	FORMAT(name, "fd/%d", target->fd);
	/* Cached attributes only: the file's own file system may be what hangs. */
	if (target->fd >= 0 && statx(task, name, AT_STATX_DONT_SYNC, STATX_TYPE, &device) == 0 &&
	    S_ISCHR(device.stx_mode))
		return char_driver_name(device.stx_rdev_major, driver, size) == 0;
	return !target->path[0] && wchan[0] && find_module(wchan, driver, size);
}

void blockage_explain(int task, struct survivor *survivor)
{
	const struct suspect *suspect = find_suspect(survivor->wchan);
	struct text reason = TEXT(survivor->reason);
	struct mount_entry mount;
	struct target target;
	char driver[64];

	/* Bit by bit, so that what is known stays if a later read never returns. */
	text_add(&reason, "in uninterruptible sleep");
	if (suspect)
		text_addf(&reason, ", waiting for %s", suspect->what);
	COPY(survivor->remedy,
	     suspect ? suspect->remedy
	             : "Look in the kernel's log (dmesg) for the device or file system that hangs.");
	find_target(task, &target);
	if (!suspect && find_driver(task, &target, survivor->wchan, driver, sizeof(driver))) {
		text_addf(&reason, ", inside the %s driver", driver);
		COPY(survivor->remedy,
		     "Look in the kernel's log (dmesg); reset the device, or failing that, reboot.");
	} else if (find_mount(task, &target, suspect ? suspect->type : "", &mount)) {
		text_addf(&reason, ", on the mount %s (type %s, from %s)", mount.point, mount.type,
		          mount.source);
	}
	if (target.path[0])
		text_addf(&reason, ", while using %s", target.path);
}
