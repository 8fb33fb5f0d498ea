/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/headroom.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/prctl.h>

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/members.h"
#include "oom/usage.h"
#include "sys/confine.h"
#include "sys/procfs.h"

/* v1's thresholds count page cache, so the first can fire too early. Several are set, in steps. */
#define THRESHOLDS 4
/* The kernel refreshes memory.stat once this many pages have changed for each CPU. */
#define STAT_BATCH_PAGES 64
/* The least that the kernel keeps for a thread, which is mostly its stack, and for a process beside that. */
#define THREAD_BYTES (24 * KIB)
#define PROCESS_BYTES (8 * KIB)

#define FILES_NONE ((struct headroom_files){ -1, -1, -1, -1, -1, -1 })

static void watch_file(const struct headroom *headroom, int dir, const char *name)
{
	char dir_path[FD_PATH_SIZE], path[64];

	FORMAT(path, "%s/%s", fd_path(dir, dir_path), name);
	inotify_add_watch(headroom->changes, path, IN_MODIFY);
}

static int open_files(struct headroom_files *files, int dir, bool v2)
{
	*files = (struct headroom_files){
		.dir = or_errno(fcntl(dir, F_DUPFD_CLOEXEC, 0)),
		.limit = file_open(dir, memory_limit_file(v2), O_RDONLY),
		.charged = file_open(dir, v2 ? "memory.current" : "memory.usage_in_bytes", O_RDONLY),
		.stat = file_open(dir, "memory.stat", O_RDONLY),
		.swap = v2 ? file_open(dir, "memory.swap.current", O_RDONLY) : -1,
		.kernel = v2 ? -1 : file_open(dir, "memory.kmem.usage_in_bytes", O_RDONLY),
	};
	return MIN(MIN(files->dir, files->limit), MIN(MIN(files->charged, files->stat), 0));
}

static void close_files(struct headroom_files *files)
{
	close_fd(&files->dir);
	close_fd(&files->limit);
	close_fd(&files->charged);
	close_fd(&files->stat);
	close_fd(&files->swap);
	close_fd(&files->kernel);
}

struct parent_search {
	struct headroom *headroom;
	uint64_t lowest_bytes;
};

static int consider_parent(int dir, const char *path, void *context)
{
	struct parent_search *search = context;
	struct headroom *headroom = search->headroom;
	uint64_t limit_bytes;

	if (dir < 0)
		return 0;
	watch_file(headroom, dir, memory_limit_file(headroom->v2));
	limit_bytes = memory_dir_limit(dir, headroom->v2);
	if (limit_bytes > 0 && limit_bytes < search->lowest_bytes) {
		search->lowest_bytes = limit_bytes;
		close_files(&headroom->parent);
		open_files(&headroom->parent, dir, headroom->v2);
	}
	return 0;
}

static void find_parent(struct headroom *headroom)
{
	close_files(&headroom->parent);
	cgroup_walk_up(headroom->cgroup, CGROUP_MEMORY, consider_parent,
	               &(struct parent_search){ headroom, UINT64_MAX });
}

int headroom_open(struct headroom *headroom, const struct cgroup *cgroup)
{
	int dir = cgroup->dirs[CGROUP_MEMORY];
	bool v2 = cgroup->v2[CGROUP_MEMORY];
	long cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);

	*headroom = (struct headroom){
		.cgroup = cgroup,
		.v2 = v2,
		.stat_lag_bytes = (uint64_t)(cpus * STAT_BATCH_PAGES * getpagesize()),
		.parent = FILES_NONE,
		.pressure = v2 ? file_open(dir, "memory.pressure", O_RDONLY) : -1,
		/* Nothing else tells of a new limit. Where the user has no instance left, the periodic check
		   does. */
		.changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
		.notifier = -1,
	};
	watch_file(headroom, dir, memory_limit_file(v2));
	if (v2)
		watch_file(headroom, dir, "memory.high");
	find_parent(headroom);
	return open_files(&headroom->own, dir, v2);
}

void headroom_close(struct headroom *headroom)
{
	close_files(&headroom->own);
	close_files(&headroom->parent);
	close_fd(&headroom->pressure);
	close_fd(&headroom->changes);
	close_fd(&headroom->notifier);
}

static uint64_t sum_of(const char *lines, const char *keys)
{
	uint64_t sum = 0, value;
	char key[32];

	while (next_word(&keys, " ", key, sizeof(key)))
		if (keyed_u64(lines, key, &value) == 0)
			sum += value;
	return sum;
}

