/* SPDX-License-Identifier: Apache-2.0 */
#include "stuck/blockage.h"

#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "format/oci.h"
#include "stuck/mount_control.h"
#include "sys/file.h"
#include "sys/procfs.h"

#define LINKS_MAX 40

struct walk {
	int start;
	const struct mount_entry *mounts;
	char path[PATH_MAX];
	unsigned links;
};

static int open_cached(const struct walk *walk, size_t length)
{
	struct open_how how = {
		.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
		.resolve = RESOLVE_CACHED | (walk->path[0] == '/' ? RESOLVE_IN_ROOT : RESOLVE_BENEATH),
	};
	char prefix[PATH_MAX];

	FORMAT(prefix, "%.*s", (int)length, walk->path);
	return or_errno(syscall(SYS_openat2, walk->start, prefix, &how, sizeof(how)));
}

static bool has_server(const struct walk *walk, const struct statx *file)
{
	const struct mount_entry *mount = mounts_find(walk->mounts, file->stx_mnt_id, "");

	return !mount || mount_is_fuse(mount) || mount_is_nfs(mount);
}

/* Puts the link's target in place of the name that lies between `name` and `end`. */
static bool expand_link(struct walk *walk, int link, size_t name, size_t end)
{
	char target[PATH_MAX], expanded[PATH_MAX];

	if (walk->links++ == LINKS_MAX || link_read(link, "", target, sizeof(target)) <= 0 ||
	    (target[0] == '/' && walk->path[0] != '/'))
		return false;
	return FORMAT(expanded, "%.*s%s%s", target[0] == '/' ? 0 : (int)name, walk->path, target,
	              walk->path + end) &&
	       COPY(walk->path, expanded);
}

/*
 * The device of the last component of the path that is in the dentry cache, or 0. `start` names the
 * task's root, for an absolute path, or else the directory where the path begins: "cwd" or "fd/3".
 */
static uint64_t cached_path_device(int task, const char *start, const char *path,
                                   const struct mount_entry *mounts)
{
	cleanup_close int start_fd = file_open(task, start, O_PATH);
	struct walk walk = { start_fd, mounts };
	uint64_t device = file_device(start_fd, "");

	COPY(walk.path, path);
	for (size_t name, end = 0; walk.path[name = end + strspn(walk.path + end, "/")];) {
		cleanup_close int fd = open_cached(&walk, end = name + strcspn(walk.path + name, "/"));
		struct statx file;

		/* FUSE denies access to all but the user who mounted it. */
		if (fd < 0)
			return fd == -EAGAIN || fd == -EACCES ? device : 0;
		device = file_device(fd, "");
		if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) < 0 ||
		    !S_ISLNK(file.stx_mode))
			continue;
		if (has_server(&walk, &file))
			return device;
		if (!expand_link(&walk, fd, name, end))
			return 0;
		end = 0;
		device = file_device(start_fd, "");
	}
	return device;
}

struct only_mount {
	struct arena *arena;
	const char *type;
	struct mount_entry *first;
	bool ambiguous;
};

static void consider(struct only_mount *only, const struct mount_entry *entry, const char *point)
{
	if (!entry || !point || !skip_prefix(entry->type, only->type))
		return;
	if (only->first) {
		only->ambiguous |= !streq(entry->device, only->first->device) ||
		                   !streq(entry->source, only->first->source);
	} else if ((only->first = arena_alloc(only->arena, sizeof(*entry)))) {
		*only->first = *entry;
		only->first->point = point;
	}
}

/* The host's mount that `source` lies on and those below it, as the container sees them at `destination`. */
static void consider_bind(struct only_mount *only, const struct mount_entry *host, const char *source,
                          const char *destination)
{
	if (source[0] != '/')
		return;
	consider(only, mounts_find(host, 0, source), destination);
	for (const struct mount_entry *entry = host; entry; entry = entry->next)
		if (path_is_within(entry->point, source) && !streq(entry->point, source))
			consider(only, entry,
			         arena_format(only->arena, "%s%s", streq(destination, "/") ? "" : destination,
			                      entry->point + (streq(source, "/") ? 0 : strlen(source))));
}

