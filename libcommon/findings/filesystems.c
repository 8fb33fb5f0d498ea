/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Two kinds of finding: a file system that is full, and a FUSE mount whose server has gone. Neither sends a
 * request to a server, so a network or FUSE file system is never found to be full.
 */
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "findings/kind.h"
#include "format/oci.h"
#include "stuck/mount_control.h"
#include "sys/clock.h"
#include "sys/mounts.h"

#define SHM "/dev/shm"
#define LOCAL_TYPES "tmpfs overlay ext2 ext3 ext4 xfs btrfs zfs f2fs bcachefs vfat"
#define HELD_MAX 4
#define LOOKUP_ATTEMPTS 3
/* Freeing more than this takes the kernel too long for the shim's loop. */
#define FREED_AT_ONCE_MAX (64 * MIB)
#define HELPER_LIMIT_MS SECOND_MS
/* The container's log is closed at its exit. The helper takes about a millisecond. */
#define LOG_WAIT_MS 250
#define NEW_MOUNTS_INTERVAL_MS (10 * SECOND_MS)

/* A path from the kernel's cache alone, since a lookup can wait for a server. */
static int open_cached(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
		                .resolve = RESOLVE_CACHED | RESOLVE_IN_ROOT };
	int fd = -EAGAIN;

	/* Any mount on the host can make an attempt fail. */
	for (int i = 0; fd == -EAGAIN && i < LOOKUP_ATTEMPTS; i++)
		fd = or_errno(syscall(SYS_openat2, root, path, &how, sizeof(how)));
	return fd;
}

/* Before Linux 5.12 there is only the plain lookup. */
static int open_directory(int root, const char *path, bool may_block)
{
	int fd = open_cached(root, path);

	if (may_block && (fd == -ENOSYS || fd == -EINVAL))
		return subdir_open(root, path[1] ? path + 1 : ".");
	return fd;
}

static const struct mount_entry *mount_of(const struct mount_entry *mounts, int fd)
{
	struct statx file;

	if (file_peek(fd, "", &file) < 0)
		return NULL;
	if (file.stx_mask & STATX_MNT_ID)
		return mounts_find(mounts, file.stx_mnt_id, "");
	return mounts_find_device(mounts, device_number(file.stx_dev_major, file.stx_dev_minor));
}

static const struct json *load_spec(struct arena *arena, const struct record *record)
{
	struct json *spec = NULL;

	return record->bundle[0] && oci_spec_load(arena, record->bundle, &spec, NULL) == 0 ? spec : NULL;
}

static const char *root_path(const struct json *spec, const struct record *record)
{
	const char *path = json_string_or(json_path(spec, "root.path"), "");

	return !spec || path[0] == '/' ? path : arena_format(spec->arena, "%s/%s", record->bundle, path) ?: "";
}

/* As init's root is until the runtime changes it, which comes after the hooks. */
static bool is_hosts_root(int root)
{
	struct statx ours, its;

	return file_peek(AT_FDCWD, "/", &ours) == 0 && file_peek(root, "", &its) == 0 &&
	       ours.stx_ino == its.stx_ino && ours.stx_dev_major == its.stx_dev_major &&
	       ours.stx_dev_minor == its.stx_dev_minor;
}

static bool is_tmpfs(const struct json *mount)
{
	return streq(json_get_string(mount, "type"), "tmpfs");
}

static bool is_read_only(const struct json *mount)
{
	return json_find_string(json_get(mount, "options"), "ro");
}

/* A directory that a run uses. */
struct place {
	const char *point; /* where the run sees it */
	int root;          /* from which `path` leads to it */
	const char *path;
	bool read_only;
	const struct json *spec;
	const struct mount_entry *mounts; /* of the namespace that `root` is in */
};

typedef void (*place_fn)(struct look *look, const struct place *place);

/* Every mount of a live container. False if it does not have its own yet. */
static bool each_mounted_place(struct look *look, const struct json *spec, place_fn visit)
{
	cleanup_arena struct arena arena = MOUNTS_ARENA;
	cleanup_close int root = file_open(look->processes->init.proc_dir, "root", O_PATH);
	struct mount_entry *mounts = NULL;

	if (is_hosts_root(root) || mounts_load(&arena, look->processes->init.proc_dir, &mounts) < 0)
		return false;
	for (const struct mount_entry *mount = mounts; mount; mount = mount->next)
		visit(look, &(struct place){ mount->point, root, mount->point, false, spec, mounts });
	return true;
}

/*
 * A container's volumes and root as the host has them, which outlast it. A job has all of the host's mounts,
 * so only those count that it is likely to use.
 */