/* A count of bytes as a limit is written: 0 if it is missing. */
static uint64_t reread_bytes(int fd)
{
	char text[32];

	return fd >= 0 && file_reread(fd, text, sizeof(text)) > 0 ? memory_limit_parse(text) : 0;
}

/* By the LRU lists, where shared memory is anonymous, a locked file is not cache, and MADV_FREE pages are. */
struct stat_figures {
	uint64_t held, reclaimable, lazy_free, swap;
};

static struct stat_figures figures_of_v1(const char *stat)
{
	uint64_t listed = sum_of(stat, "total_inactive_file total_active_file");
	uint64_t cache = excess(sum_of(stat, "total_cache"), sum_of(stat, "total_shmem"));

	return (struct stat_figures){
		.held = sum_of(stat, "total_inactive_anon total_active_anon total_unevictable"),
		/* Cache is on no list while reclaim works on it. */
		.reclaimable = MAX(listed, excess(cache, sum_of(stat, "total_unevictable total_swapcached"))),
		.lazy_free = MIN(excess(listed, cache), sum_of(stat, "total_rss")),
		.swap = sum_of(stat, "total_swap"),
	};
}

static struct stat_figures figures_of_v2(const char *stat, uint64_t swap)
{
	uint64_t listed = sum_of(stat, "inactive_file active_file");
	uint64_t cache = excess(sum_of(stat, "file"), sum_of(stat, "shmem"));
	/* The kernel lists the dentries of a tmpfs here too, although it cannot reclaim them. */
	uint64_t slab = sum_of(stat, "slab_reclaimable");
	/* There is no total before Linux 5.18. */
	uint64_t kernel = MAX(excess(sum_of(stat, "kernel"), slab),
	                      sum_of(stat, "kernel_stack pagetables percpu slab_unreclaimable"));

	return (struct stat_figures){
		.held = sum_of(stat, "inactive_anon active_anon unevictable sock") + kernel,
		.reclaimable = MAX(listed, excess(cache, sum_of(stat, "unevictable swapcached"))) + slab,
		.lazy_free = MIN(excess(listed, cache), sum_of(stat, "anon")),
		.swap = excess(swap, sum_of(stat, "swapcached")),
	};
}

/*
 * It counts down from the charge, which the kernel compares with the limit. The charge is never stale, and
 * has what memory.stat leaves out, such as accounted huge pages.
 */
static int read_level(struct headroom *headroom, const struct headroom_files *files, struct memory_level *ret,
                      struct unclear_memory *ret_unclear)
{
	uint64_t kernel = reread_bytes(files->kernel), charged = reread_bytes(files->charged), unlisted;
	struct stat_figures figures;
	char stat[4 * KIB];
	int r = file_reread(files->stat, stat, sizeof(stat));

	if (r < 0)
		return r;
	/* Again, so that cache which comes or goes during the reading raises no false alarm. */
	charged = MIN(charged, reread_bytes(files->charged));
	kernel = MAX(kernel, reread_bytes(files->kernel));
	figures = headroom->v2 ? figures_of_v2(stat, reread_bytes(files->swap)) : figures_of_v1(stat);
	unlisted = excess(charged, figures.held + figures.reclaimable + kernel);
	/* Without its figure for the kernel's memory, v1 would count dentries. */
	if (!headroom->v2 && files->kernel < 0)
		unlisted = 0;
	headroom->has_unlisted = unlisted > headroom->stat_lag_bytes + MIB;
	*ret = (struct memory_level){
		/* The limit last, so that growth into one that has just been raised does not warn. */
		.limit_bytes = reread_bytes(files->limit),
		.used_bytes = figures.held + unlisted + figures.swap,
		.unsure_bytes = MIN(unlisted, headroom->stat_lag_bytes),
	};
	*ret_unclear = (struct unclear_memory){ kernel, figures.lazy_free };
	/* A limit that reads as none may be that of a cgroup which has just gone. */
	return ret->limit_bytes > 0 ? 0 : MIN(file_reread(files->limit, stat, sizeof(stat)), 0);
}

static uint64_t total_us(const char *pressure, const char *kind)
{
	const char *total = skip_prefix(strstr(keyed_find(pressure, kind) ?: "", "total=") ?: "", "total=");

	return total ? next_number(&total, 10) : 0;
}