static void consider_spec(struct only_mount *only, const char *bundle)
{
	cleanup_close int self = proc_open(getpid());
	struct mount_entry *host = NULL;
	struct json *spec = NULL;

	if (oci_spec_load(only->arena, bundle, &spec, NULL) < 0 || mounts_load(only->arena, self, &host) < 0)
		return;
	consider_bind(only, host, json_string_or(json_path(spec, "root.path"), ""), "/");
	json_foreach(mount, json_get(spec, "mounts")) {
		const struct mount_entry entry = {
			.device = "",
			.point = json_get_string(mount, "destination"),
			.type = json_get_string(mount, "type"),
			.source = json_get_string(mount, "source"),
		};

		consider(only, &entry, entry.point);
		consider_bind(only, host, entry.source, entry.point);
	}
}

const struct mount_entry *task_mount_find_only(struct arena *arena, const struct mount_entry *mounts,
                                               const char *bundle, const char *type)
{
	struct only_mount only = { arena, type };

	if (!mounts)
		consider_spec(&only, bundle);
	for (const struct mount_entry *entry = mounts; entry; entry = entry->next)
		consider(&only, entry, entry->point);
	return only.ambiguous ? NULL : only.first;
}

#define PAGE_WAITS "folio_wait_ wait_on_page_"
#define LOCK_WAITS                                                                                           \
	"d_alloc_parallel d_wait_lookup rwsem_down_ lookup_slow walk_component open_last_lookups "           \
	"path_openat iterate_dir"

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
	SYS_read,   SYS_write,   SYS_pread64,    SYS_pwrite64,  SYS_readv,     SYS_writev,
	SYS_preadv, SYS_pwritev, SYS_ioctl,      SYS_fsync,     SYS_fdatasync, SYS_syncfs,
	SYS_fstat,  SYS_fstatfs, SYS_getdents64, SYS_ftruncate, SYS_fallocate, SYS_flock,
	SYS_fcntl,  SYS_lseek,   SYS_preadv2,    SYS_pwritev2,
};

/* What a task waits for, by the kernel function in its wchan. */
static const struct known_wait {
	char functions[96], type[8], what[40], remedy[160];
} known_waits[] = {
	{ "request_wait_answer fuse_", "fuse", "a FUSE server that does not answer",
	  "Restart or end that FUSE server, or abort its connection under /sys/fs/fuse/connections." },
	{ "rpc_ nfs", "nfs", "an NFS server that does not answer",
	  "Bring the NFS server back, or fail its requests with `umount -f` on that mount." },
	{ "percpu_rwsem_wait sb_start_write sb_wait_write", "", "a frozen file system",
	  "Thaw it with `fsfreeze --unfreeze`, or let the snapshot or backup finish." },
};

/* A path from a directory's descriptor or, with no path, the descriptor alone. */
struct file_call {
	int fd, other_fd; /* the other is negative unless the call copies */
	char path[PATH_MAX];
};

/* The file that the system call operates on. */
struct target {
	char path[2 * PATH_MAX];
	uint64_t mount_id;
	int fd;
};

struct diagnosis {
	const struct known_wait *wait;
	bool is_guess;
	struct target target;
	const struct mount_entry *mount;
	uint64_t device;
	char driver[64];
};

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

static bool read_path(int task, uint64_t address, char path[static PATH_MAX])
{
	cleanup_close int memory = file_open(task, "mem", O_RDONLY);
	ssize_t length = pread(memory, path, PATH_MAX - 1, (off_t)address);

	path[MAX(length, 0)] = '\0';
	return length > 0;
}

