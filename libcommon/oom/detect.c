/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/detect.h"

#include <sys/eventfd.h>

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/ownership.h"
#include "oom/usage.h"
#include "sys/clock.h"

/* A charge fails up to a batch of pages, or one huge page, short of the limit. */
#define NEAR_LIMIT_BYTES (4 * MIB)
/* The kernel reports the limit, prints a long report, and only then kills, which may raise no event. */
#define KILL_AFTER_LIMIT_MS (2 * SECOND_MS)
/* A limit that was hit this long ago without a kill, as a parent's can be, explains no later kill. */
#define QUIET_MS (30 * SECOND_MS)
/* The kernel signals a cgroup's removal after an RCU grace period. */
#define REMOVAL_SIGNAL_MS SECOND_MS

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

/* A count for this very cgroup. Before Linux 5.2 there is no local file, since no count is hierarchical. */
static uint64_t read_local_event(int dir, const char *key)
{
	return read_counter(dir,
	                    faccessat(dir, "memory.events.local", F_OK, 0) == 0 ? "memory.events.local"
	                                                                        : "memory.events",
	                    key);
}

/* How often this very cgroup's limit has been hit. v1 does not count that, so a full cgroup stands for 1. */
static uint64_t count_hits(int dir, bool v2)
{
	uint64_t limit;

	if (v2)
		return read_local_event(dir, "oom");
	limit = memory_dir_limit(dir, false);
	return limit > 0 && memory_dir_peak(dir, false) + NEAR_LIMIT_BYTES >= limit;
}

/* The cgroups of one kind whose limits have been hit, and the limit of the first. */
struct limit_hits {
	bool v2;
	int skipped_dir;
	uint64_t hits, limit_bytes;
};

static int add_hits(int dir, void *context)
{
	struct limit_hits *found = context;
	uint64_t hits = dir < 0 || dir == found->skipped_dir ? 0 : count_hits(dir, found->v2);

	if (hits > 0 && found->limit_bytes == 0)
		found->limit_bytes = memory_dir_limit(dir, found->v2);
	found->hits += hits;
	return 0;
}

static int add_ancestor(int dir, const char *path, void *context)
{
	/* A cgroup that is gone counts as hit, since it cannot be ruled out. */
	((struct limit_hits *)context)->hits += dir < 0;
	return add_hits(dir, context);
}

static struct limit_hits hits_at(const struct oom_watch *watch, enum oom_limit kind)
{
	struct limit_hits found = { .v2 = watch->v2, .skipped_dir = -1 };
	cleanup_close int payload = -1;

