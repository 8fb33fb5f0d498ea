/* SPDX-License-Identifier: Apache-2.0 */
#include "rootfs/rootfs.h"

#include <limits.h>
#include <linux/loop.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "rootfs/idmap.h"
#include "rootfs/plan.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/mounts.h"
#include "sys/process.h"
#include "sys/procfs.h"
#include "sys/program.h"

#define BUSY_WAIT_MS (2 * SECOND_MS)
#define LOOP_TRIES 100
#define MAPPED_LAYERS "mapped-layers"

/* The device lets go of the file once it is neither open nor mounted. */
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
	r = program_run(argv, NULL);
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

/* Earlier mounts came from an image, so their symbolic links must not lead out of the root. */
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

/* Detaching a mount takes those on it along, so the order does not matter. */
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