/* The syscall file reads "NUMBER 0xARGUMENT 0xARGUMENT ...". */
static bool read_call(int task, struct file_call *ret)
{
	uint64_t number, arguments[3];
	char text[256];
	const char *cursor = text;

	file_read(task, "syscall", text, sizeof(text));
	if (parse_digits(&cursor, 10, &number) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
		if (!(cursor = skip_prefix(cursor, " 0x")) || parse_digits(&cursor, 16, &arguments[i]) < 0)
			return false;
	ret->fd = (int)arguments[0];
	ret->other_fd = -1;
	ret->path[0] = '\0';
	if (number == SYS_sendfile || number == SYS_splice || number == SYS_copy_file_range) {
		ret->other_fd = (int)arguments[number == SYS_sendfile ? 1 : 2];
		return true;
	}
	if (call_is_one_of(number, calls_with_path, ARRAY_SIZE(calls_with_path))) {
		ret->fd = AT_FDCWD;
		return read_path(task, arguments[0], ret->path);
	}
	if (call_is_one_of(number, calls_with_dir_and_path, ARRAY_SIZE(calls_with_dir_and_path)))
		return read_path(task, arguments[1], ret->path);
	return call_is_one_of(number, calls_with_fd, ARRAY_SIZE(calls_with_fd));
}

static void find_target(int task, struct target *target)
{
	struct file_call call;
	size_t length;

	*target = (struct target){ .fd = -1 };
	if (!read_call(task, &call))
		return;
	if (call.path[0] != '/')
		target_from_fd(task, call.fd, target);
	length = strlen(target->path);
	if (call.path[0]) {
		string_format(target->path + length, sizeof(target->path) - length, "%s%s",
		              length > 1 ? "/" : "", call.path);
		target->mount_id = 0;
		target->fd = -1;
	}
}

static uint64_t served_device(int task, int fd, const struct mount_entry *mounts)
{
	const struct mount_entry *mount;
	char name[32];

	FORMAT(name, "fd/%d", fd);
	mount = mounts_find_device(mounts, file_device(task, name));
	return mount && (mount_is_fuse(mount) || mount_is_nfs(mount)) ? mount_device(mount) : 0;
}

/* A copy between two servers may wait for either. */
static uint64_t copy_device(int task, const struct file_call *call, const struct mount_entry *mounts)
{
	uint64_t one = served_device(task, call->fd, mounts),
		 other = served_device(task, call->other_fd, mounts);

	return one && other && one != other ? 0 : one ?: other;
}

uint64_t blockage_device(int task, const struct mount_entry *mounts)
{
	const struct mount_entry *mount;
	struct task_status status;
	struct file_call call;
	uint64_t device;
	char fd[32];

	/* A task that is exiting still shows its last call. */
	if (task_status_read(task, ".", &status) < 0 || !status.has_memory || !read_call(task, &call))
		return 0;
	if (call.other_fd >= 0)
		return copy_device(task, &call, mounts);
	FORMAT(fd, "fd/%d", call.fd);
	if (!call.path[0])
		return file_device(task, fd);
	device = cached_path_device(task,
	                            call.path[0] == '/'   ? "root"
	                            : call.fd == AT_FDCWD ? "cwd"
	                                                  : fd,
	                            call.path, mounts);
	/* The rest of the path may lead to another server, and NFS does not show its requests. */
	mount = mounts_find_device(mounts, device);
	return mount && mount_is_nfs(mount) ? 0 : device;
}

uint64_t blockage_wait_id(int task)
{
	char text[320];
	int length = MAX(file_read(task, "syscall", text, 256), 0);
	struct task_status status = {};

	task_status_read(task, ".", &status);
	string_format(text + length, sizeof(text) - (size_t)length, "%d %" PRIu64, status.pid,
	              status.voluntary_switches);
	return string_hash(HASH_SEED, text);
}

static bool sleeps_in(const char *wchan, const char *functions)
{
	char function[32];

	while (next_word(&functions, " ", function, sizeof(function)))
		if (strstr(wchan, function))
			return true;
	return false;
}

static const struct known_wait *wait_by_function(const char *wchan)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_waits); i++)
		if (sleeps_in(wchan, known_waits[i].functions))
			return &known_waits[i];
	return NULL;
}

enum wait_type blockage_wait_type(const char *wchan)
{
	const struct known_wait *wait = wait_by_function(wchan);

	if (wait)
		return streq(wait->type, "fuse")  ? WAIT_FUSE
		       : streq(wait->type, "nfs") ? WAIT_NFS
		                                  : WAIT_OTHER;
	return sleeps_in(wchan, PAGE_WAITS " " LOCK_WAITS) ? WAIT_IN_VFS : WAIT_OTHER;
}

bool blockage_holds(const struct task_status *status, const char *wchan)
{
	/* FUSE first waits interruptibly, but a task that is exiting gets no more signals. */
	return status->state == 'D' ||
	       (status->state == 'S' && !status->has_memory && blockage_wait_type(wchan) == WAIT_FUSE);
}

static const struct known_wait *wait_by_type(const char *type)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_waits); i++)
		if (known_waits[i].type[0] && skip_prefix(type, known_waits[i].type))
			return &known_waits[i];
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

