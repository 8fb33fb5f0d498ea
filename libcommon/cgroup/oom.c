/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/oom.h"

#include <sys/eventfd.h>

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/proof.h"
#include "cgroup/usage.h"

/* A charge fails up to a batch of pages, or one huge page, short of the limit. */
#define NEAR_LIMIT_BYTES (4 * MIB)

static int memory_dir(const struct oom_watch *watch)
{
	return watch->cgroup->dirs[CGROUP_MEMORY];
}

static const char *memory_path(const struct oom_watch *watch)
{
	const struct cgroup_id *id = watch->cgroup->id;

	return cgroup_dir_path(id, cgroup_id_role(id, CGROUP_MEMORY));
}

static uint64_t read_counter(int dir, const char *file, const char *key)
{
	uint64_t value = 0;
	char text[256];

	file_read(dir, file, text, sizeof(text));
	keyed_u64(text, key, &value);
	return value;
}

/* How often this very cgroup's limit has been hit. v1 does not count that, so a full cgroup stands for 1. */
static uint64_t limit_hits(int dir, bool v2)
{
	uint64_t limit;

	if (v2)
		return read_counter(dir, "memory.events.local", "oom");
	limit = memory_dir_limit(dir, false);
	return limit > 0 && memory_dir_peak(dir, false) + NEAR_LIMIT_BYTES >= limit;
}

/* The cgroups of one kind whose limits have been hit, and the limit of the first. */
struct suspects {
	bool v2;
	int skipped_dir;
	uint64_t hits, limit_bytes;
};

static int add_suspect(int dir, void *context)
{
	struct suspects *suspects = context;
	uint64_t hits = dir < 0 || dir == suspects->skipped_dir ? 0 : limit_hits(dir, suspects->v2);

	if (hits > 0 && suspects->limit_bytes == 0)
		suspects->limit_bytes = memory_dir_limit(dir, suspects->v2);
	suspects->hits += hits;
	return 0;
}

static int add_ancestor(int dir, const char *path, void *context)
{
	return add_suspect(dir, context);
}

static struct suspects suspects_in(const struct oom_watch *watch, enum oom_limit kind)
{
	struct suspects suspects = { .v2 = watch->v2, .skipped_dir = -1 };
	cleanup_close int payload = -1;

	if (kind == OOM_LIMIT_CONTAINER) {
		if (cgroup_has_payload(memory_path(watch)))
			payload = subdir_open(memory_dir(watch), CGROUP_PAYLOAD);
		add_suspect(payload, &suspects);
		add_suspect(memory_dir(watch), &suspects);
	} else if (kind == OOM_LIMIT_PARENT) {
		cgroup_walk_up(watch->cgroup, CGROUP_MEMORY, add_ancestor, &suspects);
	} else if (kind == OOM_LIMIT_NESTED) {
		suspects.skipped_dir = memory_dir(watch);
		cgroup_walk(memory_dir(watch), add_suspect, &suspects);
	}
	return suspects;
}