static bool limits_may_have_changed(const struct headroom *headroom)
{
	struct inotify_event changes[8];
	bool changed = headroom->changes < 0;

	while (read(headroom->changes, changes, sizeof(changes)) > 0)
		changed = true;
	return changed;
}

int headroom_read(struct headroom *headroom, struct warning_observation *seen,
                  struct unclear_memory *ret_unclear)
{
	char pressure[256];
	eventfd_t count;

	seen->has_notifier = headroom->notifier >= 0;
	seen->notified = seen->has_notifier && eventfd_read(headroom->notifier, &count) == 0;
	if (limits_may_have_changed(headroom))
		find_parent(headroom);
	seen->has_pressure =
		headroom->pressure >= 0 && file_reread(headroom->pressure, pressure, sizeof(pressure)) > 0;
	if (seen->has_pressure) {
		seen->wait_us = total_us(pressure, "some");
		seen->stall_us = total_us(pressure, "full");
	}
	/* The parent first, so that the container's own growth is not taken for its neighbours'. */
	if (headroom->parent.dir >= 0)
		read_level(headroom, &headroom->parent, &seen->parent, ret_unclear);
	return read_level(headroom, &headroom->own, &seen->own, ret_unclear);
}

static int subscribe(const struct headroom *headroom, int dir, const char *file, const char *argument)
{
	cleanup_close int fd = file_open(dir, file, O_RDONLY);
	char line[64];

	FORMAT(line, "%d %d %s", headroom->notifier, fd, argument);
	return fd < 0 ? fd : file_write(dir, "cgroup.event_control", line);
}

static int subscribe_to_limit(const struct headroom *headroom, int dir, uint64_t threshold_bytes,
                              uint64_t limit_bytes)
{
	int r;

	if (threshold_bytes == 0)
		return 0;
	/* Once page cache keeps usage above every threshold, only reclaim shows that the workload grows. */
	r = subscribe(headroom, dir, "memory.pressure_level", dir == headroom->own.dir ? "low" : "low,local");
	for (uint64_t i = 0; r == 0 && i < THRESHOLDS; i++) {
		char bytes[24];

		FORMAT(bytes, "%" PRIu64, threshold_bytes + (limit_bytes - threshold_bytes) / THRESHOLDS * i);
		r = subscribe(headroom, dir, "memory.usage_in_bytes", bytes);
	}
	return r;
}

void headroom_notify(struct headroom *headroom, const struct warning_settings *settings,
                     const struct warning_observation *seen)
{
	uint64_t own = seen->own.limit_bytes, parent = seen->parent.limit_bytes;

	close_fd(&headroom->notifier);
	if (headroom->v2)
		return;
	headroom->notifier = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (subscribe_to_limit(headroom, headroom->own.dir, warning_threshold(settings, own, own), own) < 0 ||
	    subscribe_to_limit(headroom, headroom->parent.dir, warning_threshold(settings, parent, own),
	                       parent) < 0)
		close_fd(&headroom->notifier);
}

static int add_kernel_memory(pid_t pid, void *context)
{
	cleanup_close int dir = proc_open(pid);
	struct task_status status;
	uint64_t *bytes = context;

	if (task_status_read(dir, ".", &status) == 0)
		*bytes += status.page_tables_kib * KIB + status.threads * THREAD_BYTES + PROCESS_BYTES;
	return 0;
}

/* LazyFree has only the pages that have not been written to since. */
static int subtract_free_pages(pid_t pid, void *context)
{
	cleanup_close int dir = proc_open(pid);
	uint64_t *bytes = context;
	char rollup[2 * KIB];

	/* Any of them may be those of a process that cannot be read. */
	if (file_read(dir, "smaps_rollup", rollup, sizeof(rollup)) < 0)
		*bytes = 0;
	*bytes = excess(*bytes, sum_of(rollup, "LazyFree") * KIB);
	return *bytes == 0;
}

struct unclear_memory headroom_survey(const struct cgroup *cgroup, struct unclear_memory unclear)
{
	struct unclear_memory used = { .lazy_free_bytes = unclear.lazy_free_bytes };

	if (unclear.kernel_bytes > 0)
		cgroup_each_pid(cgroup, add_kernel_memory, &used.kernel_bytes);
	if (unclear.lazy_free_bytes > 0 &&
	    cgroup_each_pid(cgroup, subtract_free_pages, &used.lazy_free_bytes) < 0)
		used.lazy_free_bytes = 0;
	used.kernel_bytes = MIN(used.kernel_bytes, unclear.kernel_bytes);
	return used;
}