static void each_host_place(struct look *look, const struct json *spec, uint64_t job_device, place_fn visit)
{
	cleanup_arena struct arena arena = MOUNTS_ARENA;
	cleanup_close int root = file_open(AT_FDCWD, "/", O_PATH), self = proc_open(getpid());
	struct mount_entry *mounts = NULL;

	mounts_load(&arena, self, &mounts);
	if (look->record->integration == INTEGRATION_JOB) {
		const struct mount_entry *working = mounts_find_device(mounts, job_device);
		const char *const paths[] = { SHM, "/tmp", working ? working->point : NULL };

		for (size_t i = 0; i < ARRAY_SIZE(paths) && paths[i]; i++)
			visit(look, &(struct place){ paths[i], root, paths[i], false, NULL, mounts });
	}
	if (spec)
		visit(look, &(struct place){ "/", root, root_path(spec, look->record),
		                             json_is_true(json_path(spec, "root.readonly")), spec, mounts });
	json_foreach(mount, json_get(spec, "mounts"))
		if (!is_tmpfs(mount) && json_get_string(mount, "source")[0] == '/')
			visit(look, &(struct place){ json_get_string(mount, "destination"), root,
			                             json_get_string(mount, "source"), is_read_only(mount),
			                             spec, mounts });
}

static uint64_t working_device(const struct look *look)
{
	return look->record->integration == INTEGRATION_JOB
	               ? file_device(look->processes->init.proc_dir, "cwd")
	               : 0;
}

static bool each_live_place(struct look *look, const struct json *spec, place_fn visit)
{
	if (look->record->integration != INTEGRATION_JOB)
		return each_mounted_place(look, spec, visit);
	each_host_place(look, NULL, working_device(look), visit);
	return true;
}

static bool lacks_files(const struct statfs *space)
{
	return space->f_files > 0 && space->f_ffree == 0;
}

/* A disk refuses a write while it still has a few blocks. */
static bool lacks_space(const struct statfs *space)
{
	uint64_t block = (uint64_t)space->f_bsize;
	uint64_t spare = space->f_type == TMPFS_MAGIC ? 0 : MIN(space->f_blocks * block / 100, MIB);

	return space->f_blocks > 0 && space->f_bavail * block <= spare;
}

static bool is_full(int fd, struct statfs *ret)
{
	return fstatfs(fd, ret) == 0 && !(ret->f_flags & ST_RDONLY) && (lacks_space(ret) || lacks_files(ret));
}

static const char *advice_for_space(const struct record *record, const char *point, const struct json *mount)
{
	if (streq(point, SHM) && !streq(json_get_string(mount, "source"), SHM))
		return for_engine(
			record, "Raise --shm-size.",
			"Mount an emptyDir with medium: Memory at /dev/shm, and raise its sizeLimit.",
			"Remove old files from the host's /dev/shm, or remount it with a larger size=.");
	if (is_tmpfs(mount))
		return "Raise size= in its --tmpfs option, or tmpfs-size in --mount.";
	if (streq(point, "/") && record->integration != INTEGRATION_JOB)
		return for_engine(record,
		                  "Write to a volume, free space in the engine's storage, or raise "
		                  "--storage-opt size if that is set.",
		                  "Write to a volume, or free space on the node.", NULL);
	return for_engine(
		record, "Free space in it, or enlarge the host's file system behind that --volume.",
		"Free space in it, or raise its sizeLimit or its claim's resources.requests.storage.",
		"Free space in it, or write somewhere else.");
}

static void report_full(struct look *look, int fd, const struct statfs *space, const char *point,
                        const struct json *spec)
{
	const struct json *mount = json_find(json_get(spec, "mounts"), "destination", point);
	char buffer[FINDING_TEXT_SIZE];
	struct text message = TEXT(buffer);

	if (streq(point, SHM))
		text_add(&message, SHM);
	else if (is_tmpfs(mount))
		text_add(&message, "A tmpfs");
	else
		text_add(&message, mount ? "A volume" : "A file system");
	if (lacks_space(space))
		text_addf(&message, " is full at its size of %s",
		          FORMAT_SIZE(space->f_blocks * (uint64_t)space->f_bsize));
	else
		text_addf(&message, " is full at its limit of %" PRIu64 " inodes", (uint64_t)space->f_files);
	if (!streq(point, SHM))
		text_addf(&message, REASON_MOUNT_CLAUSE "%s", point);
	text_mark_cut(&message);
	finding_add(look, file_device(fd, ""), true, buffer,
	            lacks_space(space) ? advice_for_space(look->record, point, mount)
	                               : "Remove files from it, or give it more inodes.");
}

