/* SPDX-License-Identifier: Apache-2.0 */
#include "rootfs.h"

#include <limits.h>
#include <linux/loop.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/text.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/mounts.h"
#include "sys/process.h"
#include "sys/procfs.h"

static int write_map(int proc_dir, const char *name, const char *map)
{
	char lines[4096];

	if (!COPY(lines, map))
		return -E2BIG;
	for (char *cursor = lines; (cursor = strpbrk(cursor, ":,"));)
		*cursor = *cursor == ':' ? ' ' : '\n';
	return file_write(proc_dir, name, lines);
}

/* A user namespace can only be made by a process, which is needed no longer once the namespace is open. */
static int open_user_namespace(const char *uid_map, const char *gid_map)
{
	cleanup_close int proc_dir = -1;
	pid_t pid = child_fork(0);
	int status, r;

	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(unshare(CLONE_NEWUSER) < 0 ? errno : raise(SIGSTOP));
	}
	if (pid < 0 || waitpid(pid, &status, WUNTRACED) < 0)
		return last_error();
	if (!WIFSTOPPED(status))
		return -(WEXITSTATUS(status) ?: ECHILD);
	r = proc_dir = proc_open(pid);
	if (r >= 0)
		r = write_map(proc_dir, "uid_map", uid_map);
	if (r >= 0)
		r = write_map(proc_dir, "gid_map", gid_map);
	if (r >= 0)
		r = file_open(proc_dir, "ns/user", O_RDONLY);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return r;
}

/*
 * Mounts a view of `source` on `target` whose owners are shifted by two "CONTAINER:HOST:COUNT,..." lists.
 * It needs Linux 5.12, and 5.19 for the layers of an overlay.
 */