	if (kind == OOM_LIMIT_CONTAINER) {
		if (cgroup_has_payload(memory_path(watch)))
			payload = subdir_open(memory_dir(watch), CGROUP_PAYLOAD);
		add_hits(payload, &found);
		add_hits(memory_dir(watch), &found);
	} else if (kind == OOM_LIMIT_PARENT) {
		cgroup_walk_up(watch->cgroup, CGROUP_MEMORY, add_ancestor, &found);
	} else if (kind == OOM_LIMIT_NESTED) {
		found.skipped_dir = memory_dir(watch);
		cgroup_walk(memory_dir(watch), add_hits, &found);
	}
	return found;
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

static void take_baseline(struct oom_watch *watch, const struct oom_facts *facts)
{
	watch->baseline.events = facts->events;
	for (enum oom_limit kind = OOM_LIMIT_CONTAINER; watch->v2 && kind < OOM_LIMIT_HOST; kind++)
		watch->baseline.hits[kind] = hits_at(watch, kind).hits;
}

int oom_watch_open(struct oom_watch *watch, const struct cgroup *cgroup, pid_t init,
                   const struct oom_facts *facts)
{
	*watch = (struct oom_watch){
		.cgroup = cgroup,
		.v2 = cgroup->v2[CGROUP_MEMORY],
		.counters = -1,
		.notifier = -1,
		.log.fd = -1,
		.kills_read = facts->kills,
	};
	if (memory_dir(watch) < 0)
		return 0;
	watch->counters =
		file_open(memory_dir(watch), watch->v2 ? "memory.events" : "memory.oom_control", O_RDONLY);
	if (watch->counters < 0)
		return cgroup_error_means_gone(watch->counters) ? 0 : watch->counters;
	oom_log_open(&watch->log, memory_path(watch), init);
	watch->own_limit_bytes = memory_dir_limit(memory_dir(watch), watch->v2);
	take_baseline(watch, facts);
	/* A kill that came before this watcher is still to be reported, and blamed on its limit. */
	if (facts->kills == 0)
		watch->baseline.hits[OOM_LIMIT_CONTAINER] = watch->baseline.hits[OOM_LIMIT_NESTED] = 0;
	return watch->v2 ? 0 : arm_notifier(watch);
}

void oom_watch_close(struct oom_watch *watch)
{
	close_fd(&watch->counters);
	close_fd(&watch->notifier);
	close_fd(&watch->log.fd);
}

void oom_watch_set_group_kill(struct oom_watch *watch)
{
	if (!watch->v2 || !oom_log_is_readable(&watch->log))
		return;
	watch->log.sets_group = file_write(memory_dir(watch), "memory.oom.group", "1") == 0;
	/* The kernel looks no higher than the cgroup whose limit was hit. */
	if (watch->log.sets_group && cgroup_has_payload(memory_path(watch)))
		file_write(memory_dir(watch), CGROUP_PAYLOAD "/memory.oom.group", "1");
}

struct nested_kills {
	const struct oom_watch *watch;
	uint64_t count;
};

static int add_nested_kills(int dir, void *context)
{
	struct nested_kills *kills = context;

	if (dir != memory_dir(kills->watch))
		kills->count += kills->watch->v2 ? read_local_event(dir, "oom_kill")
		                                 : read_counter(dir, "memory.oom_control", "oom_kill");
	return 0;
}

/* Returns how many kills the kernel has counted in the subtree since the last time, or an error. */
static int64_t read_counters(struct oom_watch *watch, struct oom_facts *facts, uint64_t now_ms)
{
	struct nested_kills nested = { watch };
	uint64_t raised = 0, kills = 0, before = watch->kills_read;
	char text[256];
	int r;

	if (watch->notifier >= 0)
		eventfd_read(watch->notifier, &raised);
	r = file_reread(watch->counters, text, sizeof(text));
	if (cgroup_error_means_gone(r) && raised > 0 && watch->removal_signal_ms == 0) {
		watch->removal_signal_ms = now_ms;
		raised--;
	}
	/* Also where an allocation failed and nothing was killed. On v1, a parent's limit counts too. */
	facts->events += raised;
	if (r < 0)
		return r;
	keyed_u64(text, "oom_kill", &kills);
	if (watch->v2)
		keyed_u64(text, "oom", &facts->events);
	watch->hanging = strstr(text, "oom_kill_disable 1") && strstr(text, "under_oom 1");

	/* v1 counts a kill only in the victim's cgroup. So does v2 before 5.2, or with memory_localevents. */
	cgroup_walk(memory_dir(watch), add_nested_kills, &nested);
	if (nested.count > 0)
		nested.count += watch->v2 ? read_local_event(memory_dir(watch), "oom_kill") : kills;
	watch->kills_read = MAX(kills, nested.count);
	/* The sum falls when a nested cgroup is removed. */
	return (int64_t)(watch->kills_read - MIN(watch->kills_read, before));
}

/* Whose limit it was, by the counters alone. */
static enum oom_limit infer_limit(const struct oom_watch *watch, const struct oom_facts *facts)
{
	bool raised = facts->events > watch->baseline.events, rose[OOM_LIMIT_HOST] = {};

	for (enum oom_limit kind = OOM_LIMIT_CONTAINER; kind < OOM_LIMIT_HOST; kind++)
		rose[kind] = hits_at(watch, kind).hits > watch->baseline.hits[kind];
	/* `oom` is counted where the limit is, and usually in every cgroup above that. */
	if (watch->v2)
		return rose[OOM_LIMIT_CONTAINER]          ? OOM_LIMIT_CONTAINER
		       : raised || rose[OOM_LIMIT_NESTED] ? OOM_LIMIT_NESTED
		       : rose[OOM_LIMIT_PARENT]           ? OOM_LIMIT_PARENT
		                                          : OOM_LIMIT_HOST;
	/* The notifier is raised where the limit is, and in every cgroup below that. */
	if (raised || (watch->notifier < 0 && (rose[OOM_LIMIT_CONTAINER] || rose[OOM_LIMIT_PARENT])))
		return rose[OOM_LIMIT_CONTAINER] ? OOM_LIMIT_CONTAINER : OOM_LIMIT_PARENT;
	return rose[OOM_LIMIT_NESTED] ? OOM_LIMIT_NESTED : OOM_LIMIT_HOST;
}

static void set_limit(const struct oom_watch *watch, struct oom_facts *facts, enum oom_limit limit)
{
	facts->limit = limit;
	facts->limit_bytes = hits_at(watch, limit).limit_bytes;
	if (limit == OOM_LIMIT_CONTAINER && facts->limit_bytes == 0)
		facts->limit_bytes = watch->own_limit_bytes;
	facts->peak_bytes = MAX(facts->peak_bytes, memory_dir_peak(memory_dir(watch), watch->v2));
}

void oom_watch_note_hang(struct oom_watch *watch, struct oom_facts *facts)
{
	set_limit(watch, facts,
	          hits_at(watch, OOM_LIMIT_CONTAINER).hits ? OOM_LIMIT_CONTAINER : OOM_LIMIT_PARENT);
}

/* v1's totals still include the cgroups that have been removed. */
static bool has_had_nested_cgroups(const struct oom_watch *watch)
{
	uint64_t own = 0, total = 0;
	char text[2 * KIB];

	file_read(memory_dir(watch), "memory.stat", text, sizeof(text));
	keyed_u64(text, "pgfault", &own);
	keyed_u64(text, "total_pgfault", &total);
	return total > own;
}

/*
 * A kill is counted nowhere once its cgroup has been removed, and a rate-limited log does not say where it
 * was. It is this container's only if the container has just hit a limit that no neighbour shares.
 */
static bool unplaced_kill_is_ours(const struct oom_watch *watch, const struct oom_facts *facts, bool removed)
{
	if (watch->log.unplaced == 0 || facts->events == watch->baseline.events || watch->hanging)
		return false;
	if (!removed && (watch->v2 || watch->burst.reported > 0 || !has_had_nested_cgroups(watch)))
		return false;
	return watch->v2 || hits_at(watch, OOM_LIMIT_PARENT).hits == 0;
}

static void note_kills(struct oom_watch *watch, struct oom_facts *facts, struct oom_events *fresh,
                       bool counted)
{
	const struct oom_log *log = &watch->log;
	enum oom_limit limit = counted ? infer_limit(watch, facts) : OOM_LIMIT_CONTAINER;

	/* The log is exact where it covers every kill, or blames more than a nested limit. */
	if (log->limit != OOM_LIMIT_NONE &&
	    (log->kills + log->kill_follows >= fresh->kills || log->limit != OOM_LIMIT_NESTED))
		limit = log->limit;
	fresh->only_nested = limit == OOM_LIMIT_NESTED;
	watch->has_own_kill |= !fresh->only_nested;
	facts->kills += fresh->kills;
	facts->victim_pid = log->victim_pid;
	COPY(facts->victim, log->victim);
	set_limit(watch, facts, limit);
	/* Even if the cgroup was removed unread, a kill at its limit shows that it was reached. */
	if (limit == OOM_LIMIT_CONTAINER) {
		facts->events = MAX(facts->events, 1);
		facts->peak_bytes = facts->peak_bytes ?: facts->limit_bytes;
	}
	watch->burst.reported += fresh->kills;
	take_baseline(watch, facts);
}

struct oom_events oom_watch_read(struct oom_watch *watch, struct oom_facts *facts, uint64_t now_ms)
{
	struct oom_burst *burst = &watch->burst;
	struct oom_events fresh = { .next_ms = NEVER };
	uint64_t events = facts->events;
	int64_t counted;
	bool removed;

