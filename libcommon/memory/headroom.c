/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/headroom.h"

#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include "base/parse.h"
#include "base/text.h"
#include "memory/usage.h"

/* v1's thresholds count page cache, so some of that has the first one fire too early. Others follow it. */
#define THRESHOLDS 4

static void watch_file(const struct headroom *headroom, const char *name)
{
	char dir[FD_PATH_SIZE], path[64];

	FORMAT(path, "%s/%s", fd_path(headroom->dir, dir), name);
	inotify_add_watch(headroom->changes, path, IN_MODIFY);
}

int headroom_open(struct headroom *headroom, const struct cgroup *cgroup)
{
	int dir = cgroup->dirs[CGROUP_MEMORY];
	bool v2 = cgroup->v2[CGROUP_MEMORY];

	*headroom = (struct headroom){
		.dir = dir,
		.v2 = v2,
		.limit = file_open(dir, memory_limit_file(v2), O_RDONLY),
		.stat = file_open(dir, "memory.stat", O_RDONLY),
		/* Nothing else tells of a new limit. Where the user has no instance left, the periodic check
		   does. */
		.changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
		.notifier = -1,
	};
	watch_file(headroom, memory_limit_file(v2));
	if (v2)
		watch_file(headroom, "memory.high");
	return MIN(MIN(headroom->limit, headroom->stat), 0);
}

void headroom_close(struct headroom *headroom)
{
	close_fd(&headroom->limit);
	close_fd(&headroom->stat);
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

/* By the LRU lists, where shared memory is anonymous, a locked file is not cache, and MADV_FREE pages are. */
static uint64_t used_bytes(const struct headroom *headroom, const char *stat)
{
	uint64_t kernel, reclaimable, swap = 0;

	/* v1 does not tell the kernel's caches from the rest of its memory. */
	if (!headroom->v2)
		return sum_of(stat, "total_inactive_anon total_active_anon total_unevictable total_swap");
	kernel = sum_of(stat, "kernel");
	reclaimable = sum_of(stat, "slab_reclaimable");
	/* There is no total before Linux 5.18. */
	kernel = kernel ? kernel - MIN(kernel, reclaimable)
	                : sum_of(stat, "kernel_stack pagetables percpu slab_unreclaimable");
	file_read_u64(headroom->dir, "memory.swap.current", &swap);
	swap -= MIN(swap, sum_of(stat, "swapcached"));
	return sum_of(stat, "inactive_anon active_anon unevictable sock") + kernel + swap;
}

int headroom_read(const struct headroom *headroom, uint64_t *ret_limit_bytes, uint64_t *ret_used_bytes)
{
	char stat[4 * KIB], limit[32];
	int r = file_reread(headroom->stat, stat, sizeof(stat));

	/* The limit last, so that growth into one that has just been raised is no alarm. */
	if (r >= 0)
		r = file_reread(headroom->limit, limit, sizeof(limit));
	if (r < 0)
		return r;
	*ret_limit_bytes = memory_limit_parse(limit);
	*ret_used_bytes = used_bytes(headroom, stat);
	return 0;
}

bool headroom_take_events(const struct headroom *headroom)
{
	struct inotify_event changes[8];
	eventfd_t count;

	while (read(headroom->changes, changes, sizeof(changes)) == sizeof(changes))
		;
	return headroom->notifier >= 0 && eventfd_read(headroom->notifier, &count) == 0;
}

static int subscribe(const struct headroom *headroom, const char *file, const char *argument)
{
	cleanup_close int fd = file_open(headroom->dir, file, O_RDONLY);
	char line[64];

	FORMAT(line, "%d %d %s", headroom->notifier, fd, argument);
	return fd < 0 ? fd : file_write(headroom->dir, "cgroup.event_control", line);
}

void headroom_notify_from(struct headroom *headroom, uint64_t threshold_bytes, uint64_t limit_bytes)
{
	int r;

	close_fd(&headroom->notifier);
	if (headroom->v2 || threshold_bytes == 0)
		return;
	headroom->notifier = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	/* Once page cache keeps usage above every threshold, only reclaim shows that the workload grows. */
	r = subscribe(headroom, "memory.pressure_level", "low");
	for (uint64_t i = 0; r == 0 && i < THRESHOLDS; i++) {
		char bytes[24];

		FORMAT(bytes, "%" PRIu64, threshold_bytes + (limit_bytes - threshold_bytes) / THRESHOLDS * i);
		r = subscribe(headroom, "memory.usage_in_bytes", bytes);
	}
	if (r < 0)
		close_fd(&headroom->notifier);
}

uint64_t process_unreclaimable_bytes(pid_t pid)
{
	cleanup_close int fd = -1;
	struct lines lines;
	uint64_t kib = 0;
	char path[32];

	FORMAT(path, "/proc/%d/status", pid);
	fd = file_open(AT_FDCWD, path, O_RDONLY);
	lines = (struct lines){ .fd = fd };
	for (const char *line; (line = lines_next(&lines)) && !skip_prefix(line, "Threads:");)
		if (skip_prefix(line, "Rss") || skip_prefix(line, "VmSwap"))
			kib += sum_of(line, "RssAnon RssShmem VmSwap");
	return kib * KIB;
}