static int idmap_mount(const char *source, const char *target, const char *uid_map, const char *gid_map,
                       bool read_only, struct error *error)
{
	cleanup_close int users = open_user_namespace(uid_map, gid_map), tree = -1;
	struct mount_attr attributes = {
		.attr_set = MOUNT_ATTR_IDMAP | (read_only ? MOUNT_ATTR_RDONLY : 0),
		.propagation = MS_PRIVATE,
		.userns_fd = (uint64_t)users,
	};

	if (users < 0)
		return fail_because(error, users, "cannot map users %s and groups %s", uid_map, gid_map);
	tree = (int)syscall(SYS_open_tree, AT_FDCWD, source,
	                    OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
	if (tree < 0 ||
	    syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes,
	            sizeof(attributes)) < 0 ||
	    syscall(SYS_move_mount, tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_because(error, last_error(), "cannot make an idmapped mount of %s", source);
	return 0;
}

#define LOWER "lowerdir="

static const struct {
	char set[12], clear[14];
	uint32_t flags;
} flag_words[] = {
	{ "ro", "rw", MS_RDONLY },
	{ "nosuid", "suid", MS_NOSUID },
	{ "nodev", "dev", MS_NODEV },
	{ "noexec", "exec", MS_NOEXEC },
	{ "sync", "async", MS_SYNCHRONOUS },
	{ "mand", "nomand", MS_MANDLOCK },
	{ "noatime", "atime", MS_NOATIME },
	{ "nodiratime", "diratime", MS_NODIRATIME },
	{ "relatime", "norelatime", MS_RELATIME },
	{ "strictatime", "nostrictatime", MS_STRICTATIME },
	{ "dirsync", "", MS_DIRSYNC },
	{ "remount", "", MS_REMOUNT },
	{ "bind", "", MS_BIND },
	{ "rbind", "", MS_BIND | MS_REC },
	{ "defaults", "", 0 },
};

/* Returns false for an option that is the file system's own. */
static bool take_option(struct mount_plan *plan, const char *option)
{
	for (size_t i = 0; i < ARRAY_SIZE(flag_words); i++) {
		if (streq(option, flag_words[i].set))
			plan->flags |= flag_words[i].flags;
		else if (streq(option, flag_words[i].clear))
			plan->flags &= ~(unsigned long)(option[0] ? flag_words[i].flags : 0);
		else
			continue;
		return true;
	}
	if (streq(option, "loop"))
		plan->loop = true;
	else if (streq(option, "direct-io"))
		plan->direct_io = true;
	else if (skip_prefix(option, "uidmap="))
		plan->uid_map = strchr(option, '=') + 1;
	else if (skip_prefix(option, "gidmap="))
		plan->gid_map = strchr(option, '=') + 1;
	else
		return false;
	return true;
}

/* The length of the directory, with its last slash, that holds every layer in a list; or 0. */
static size_t common_directory(const char *layers)
{
	size_t length = strcspn(layers, ":\\");

	for (const char *layer = layers; *layer; layer += strspn(layer, ":")) {
		size_t same = 0;

		/* A layer must keep a name of its own, even if it is written with a slash at the end. */
		while (same < length && layer[same] == layers[same] && layer[same + 1] &&
		       layer[same + 1] != ':')
			same++;
		length = same;
		layer += strcspn(layer, ":");
	}
	while (length > 0 && layers[length - 1] != '/')
		length--;
	return length;
}

static void add_relative_layers(struct text *data, const char *layers, size_t base_length)
{
	text_add(data, LOWER);
	while (*layers) {
		size_t length = strcspn(layers, ":");

		length += strspn(layers + length, ":");
		text_add_bytes(data, layers + base_length, length - base_length);
		layers += length;
	}
}

int mount_plan_make(struct arena *arena, const Api__Mount *mount, struct mount_plan *ret, struct error *error)
{
	size_t page = (size_t)getpagesize(), length = 0, base_length;
	struct mount_plan plan = { .data = arena_alloc(arena, page) }, ignored = { 0 };
	struct text data;
	bool relative;

	if (!plan.data)
		return fail_because(error, -ENOMEM, "cannot mount %s", mount->source);
	for (size_t i = 0; i < mount->n_options; i++)
		if (!take_option(&plan, mount->options[i]))
			length += strlen(mount->options[i]) + 1;
	if (!plan.uid_map != !plan.gid_map)
		return fail(error, -EBADMSG, "the mount of %s needs both uidmap and gidmap", mount->source);
	/* The kernel reads one page of options. An idmapped overlay's layers share one mapped mount. */
	relative = streq(mount->type, "overlay") && (length > page || plan.uid_map);
	data = text_over(plan.data, page);
	for (size_t i = 0; i < mount->n_options; i++) {
		const char *layers = relative ? skip_prefix(mount->options[i], LOWER) : NULL;

		if (take_option(&ignored, mount->options[i]))
			continue;
		text_separate(&data, ",");
		if (layers && (base_length = common_directory(layers)) > 0) {
			plan.base = arena_copy(arena, layers, base_length);
			add_relative_layers(&data, layers, base_length);
		} else {
			text_add(&data, mount->options[i]);
		}
	}
	if (data.truncated)
		return fail(error, -E2BIG, "the options for mounting %s are longer than %zu bytes",
		            mount->source, page - 1);
	if (relative && !plan.base)
		return fail(error, -EBADMSG, "the overlay's lower directories have no common parent");
	*ret = plan;
	return 0;
}

#define BUSY_WAIT_MS (2 * SECOND_MS)
#define LOOP_TRIES 100
#define MAPPED_LAYERS "mapped-layers"

/* With autoclear, the loop device detaches once it is neither open nor mounted. */
static int attach_loop(const char *file, const struct mount_plan *plan, char device[static 32])
{
	int access_mode = plan->flags & MS_RDONLY ? O_RDONLY : O_RDWR;
	cleanup_close int control = file_open(AT_FDCWD, "/dev/loop-control", O_RDWR);
	cleanup_close int backing = file_open(AT_FDCWD, file, access_mode);
	struct loop_info64 info = { .lo_flags = LO_FLAGS_AUTOCLEAR };

	if (control < 0 || backing < 0)
		return MIN(control, backing);
	for (int i = 0; i < LOOP_TRIES; i++) {
		int number = or_errno(ioctl(control, LOOP_CTL_GET_FREE));
		cleanup_close int loop = -1;

		string_format(device, 32, "/dev/loop%d", number);
		loop = number < 0 ? number : file_open(AT_FDCWD, device, access_mode);
		if (loop < 0)
			return loop;
		if (ioctl(loop, LOOP_SET_FD, backing) < 0) {
			if (errno == EBUSY) /* another process was quicker */
				continue;
			return last_error();
		}
		if (ioctl(loop, LOOP_SET_STATUS64, &info) == 0 &&
		    (!plan->direct_io || ioctl(loop, LOOP_SET_DIRECT_IO, 1UL) == 0))
			return take_fd(&loop);
		number = last_error();
		ioctl(loop, LOOP_CLR_FD, 0);
		return number;
	}
	return -EBUSY;
}

/* The type fuse3.NAME is mounted by mount.fuse3, and fuse.NAME by mount.fuse. */
static int mount_fuse(struct arena *arena, const Api__Mount *wanted, const char *target, struct error *error)
{
	const char **argv = arena_alloc(arena, (2 * wanted->n_options + 6) * sizeof(*argv)), **word = argv;
	char name[16], program[PATH_MAX];
	int r;

	FORMAT(name, "mount.%.*s", (int)strcspn(wanted->type, "."), wanted->type);
	r = argv ? find_program(name, program, sizeof(program)) : -ENOMEM;
	if (r < 0)
		return fail_because(error, r, "cannot run %s", name);
	*word++ = program;
	*word++ = wanted->source;
	*word++ = target;
	for (size_t i = 0; i < wanted->n_options; i++) {
		*word++ = "-o";
		*word++ = wanted->options[i];
	}
	*word++ = "-t";
	*word = strchr(wanted->type, '.') + 1;
	r = program_run(&(struct program){ argv });
	if (r < 0)
		return fail_because(error, r, "cannot run %s", name);
	if (r != 0)
		return fail(error, -ECHILD, "%s %s ended with status %d", name, wanted->source,
		            exit_code_of(r));
	return 0;
}

/* A bind mount ignores its flags at first. In a user namespace, the remount may not clear locked ones. */
static int remount_read_only(const char *target, unsigned long flags)
{
	struct statvfs inherited;

	if (mount("", target, "", flags | MS_REMOUNT, NULL) == 0)
		return 0;
	if (errno != EPERM || statvfs(target, &inherited) < 0)
		return last_error();
	flags |= inherited.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
	return or_errno(mount("", target, "", flags | MS_REMOUNT, NULL));
}

static int mount_planned(const Api__Mount *wanted, const struct mount_plan *plan, const char *directory,
                         const char *target, struct error *error)
{
	char device[32];
	cleanup_close int loop = plan->loop ? attach_loop(wanted->source, plan, device) : -1;
	int r = plan->loop ? loop : 0;

	if (r >= 0)
		r = or_errno(chdir(directory));
	if (r >= 0)
		r = or_errno(mount(plan->loop ? device : wanted->source, target, wanted->type, plan->flags,
		                   plan->data[0] ? plan->data : NULL));
	if (r >= 0 && (plan->flags & MS_BIND) && (plan->flags & MS_RDONLY))
		r = remount_read_only(target, plan->flags);
	(void)!chdir("/");
	return r < 0 ? fail_because(error, r, "cannot mount %s (%s) on %s", wanted->source, wanted->type,
	                            target)
	             : 0;
}

static int mount_mapped_overlay(const char *bundle, const Api__Mount *wanted, const struct mount_plan *plan,
                                const char *target, struct error *error)
{
	char layers[PATH_MAX];
	int r;

	FORMAT(layers, "%s/" MAPPED_LAYERS, bundle);
	mkdir(layers, 0700);
	/* Read-only, so that nothing that removes the bundle can reach the snapshots through it. */
	r = idmap_mount(plan->base, layers, plan->uid_map, plan->gid_map, true, error);
	if (r == 0)
		r = mount_planned(wanted, plan, layers, target, error);
	umount2(layers, MNT_DETACH);
	rmdir(layers);
	return r;
}

/*
 * Earlier mounts came from an image, so their symbolic links must not lead out of the root.
 * It needs Linux 5.6.
 */
static int resolve_target(const char *root, const char *inside, char target[static PATH_MAX])
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	cleanup_close int top = -1, found = -1;
	char link[FD_PATH_SIZE];

	if (!inside[0])
		return string_copy(target, PATH_MAX, root) ? 0 : -ENAMETOOLONG;
	top = file_open(AT_FDCWD, root, O_PATH);
	found = top < 0 ? top : or_errno(syscall(SYS_openat2, top, inside, &how, sizeof(how)));
	return found < 0 ? found : link_read(AT_FDCWD, fd_path(found, link), target, PATH_MAX);
}

static int mount_one(const char *bundle, const char *root, const Api__Mount *wanted, struct error *error)
{
	cleanup_arena struct arena arena = { .limit = 16 * MIB };
	char target[PATH_MAX];
	struct mount_plan plan;
	int r = resolve_target(root, wanted->target, target);

	if (r < 0)
		return fail_because(error, r, "cannot find %s in %s", wanted->target, root);
	if (skip_prefix(wanted->type, "fuse.") || skip_prefix(wanted->type, "fuse3."))
		return mount_fuse(&arena, wanted, target, error);
	r = mount_plan_make(&arena, wanted, &plan, error);
	if (r < 0)
		return r;
	if (plan.uid_map && plan.base)
		return mount_mapped_overlay(bundle, wanted, &plan, target, error);
	r = mount_planned(wanted, &plan, plan.base ?: "/", target, error);
	if (r == 0 && plan.uid_map)
		r = idmap_mount(target, target, plan.uid_map, plan.gid_map, false, error);
	return r;
}

int rootfs_mount(const char *bundle, Api__Mount *const *mounts, size_t count, struct error *error)
{
	char root[PATH_MAX];
	int r = 0;

	FORMAT(root, "%s/rootfs", bundle);
	if (count > 0 && mkdir(root, 0711) < 0 && errno != EEXIST)
		return fail_because(error, last_error(), "cannot create %s", root);
	for (size_t i = 0; i < count && r == 0; i++)
		r = mount_one(bundle, root, mounts[i], error);
	return r;
}

/* Detaching a mount also detaches its submounts, so the order does not matter. */
static void detach_below(const char *root)
{
	cleanup_arena struct arena arena = MOUNTS_ARENA;
	cleanup_close int self = proc_open(getpid());
	struct mount_entry *mounts = NULL;
	char real_root[PATH_MAX];

	if (!realpath(root, real_root) || mounts_load(&arena, self, &mounts) < 0)
		return;
	for (const struct mount_entry *mount = mounts; mount; mount = mount->next)
		if (path_is_within(mount->point, real_root) && !streq(mount->point, real_root))
			umount2(mount->point, MNT_DETACH | UMOUNT_NOFOLLOW);
}

int rootfs_unmount(const char *bundle, bool busy, struct error *error)
{
	uint64_t began = now_ms();
	bool unmounted = false;
	char root[PATH_MAX];

	FORMAT(root, "%s/" MAPPED_LAYERS, bundle);
	umount2(root, MNT_DETACH | UMOUNT_NOFOLLOW);
	FORMAT(root, "%s/rootfs", bundle);
	/* The mount table grows with the number of containers, so it is read only if the plain way fails. */
	for (;;) {
		int r = or_errno(umount2(root, UMOUNT_NOFOLLOW | (busy ? MNT_DETACH : 0)));

		if (r == 0) {
			unmounted = true;
		} else if (r == -EBUSY && !busy) {
			detach_below(root);
			sleep_ms(backoff_ms(now_ms() - began, 100));
			busy = now_ms() - began >= BUSY_WAIT_MS;
		} else if (r == -EINVAL || r == -ENOENT) {
			if (!unmounted)
				detach_below(root);
			return 0;
		} else {
			return fail_because(error, r, "cannot unmount %s", root);
		}
	}
}
