/* SPDX-License-Identifier: Apache-2.0 */
#include "policy/ladder.h"

#include "sys/clock.h"

#define GRACE_POLL_MS 100
#define KILL_POLL_MS 250
#define CHURNING_ROUNDS_MAX 3
#define RELEASE_MEMORY_AFTER_MS 100
/* Reclaim of the page cache moves the figure a little even when nothing is exiting. */
#define PROGRESS_BYTES MIB

void ladder_init(struct ladder *ladder, const struct terms *terms)
{
	*ladder = (struct ladder){ .terms = terms, .next_ms = NEVER };
}

void ladder_stop(struct ladder *ladder, uint64_t now_ms, uint64_t grace_ms)
{
	if (ladder->phase == LADDER_IDLE) {
		ladder->phase = LADDER_GRACE;
		ladder->signal_due = grace_ms > 0;
		ladder->waits_for_dump = true;
		ladder->deadline_ms = NEVER;
	}
	if (ladder->phase == LADDER_GRACE) {
		ladder->deadline_ms = MIN(ladder->deadline_ms, now_ms + grace_ms);
		ladder->next_ms = now_ms;
	}
}

void ladder_kill(struct ladder *ladder, uint64_t now_ms)
{
	if (ladder->phase >= LADDER_KILLING)
		return;
	ladder->phase = LADDER_KILLING;
	ladder->began_ms = ladder->progress_ms = ladder->next_ms = now_ms;
}

bool ladder_asks_about_dumps(const struct ladder *ladder)
{
	return ladder->waits_for_dump && ladder->phase < LADDER_KILLING;
}

static bool made_progress(struct ladder *ladder, const struct sight *sight)
{
	bool fewer = sight->processes < ladder->best.processes;
	bool smaller = sight->memory_bytes + PROGRESS_BYTES <= ladder->best.memory_bytes;

	if (ladder->rounds == 0 || fewer)
		ladder->best.processes = sight->processes;
	if (ladder->rounds == 0 || smaller)
		ladder->best.memory_bytes = sight->memory_bytes;
	return fewer || smaller;
}

/* Processes that are only dying change their sum only as their count falls. */
static bool has_newcomers(const struct sight *before, const struct sight *now)
{
	return now->pid_sum != before->pid_sum && now->processes >= before->processes;
}

static unsigned strike(struct ladder *ladder, uint64_t now_ms, const struct sight *sight)
{
	enum kill_method method = ladder->terms->kill_method;
	unsigned actions = DO_KILL_INIT | DO_SWEEP;

	if (ladder->phase == LADDER_FREEZING) {
		if (!sight->frozen && now_ms < ladder->deadline_ms)
			return actions;
		ladder->phase = LADDER_KILLING;
		return actions | DO_THAW | DO_CLEAR_OBSTACLES | (sight->frozen ? 0 : NOTE_FREEZER_TIMEOUT);
	}
	if (ladder->rounds > 0 && has_newcomers(&ladder->last, sight))
		ladder->churning_rounds++;
	if (ladder->churning_rounds >= CHURNING_ROUNDS_MAX ||
	    (method == KILL_METHOD_FREEZER && ladder->rounds == 0)) {
		ladder->phase = LADDER_FREEZING;
		ladder->deadline_ms = now_ms + FREEZE_LIMIT_MS;
		ladder->churning_rounds = 0;
		return actions | DO_FREEZE;
	}
	/* cgroup.kill can race with a fork, and covers one hierarchy only, so later rounds sweep too. */
	if (method == KILL_METHOD_AUTO)
		actions = ladder->rounds == 0 ? DO_KILL_INIT | DO_KILL_CGROUP : actions | DO_KILL_CGROUP;
	return actions | DO_THAW | DO_CLEAR_OBSTACLES;
}

static unsigned step_killing(struct ladder *ladder, uint64_t now_ms, const struct sight *sight)
{
	const struct terms *terms = ladder->terms;
	uint64_t waited_ms = now_ms - ladder->began_ms, stuck_at_ms;
	unsigned actions = 0;

	if (made_progress(ladder, sight))
		ladder->progress_ms = now_ms;
	if (now_ms >= ladder->next_ms) {
		actions = strike(ladder, now_ms, sight);
		ladder->last = *sight;
		ladder->rounds++;
		ladder->next_ms = now_ms + backoff_ms(waited_ms, ladder->stuck ? terms->check_interval_ms
		                                                               : KILL_POLL_MS);
	}
	if (!ladder->memory_released && waited_ms >= RELEASE_MEMORY_AFTER_MS) {
		ladder->memory_released = true;
		actions |= DO_RELEASE_MEMORY;
	}
	if (ladder->phase == LADDER_FREEZING) {
		ladder->next_ms = MIN(ladder->next_ms, ladder->deadline_ms);
		return actions;
	}
	stuck_at_ms = ladder->progress_ms + terms->stuck_timeout_ms;
	if (!ladder->stuck && now_ms >= stuck_at_ms) {
		ladder->stuck = true;
		actions |= NOTE_STUCK;
	}
	if (!ladder->stuck)
		ladder->next_ms = MIN(ladder->next_ms, stuck_at_ms);
	return actions;
}

/* Returns true while rung 2 must wait. */
static bool step_waiting(struct ladder *ladder, uint64_t now_ms, const struct sight *sight, unsigned *actions)
{
	const struct terms *terms = ladder->terms;
	bool waiting = now_ms < ladder->deadline_ms;

	if (ladder->phase == LADDER_DUMPING) {
		waiting = waiting && sight->dumping_core;
	} else if (waiting && !sight->init_dying) {
		*actions = ladder->signal_due ? DO_SIGNAL : 0;
		ladder->signal_due = false;
	} else if ((waiting = sight->dumping_core)) {
		ladder->phase = LADDER_DUMPING;
		ladder->deadline_ms = now_ms + MAX(terms->stop_grace_ms, terms->stuck_timeout_ms);
		*actions = NOTE_CORE_DUMP;
	}
	ladder->next_ms = MIN(ladder->deadline_ms, now_ms + GRACE_POLL_MS);
	return waiting;
}

unsigned ladder_step(struct ladder *ladder, uint64_t now_ms, const struct sight *sight)
{
	unsigned actions = 0;

	if (ladder->phase == LADDER_GONE)
		return 0;
	if (!sight->alive) {
		actions = NOTE_GONE | (ladder->phase == LADDER_FREEZING ? DO_THAW : 0);
		ladder->phase = LADDER_GONE;
		ladder->next_ms = NEVER;
		return actions;
	}
	if (ladder->phase == LADDER_IDLE && !sight->init_dying)
		return 0;
	if ((ladder->phase == LADDER_GRACE || ladder->phase == LADDER_DUMPING) &&
	    step_waiting(ladder, now_ms, sight, &actions))
		return actions;
	ladder_kill(ladder, now_ms);
	return step_killing(ladder, now_ms, sight);
}