static bool is_char_device(int task, const struct target *target, unsigned *ret_major)
{
	char name[sizeof(target->path) + sizeof("root")];
	struct statx file;

	if (target->fd >= 0)
		FORMAT(name, "fd/%d", target->fd);
	else if (skip_prefix(target->path, "/dev/"))
		FORMAT(name, "root%s", target->path);
	else
		return false;
	/* Cached attributes only: the file's own file system may be what hangs. */
	if (statx(task, name, AT_STATX_DONT_SYNC | (target->fd < 0 ? AT_SYMLINK_NOFOLLOW : 0), STATX_TYPE,
	          &file) < 0)
		return false;
	*ret_major = file.stx_rdev_major;
	return S_ISCHR(file.stx_mode);
}

static bool find_driver(int task, const char *wchan, struct diagnosis *finding)
{
	unsigned major;

	if (is_char_device(task, &finding->target, &major))
		return char_driver_name(major, finding->driver, sizeof(finding->driver)) == 0;
	/* Reading every symbol is slow, and a wait for a page or a lock is never in a module. */
	return !finding->target.path[0] && wchan[0] && blockage_wait_type(wchan) != WAIT_IN_VFS &&
	       find_module(wchan, finding->driver, sizeof(finding->driver));
}

static void find_mount(struct arena *arena, int task, const char *bundle, const char *wchan,
                       struct diagnosis *finding)
{
	const char *type = finding->wait ? finding->wait->type : "";
	struct mount_entry *mounts = NULL;

	mounts_load(arena, task, &mounts);
	finding->device = blockage_device(task, mounts);
	finding->mount = mounts_find(mounts, finding->target.mount_id, finding->target.path);
	/* A symbolic link, a page fault or an exit hides the file. */
	if (!skip_prefix(finding->mount ? finding->mount->type : "", type))
		finding->mount = task_mount_find_only(arena, mounts, bundle, type);
	if (finding->wait)
		return;
	/* So does a close(), in which NFS waits until the server has the file's data. */
	if (!finding->mount && sleeps_in(wchan, PAGE_WAITS)) {
		finding->mount = task_mount_find_only(arena, mounts, bundle, "nfs");
		/* The kernel stack would settle it, but a watcher has given up CAP_SYS_ADMIN. */
		finding->is_guess = finding->mount;
	}
	finding->wait = finding->mount ? wait_by_type(finding->mount->type) : NULL;
}

static void describe(const struct diagnosis *finding, bool killed, struct survivor *survivor)
{
	const struct mount_entry *mount = finding->mount;
	struct text reason = TEXT(survivor->reason);

	/* Until they are killed, tasks that wait for the same thing may be in different states. */
	if (killed || !finding->wait)
		text_add(&reason, "in uninterruptible sleep");
	if (finding->wait) {
		text_separate(&reason, ", ");
		text_addf(&reason, "%swaiting for %s", finding->is_guess ? "probably " : "",
		          finding->wait->what);
	}
	if (finding->driver[0])
		text_addf(&reason, ", inside the %s driver", finding->driver);
	if (mount)
		text_addf(&reason, REASON_MOUNT_CLAUSE "%s (type %s, from %s)", mount->point, mount->type,
		          mount->source);
	survivor->file_at = finding->target.path[0] ? reason.length : 0;
	if (finding->target.path[0])
		text_addf(&reason, REASON_FILE_CLAUSE "%s", finding->target.path);
	text_mark_cut(&reason);
	COPY(survivor->remedy,
	     finding->wait ? finding->wait->remedy
	     : finding->driver[0]
	             ? "Look in the kernel's log (dmesg); reset the device, or failing that, reboot."
	             : "Look in the kernel's log (dmesg) for the device or file system that hangs.");
	if (mount && mount_is_fuse(mount) && finding->device == mount_device(mount))
		FORMAT(survivor->remedy,
		       "Restart or end that FUSE server, or write 1 to " FUSECTL_PATH "/%" PRIu64 "/abort.",
		       finding->device);
}

void blockage_explain(int task, const char *bundle, bool killed, struct survivor *survivor)
{
	cleanup_arena struct arena arena = MOUNTS_ARENA;
	struct diagnosis finding = { .wait = wait_by_function(survivor->wchan) };
	uint64_t wait_id;

	/* Described twice, so that a partial result remains if a later read blocks forever. */
	describe(&finding, killed, survivor);
	wait_id = blockage_wait_id(task);
	find_target(task, &finding.target);
	if (finding.wait || !find_driver(task, survivor->wchan, &finding))
		find_mount(&arena, task, bundle, survivor->wchan, &finding);
	describe(&finding, killed, survivor);
	survivor->device = finding.device;
	survivor->wait_id = wait_id;
}