static int arm_notifier(struct oom_watch *watch)
{
	char registration[32];

	watch->notifier = or_errno(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (watch->notifier < 0)
		return watch->notifier;
	FORMAT(registration, "%d %d", watch->notifier, watch->counters);
	/* Some kernels, and rootless users, lack this. The periodic check still reads the counter. */
	if (file_write(memory_dir(watch), "cgroup.event_control", registration) < 0)
		close_fd(&watch->notifier);
	return 0;
}

int oom_watch_open(struct oom_watch *watch, const struct cgroup *cgroup, pid_t init,
                   const struct oom_facts *facts)
{
	*watch = (struct oom_watch){
		.cgroup = cgroup,
		.init = init,
		.v2 = cgroup->v2[CGROUP_MEMORY],
		.counters = -1,
		.notifier = -1,
		.log = -1,
		.kills_read = facts->kills,
		.events_before = facts->events,
		.events_read = facts->events,
	};
	if (memory_dir(watch) < 0)
		return 0;
	watch->counters =
		file_open(memory_dir(watch), watch->v2 ? "memory.events" : "memory.oom_control", O_RDONLY);
	if (watch->counters < 0)
		return cgroup_error_means_gone(watch->counters) ? 0 : watch->counters;
	watch->log = oom_log_open();
	watch->own_limit_bytes = memory_dir_limit(memory_dir(watch), watch->v2);
	if (!watch->v2)
		return arm_notifier(watch);
	watch->parent_hits_before = suspects_in(watch, OOM_LIMIT_PARENT).hits;
	if (facts->kills > 0)
		watch->own_hits_before = suspects_in(watch, OOM_LIMIT_CONTAINER).hits;
	return 0;
}

void oom_watch_close(struct oom_watch *watch)
{
	close_fd(&watch->counters);
	close_fd(&watch->notifier);
	close_fd(&watch->log);
}

struct nested_kills {
	int top;
	uint64_t count;
};

static int add_nested_kills(int dir, void *context)
{
	struct nested_kills *kills = context;

	if (dir != kills->top)
		kills->count += read_counter(dir, "memory.oom_control", "oom_kill");
	return 0;
}

/* The kernel's count of kills in the subtree, with the events and the hang as they stand. */
static int read_counters(struct oom_watch *watch, struct oom_facts *facts, uint64_t *ret_kills)
{
	struct nested_kills nested = { memory_dir(watch), 0 };
	uint64_t raised = 0;
	char text[256];
	int r;

	if (watch->notifier >= 0)
		eventfd_read(watch->notifier, &raised);
	r = file_reread(watch->counters, text, sizeof(text));
	if (cgroup_error_means_gone(r) && raised > 0 && !watch->signal_set_aside) {
		watch->signal_set_aside = true;
		raised--;
	}
	facts->events += raised;
	if (r < 0)
		return r;
	keyed_u64(text, "oom_kill", ret_kills);
	if (watch->v2) {
		keyed_u64(text, "oom", &facts->events);
		return 0;
	}
	watch->hanging = strstr(text, "oom_kill_disable 1") && strstr(text, "under_oom 1");
	/* v1 counts a kill only in the victim's own cgroup. */
	cgroup_walk(memory_dir(watch), add_nested_kills, &nested);
	*ret_kills += nested.count;
	return 0;
}

/* Whose limit it was, by the counters alone. */
static enum oom_limit infer_limit(struct oom_watch *watch, const struct oom_facts *facts)
{
	uint64_t own = suspects_in(watch, OOM_LIMIT_CONTAINER).hits,
		 parents = suspects_in(watch, OOM_LIMIT_PARENT).hits;
	bool raised = facts->events > watch->events_before;
	bool own_rose = own > watch->own_hits_before, parents_rose = parents > watch->parent_hits_before;

	watch->events_before = facts->events;
	if (watch->v2) {
		watch->own_hits_before = own;
		watch->parent_hits_before = parents;
		/* `oom` is counted where the limit is, and in every cgroup above that. */
		return own_rose       ? OOM_LIMIT_CONTAINER
		       : raised       ? OOM_LIMIT_NESTED
		       : parents_rose ? OOM_LIMIT_PARENT
		                      : OOM_LIMIT_HOST;
	}
	/* The notifier is raised where the limit is, and in every cgroup below that. */
	if (raised || (watch->notifier < 0 && (own || parents)))
		return own ? OOM_LIMIT_CONTAINER : OOM_LIMIT_PARENT;
	return suspects_in(watch, OOM_LIMIT_NESTED).hits ? OOM_LIMIT_NESTED : OOM_LIMIT_HOST;
}

static void blame(const struct oom_watch *watch, struct oom_facts *facts, enum oom_limit limit)
{
	facts->limit = limit;
	facts->limit_bytes = suspects_in(watch, limit).limit_bytes;
	if (limit == OOM_LIMIT_CONTAINER && facts->limit_bytes == 0)
		facts->limit_bytes = watch->own_limit_bytes;
	facts->peak_bytes = MAX(facts->peak_bytes, memory_dir_peak(memory_dir(watch), watch->v2));
}

void oom_watch_acquit(struct oom_watch *watch, const struct oom_facts *facts)
{
	watch->events_before = facts->events;
}

void oom_watch_blame_hang(struct oom_watch *watch, struct oom_facts *facts)
{
	blame(watch, facts,
	      suspects_in(watch, OOM_LIMIT_CONTAINER).hits ? OOM_LIMIT_CONTAINER : OOM_LIMIT_PARENT);
}

/*
 * systemd, or a quick runtime, removed the cgroup before its last reading. The log then decides. A kill that
 * it does not place is this container's only if the container was known to be at its limit.
 */
static uint64_t kills_after_removal(struct oom_watch *watch, const struct oom_facts *facts)
{
	const struct oom_log *log = &watch->last_log;
	bool at_limit = facts->events > (watch->at_own_limit ? watch->events_before : watch->events_read);
	uint64_t kills = log->kills ?: log->unplaced > 0 && at_limit;

	watch->undecided = kills == 0 && log->unplaced > 0 && watch->signal_set_aside;
	if (!watch->undecided)
		oom_watch_close(watch);
	return kills;
}

struct oom_news oom_watch_read(struct oom_watch *watch, struct oom_facts *facts)
{
	uint64_t kills = watch->kills_read, events = facts->events;
	struct oom_log *log = &watch->last_log;
	struct oom_news news = {};
	enum oom_limit limit;
	bool removed;

	if (watch->counters < 0)
		return news;
	removed = cgroup_error_means_gone(read_counters(watch, facts, &kills));
	news.at_limit = facts->events > events;
	if (news.at_limit && !removed) {
		watch->events_read = facts->events;
		watch->at_own_limit = watch->v2 || suspects_in(watch, OOM_LIMIT_CONTAINER).hits > 0;
	}
	/* On v1 the sum falls when a nested cgroup is removed. */
	news.kills = kills - MIN(kills, watch->kills_read);
	watch->kills_read = kills;
	if (news.kills == 0 && !removed)
		return news;

	if (!watch->undecided)
		oom_log_init(log, memory_path(watch), watch->init);
	oom_log_read(log, watch->log);
	if (removed && (news.kills = kills_after_removal(watch, facts)) == 0)
		return news;
	limit = removed ? OOM_LIMIT_CONTAINER : infer_limit(watch, facts);
	/* The log is exact where it covers every kill, or blames more than a nested limit. */
	if (log->limit != OOM_LIMIT_NONE && (log->kills >= news.kills || log->limit != OOM_LIMIT_NESTED))
		limit = log->limit;
	news.only_nested = limit == OOM_LIMIT_NESTED;
	facts->kills += news.kills;
	facts->victim_pid = log->victim_pid;
	COPY(facts->victim, log->victim);
	blame(watch, facts, limit);
	return news;
}