	if (watch->counters < 0)
		return fresh;
	if (burst->last_ms > 0 && now_ms - burst->last_ms >= QUIET_MS && !watch->hanging) {
		*burst = (struct oom_burst){};
		watch->baseline.events = facts->events;
	}
	oom_log_forget_report(&watch->log);
	/* The log first, so that the counters show whatever led to its lines; and again for their victims. */
	oom_log_read(&watch->log);
	counted = read_counters(watch, facts, now_ms);
	removed = cgroup_error_means_gone((int)MIN(counted, 0));
	if (counted > 0 || removed)
		oom_log_read(&watch->log);

	fresh.at_limit = facts->events > events;
	fresh.at_own_limit =
		fresh.at_limit && counted == 0 && infer_limit(watch, facts) == OOM_LIMIT_CONTAINER;
	/* In a cgroup namespace only the end of a logged path can be compared, which alone proves nothing. */
	if (fresh.at_limit || counted > 0 || removed || (watch->log.kills > 0 && watch->log.path_is_whole))
		burst->last_ms = now_ms;
	burst->counted += (uint64_t)MAX(counted, 0);
	burst->logged += burst->last_ms > 0 ? watch->log.kills : 0;
	fresh.kills = MAX(MAX(burst->counted, burst->logged), burst->reported) - burst->reported;
	if (fresh.kills == 0 && watch->log.kills == 0)
		fresh.kills = unplaced_kill_is_ours(watch, facts, removed);
	/* The counter includes the rest of the group, which died of oom_policy. */
	if (watch->log.group_killed)
		fresh.kills = fresh.kills > 0 && !watch->has_own_kill;
	if (fresh.kills > 0)
		note_kills(watch, facts, &fresh, counted > 0);

	/* The one signal found with the removal may be the limit's. Only a second one, or none, tells. */
	fresh.undecided = removed && fresh.kills == 0 && watch->log.unplaced > 0 &&
	                  watch->removal_signal_ms > 0 &&
	                  now_ms < watch->removal_signal_ms + REMOVAL_SIGNAL_MS;
	if (fresh.undecided)
		fresh.next_ms = watch->removal_signal_ms + REMOVAL_SIGNAL_MS;
	else if (removed)
		oom_watch_close(watch);
	else if (facts->events > watch->baseline.events && now_ms - burst->last_ms < KILL_AFTER_LIMIT_MS)
		fresh.next_ms = now_ms + backoff_ms(now_ms - burst->last_ms, 100);
	oom_log_forget(&watch->log, fresh.undecided);
	return fresh;
}

void oom_watch_read_earlier(struct oom_watch *watch, struct oom_facts *facts, uint64_t now_ms)
{
	oom_watch_read(watch, facts, now_ms);
	for (enum oom_limit kind = OOM_LIMIT_CONTAINER;
	     facts->limit == OOM_LIMIT_HOST && kind < OOM_LIMIT_HOST; kind++)
		if (hits_at(watch, kind).hits > 0)
			set_limit(watch, facts, kind);
}