uint64_t headroom_used_by(const struct headroom *headroom, pid_t pid)
{
	cleanup_close int dir = proc_open(pid);
	struct task_status status = {};

	task_status_read(dir, ".", &status);
	/* Only some hosts charge huge pages to the cgroup. */
	return (status.held_kib + (headroom->has_unlisted ? status.hugetlb_kib : 0)) * KIB;
}

/* Before Linux 6.16, whoever lowers memory.high reclaims the difference, and a watcher must not block. */
#define STEP_BYTES (16 * MIB)

/* Both, since the supervisor can die on either side of a write. */
struct throttle_notes {
	struct throttle_setting before, after;
};

static int write_high(int dir, uint64_t bytes)
{
	cleanup_close int fd = file_open(dir, "memory.high", O_WRONLY | O_NONBLOCK);
	char value[24] = "max";

	if (bytes > 0)
		FORMAT(value, "%" PRIu64, bytes);
	return fd < 0 ? fd : write_all(fd, value, strlen(value));
}

struct guard_orders {
	const struct throttle *throttle;
	int lifeline;
};

static void guard(void *context)
{
	const struct guard_orders *orders = context;
	const struct throttle_notes *notes = orders->throttle->notes;
	int dir = orders->throttle->dir;
	uint64_t high;
	sigset_t all;
	char byte;

	/* A signal for the supervisor's whole cgroup must not kill the guard too. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "quietus-guard");
	if (chdir("/") == 0)
		confine(CONFINE_WATCHING);
	if (read(orders->lifeline, &byte, 1) != 0 || file_read_u64(dir, "memory.high", &high) < 0)
		return;
	if (high == notes->after.bytes)
		write_high(dir, notes->after.replaced_bytes);
	else if (high == notes->before.bytes)
		write_high(dir, notes->before.replaced_bytes);
}

int throttle_guard(struct throttle *throttle)
{
	int ends[2], r;

	if (throttle->dir < 0 || helper_is_running(&throttle->guard))
		return 0;
	close_fd(&throttle->lifeline);
	throttle->notes = throttle->notes ?: pages_new_shared(sizeof(*throttle->notes));
	r = throttle->notes ? or_errno(pipe2(ends, O_CLOEXEC)) : -ENOMEM;
	if (r < 0)
		return r;
	r = helper_start(&throttle->guard, 0, guard, &(struct guard_orders){ throttle, ends[0] },
	                 (int[]){ throttle->dir, ends[0] }, 2);
	throttle->guard.deadline_ms = NEVER;
	close(ends[0]);
	throttle->lifeline = ends[1];
	return r ?: 1;
}

static uint64_t next_step(int dir, uint64_t high, uint64_t bytes)
{
	uint64_t current = 0, page = (uint64_t)getpagesize();

	bytes = bytes / page * page; /* as it will read back */
	if (high <= bytes)
		return bytes;
	file_read_u64(dir, "memory.current", &current);
	return MAX(bytes, MIN(high, current - MIN(current, STEP_BYTES)) / page * page);
}

void throttle_set(struct throttle *throttle, struct throttle_setting *setting, uint64_t bytes,
                  uint64_t limit_bytes)
{
	struct throttle_setting next = {};
	uint64_t high, theirs;

	if (throttle->dir < 0 || file_read_u64(throttle->dir, "memory.high", &high) < 0)
		return;
	helper_collect(&throttle->guard);
	if (high != setting->bytes)
		*setting = (struct throttle_setting){};
	theirs = setting->bytes ? setting->replaced_bytes : high == UINT64_MAX ? 0 : high;
	if (bytes > 0 && helper_is_running(&throttle->guard) && high > 0 &&
	    (theirs == 0 || theirs >= limit_bytes))
		next = (struct throttle_setting){ next_step(throttle->dir, high, bytes), theirs };
	if (throttle->notes)
		*throttle->notes = (struct throttle_notes){ *setting, next };
	if (next.bytes != setting->bytes && write_high(throttle->dir, next.bytes ?: theirs) == 0)
		*setting = next;
}

void throttle_close(struct throttle *throttle)
{
	close_fd(&throttle->lifeline);
	close_fd(&throttle->guard.fd);
	pages_free(throttle->notes, sizeof(*throttle->notes));
	*throttle = THROTTLE_NONE;
}