/* It can block on an old kernel. */
static void check_space(struct look *look, const struct place *place)
{
	const struct mount_entry *mount = mounts_find(place->mounts, 0, place->path);
	cleanup_close int fd = -1;
	struct statfs space;

	if (place->read_only || !mount || !has_word(LOCAL_TYPES, " ", mount->type))
		return;
	/* A link may have led to another mount. */
	fd = open_directory(place->root, place->path, true);
	mount = mount_of(place->mounts, fd);
	if (mount && has_word(LOCAL_TYPES, " ", mount->type) && is_full(fd, &space))
		report_full(look, fd, &space, place->point, place->spec);
}

/* A container's tmpfs ends with it, so only a descriptor can still tell at the exit that it was full. */
struct space_state {
	struct helper helper;
	int held[HELD_MAX];
	uint8_t places[HELD_MAX]; /* of each in the spec's mounts */
	uint8_t reported;         /* a bit for each */
	uint64_t job_device;
};

static bool is_worth_holding(const struct json *mount)
{
	const char *point = json_get_string(mount, "destination");

	return !is_read_only(mount) && (streq(point, SHM) || (is_tmpfs(mount) && !streq(point, "/dev") &&
	                                                      !path_is_within(point, "/sys")));
}

static int open_container_root(const struct look *look, const struct json *spec)
{
	cleanup_close int root = file_open(look->processes->init.proc_dir, "root", O_PATH);

	return is_hosts_root(root) ? open_directory(root, root_path(spec, look->record), true)
	                           : take_fd(&root);
}

static void hold_tmpfs(struct look *look, struct space_state *state, const struct json *spec)
{
	cleanup_arena struct arena arena = MOUNTS_ARENA;
	cleanup_close int root = open_container_root(look, spec);
	struct mount_entry *mounts = NULL;
	unsigned place = 0, count = 0;

	mounts_load(&arena, look->processes->init.proc_dir, &mounts);
	json_foreach(mount, json_get(spec, "mounts")) {
		const char *point = json_get_string(mount, "destination");
		bool is_shm = streq(point, SHM);
		/* The first place is kept for /dev/shm. */
		unsigned slot = is_shm ? 0 : count + 1;

		if (slot < HELD_MAX && place <= UINT8_MAX && is_worth_holding(mount)) {
			cleanup_close int fd = open_directory(root, point, is_shm);
			const struct mount_entry *found = mount_of(mounts, fd);

			if (found && streq(found->type, "tmpfs") && state->held[slot] < 0) {
				state->held[slot] = take_fd(&fd);
				state->places[slot] = (uint8_t)place;
				count += !is_shm;
			}
		}
		place++;
	}
}

static void open_space(struct look *look)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct space_state *state = look_state(look, struct space_state);
	const struct json *spec = load_spec(&arena, look->record);

	state->helper = HELPER_NONE;
	state->job_device = working_device(look);
	for (unsigned i = 0; i < HELD_MAX; i++)
		state->held[i] = -1;
	/* A descriptor would make an umount in the container fail. */
	if (spec && !json_find_string(json_path(spec, "process.capabilities.bounding"), "CAP_SYS_ADMIN"))
		hold_tmpfs(look, state, spec);
}

static void report_held(struct look *look, const struct space_state *state, unsigned slot,
                        const struct statfs *space)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	const struct json *spec = load_spec(&arena, look->record),
			  *mount = json_first(json_get(spec, "mounts"));

	for (unsigned i = 0; mount && i < state->places[slot]; i++)
		mount = mount->next;
	if (mount || slot == 0)
		report_full(look, state->held[slot], space,
		            mount ? json_get_string(mount, "destination") : SHM, spec);
}

static void check_held(struct look *look, struct space_state *state)
{
	struct statfs space;

	for (unsigned i = 0; i < HELD_MAX; i++)
		if (state->held[i] >= 0 && !(state->reported >> i & 1) && is_full(state->held[i], &space)) {
			state->reported |= (uint8_t)(1U << i);
			report_held(look, state, i, &space);
		}
}

static void wait_for_hang_up(void *fd)
{
	poll(&(struct pollfd){ .fd = *(int *)fd }, 1, -1);
}

/* Whoever closes a tmpfs last frees its memory. If that is much, a helper outlasts these descriptors. */
static void release_held(struct space_state *state)
{
	cleanup_helper struct helper helper = HELPER_NONE;
	int keep[HELD_MAX + 1], ends[2] = { -1, -1 };
	uint64_t bytes = 0;
	struct statfs space;

	for (unsigned i = 0; i < HELD_MAX; i++) {
		keep[i] = state->held[i];
		if (keep[i] >= 0 && fstatfs(keep[i], &space) == 0)
			bytes += (space.f_blocks - space.f_bfree + space.f_files - space.f_ffree) *
			         (uint64_t)space.f_bsize;
	}
	if (bytes > FREED_AT_ONCE_MAX && pipe2(ends, O_CLOEXEC) == 0) {
		keep[HELD_MAX] = ends[0];
		helper_start(&helper, HELPER_LIMIT_MS, wait_for_hang_up, &ends[0], keep, ARRAY_SIZE(keep));
	}
	for (unsigned i = 0; i < HELD_MAX; i++)
		close_fd(&state->held[i]);
	close_fd(&ends[0]);
	close_fd(&ends[1]);
}

static void check_all_space(struct look *look)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	const struct json *spec = load_spec(&arena, look->record);

	if (look->time & LOOK_WHEN_ASKED)
		each_live_place(look, spec, check_space);
	else
		each_host_place(look, spec, look_state(look, struct space_state)->job_device, check_space);
}

static void look_at_space(struct look *look)
{
	struct space_state *state = look_state(look, struct space_state);

	if (look->time & LOOK_WHEN_ASKED) {
		check_all_space(look);
		return;
	}
	if ((look->time & (LOOK_AT_CHECK | LOOK_AT_DEATH)) || look_sees_failure(look))
		check_held(look, state);
	if (look->time & LOOK_AT_EXIT)
		release_held(state);
	if (look_sees_failure(look) &&
	    look_start_helper(look, &state->helper, HELPER_LIMIT_MS, check_all_space) == 0)
		poll(&(struct pollfd){ .fd = state->helper.fd }, 1, LOG_WAIT_MS);
	look_collect_helper(look, &state->helper);
}

static void close_space(struct look *look)
{
	struct space_state *state = look_state(look, struct space_state);

	release_held(state);
	helper_done(&state->helper);
}

const struct finding_kind filesystem_full_finding = {
	"filesystem-full", LOOK_AT_CHECK | LOOK_AT_DEATH | LOOK_AT_EXIT | LOOK_AFTER_EXIT | LOOK_WHEN_ASKED,
	look_at_space,     open_space,
	close_space,
};

struct server_state {
	uint64_t next_ms; /* when to read the mounts again */
	uint64_t job_device;
	bool has_fuse;
};

static void check_server(struct look *look, const struct place *place)
{
	const struct mount_entry *mount = mounts_find(place->mounts, 0, place->path);
	cleanup_close int fusectl = -1;
	char message[FINDING_TEXT_SIZE];

	if (!mount || !mount_is_fuse(mount))
		return;
	look_state(look, struct server_state)->has_fuse = true;
	fusectl = fusectl_open();
	if (!fuse_is_disconnected(fusectl, mount_device(mount)))
		return;
	ABBREVIATE(message,
	           "A FUSE server has gone, so every call fails with \"Transport endpoint is not "
	           "connected\"" REASON_MOUNT_CLAUSE "%s (type %s, from %s)",
	           place->point, mount->type, mount->source);
	finding_add(look, mount_device(mount), look_sees_failure(look), message,
	            for_engine(look->record,
	                       "Unmount it and start its server again. If it is a volume, then restart the "
	                       "container, which keeps the old mount.",
	                       "Check the pod or CSI driver that serves it. Then delete this pod, to have it "
	                       "mounted again.",
	                       "Unmount it with `fusermount -u`, and mount it again."));
}

static bool may_mount(const struct look *look)
{
	struct task_status init;

	return look->record->integration != INTEGRATION_JOB &&
	       task_status_read(look->processes->init.proc_dir, ".", &init) == 0 &&
	       (init.bounding_set >> CAP_SYS_ADMIN & 1);
}

/* The mounts of most runs are read once. */
static void look_at_servers(struct look *look)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct server_state *state = look_state(look, struct server_state);

	if (look->time & LOOK_WHEN_ASKED) {
		each_live_place(look, NULL, check_server);
	} else if (look->time & LOOK_AT_EXIT) {
		if (look_sees_failure(look) && state->next_ms != NEVER)
			each_host_place(look, load_spec(&arena, look->record), state->job_device,
			                check_server);
	} else if (look->run->now_ms >= state->next_ms && each_live_place(look, NULL, check_server) &&
	           !state->has_fuse) {
		state->next_ms = may_mount(look) ? look->run->now_ms + NEW_MOUNTS_INTERVAL_MS : NEVER;
		/* Reading them has used more stack than any other check does. */
		memory_trim();
	}
}

static void open_servers(struct look *look)
{
	struct server_state *state = look_state(look, struct server_state);

	/* Not while the runtime is changing the root, when init has the host's mounts too. */
	state->next_ms = now_ms() + SECOND_MS;
	state->job_device = working_device(look);
}

const struct finding_kind mount_disconnected_finding = {
	"mount-disconnected",
	LOOK_AT_CHECK | LOOK_AT_EXIT | LOOK_WHEN_ASKED,
	look_at_servers,
	open_servers,
};
