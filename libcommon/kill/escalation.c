/* SPDX-License-Identifier: Apache-2.0 */
#include "kill/escalation.h"

#include <signal.h>

#include "run/record.h"
#include "sys/clock.h"

#define GRACE_POLL_MS 100
#define KILL_POLL_MS 250
#define CHURNING_ROUNDS_MAX 3
#define RELEASE_MEMORY_AFTER_MS 100
/* Reclaim of the page cache moves the figure a little even when nothing is exiting. */
#define PROGRESS_BYTES MIB

void escalation_init(struct escalation *escalation, const struct run_settings *settings)
{
	*escalation = (struct escalation){ .settings = settings, .next_ms = NEVER, .kill_by_ms = NEVER };
}

void escalation_stop(struct escalation *escalation, uint64_t now_ms, uint64_t grace_ms)
{
	if (escalation->phase < ESCALATION_GRACE) {
		escalation->phase = ESCALATION_GRACE;
		escalation->signal_due = grace_ms > 0;
		escalation->waits_for_dump = true;
		escalation->deadline_ms = NEVER;
	}
	if (escalation->phase == ESCALATION_GRACE) {
		escalation->deadline_ms = MIN(escalation->deadline_ms, now_ms + grace_ms);
		escalation->next_ms = now_ms;
	}
}

void escalation_kill(struct escalation *escalation, uint64_t now_ms)
{
	if (escalation->phase >= ESCALATION_KILLING)
		return;
	escalation->phase = ESCALATION_KILLING;
	escalation->began_ms = escalation->progress_ms = escalation->next_ms = now_ms;
}

static uint64_t end_of_wait_ms(const struct escalation *escalation)
{
	return MIN(escalation->deadline_ms, escalation->kill_by_ms);
}

static bool is_in_grace(const struct escalation *escalation, uint64_t now_ms, bool init_dying)
{
	return escalation->phase == ESCALATION_GRACE && now_ms < end_of_wait_ms(escalation) &&
	       (escalation->settings->stops_all || !init_dying);
}

bool escalation_needs_core_dumps(const struct escalation *escalation, uint64_t now_ms, bool init_dying)
{
	return escalation->waits_for_dump && escalation->phase < ESCALATION_KILLING &&
	       now_ms < escalation->kill_by_ms && !is_in_grace(escalation, now_ms, init_dying);
}

static bool made_progress(struct escalation *escalation, const struct observation *observation)
{
	bool fewer = observation->processes < escalation->best.processes;
	bool smaller = observation->memory_bytes + PROGRESS_BYTES <= escalation->best.memory_bytes;

	if (escalation->rounds == 0 || fewer)
		escalation->best.processes = observation->processes;
	if (escalation->rounds == 0 || smaller)
		escalation->best.memory_bytes = observation->memory_bytes;
	return fewer || smaller;
}

/* While processes only exit, the checksum changes only together with a lower count. */
static bool has_newcomers(const struct observation *before, const struct observation *now)
{
	return now->pid_sum != before->pid_sum && now->processes >= before->processes;
}

static unsigned kill_round(struct escalation *escalation, uint64_t now_ms,
                           const struct observation *observation)
{
	enum kill_method method = escalation->settings->kill_method;
	unsigned actions = DO_KILL_INIT | DO_SWEEP;

	if (escalation->phase == ESCALATION_FREEZING) {
		if (!observation->frozen && now_ms < escalation->deadline_ms)
			return actions;
		escalation->phase = ESCALATION_KILLING;
		return actions | DO_THAW | DO_CLEAR_OBSTACLES |
		       (observation->frozen ? 0 : NOTE_FREEZER_TIMEOUT);
	}
	if (escalation->rounds > 0 && has_newcomers(&escalation->last, observation))
		escalation->churning_rounds++;
	if (escalation->churning_rounds >= CHURNING_ROUNDS_MAX ||
	    (method == KILL_METHOD_FREEZER && escalation->rounds == 0)) {
		escalation->phase = ESCALATION_FREEZING;
		escalation->deadline_ms = now_ms + FREEZE_LIMIT_MS;
		escalation->churning_rounds = 0;
		return actions | DO_FREEZE;
	}
	/* cgroup.kill can race with a fork, and covers one hierarchy only, so later rounds sweep too. */
	if (method == KILL_METHOD_AUTO)
		actions = escalation->rounds == 0 ? DO_KILL_INIT | DO_KILL_CGROUP : actions | DO_KILL_CGROUP;
	return actions | DO_THAW | DO_CLEAR_OBSTACLES;
}

static unsigned step_killing(struct escalation *escalation, uint64_t now_ms,
                             const struct observation *observation)
{
	const struct run_settings *settings = escalation->settings;
	uint64_t waited_ms = now_ms - escalation->began_ms, stuck_at_ms;
	unsigned actions = 0;

	if (made_progress(escalation, observation))
		escalation->progress_ms = now_ms;
	if (now_ms >= escalation->next_ms) {
		actions = kill_round(escalation, now_ms, observation);
		escalation->last = *observation;
		escalation->rounds++;
		escalation->next_ms =
			now_ms +
			backoff_ms(waited_ms, escalation->stuck ? settings->check_interval_ms : KILL_POLL_MS);
	}
	if (!escalation->memory_released && waited_ms >= RELEASE_MEMORY_AFTER_MS) {
		escalation->memory_released = true;
		actions |= DO_RELEASE_MEMORY;
	}
	if (escalation->phase == ESCALATION_FREEZING) {
		escalation->next_ms = MIN(escalation->next_ms, escalation->deadline_ms);
		return actions;
	}
	stuck_at_ms = escalation->progress_ms + settings->stuck_timeout_ms;
	if (!escalation->stuck && now_ms >= stuck_at_ms) {
		escalation->stuck = true;
		actions |= NOTE_STUCK;
	}
	if (!escalation->stuck)
		escalation->next_ms = MIN(escalation->next_ms, stuck_at_ms);
	return actions;
}

/* Returns true while stage 2 must wait. */
static bool step_waiting(struct escalation *escalation, uint64_t now_ms,
                         const struct observation *observation, unsigned *actions)
{
	const struct run_settings *settings = escalation->settings;
	bool waiting = now_ms < end_of_wait_ms(escalation);

	if (escalation->phase == ESCALATION_DUMPING) {
		waiting = waiting && observation->dumping_core;
	} else if (is_in_grace(escalation, now_ms, observation->init_dying)) {
		*actions |= escalation->signal_due ? DO_SIGNAL : 0;
		escalation->signal_due = false;
	} else if ((waiting = observation->dumping_core && now_ms < escalation->kill_by_ms)) {
		escalation->phase = ESCALATION_DUMPING;
		escalation->deadline_ms = now_ms + MAX(settings->stop_grace_ms, settings->stuck_timeout_ms);
		*actions |= NOTE_CORE_DUMP;
	}
	escalation->next_ms = MIN(end_of_wait_ms(escalation), now_ms + GRACE_POLL_MS);
	return waiting;
}

/* Returns true while a job's leftovers may still end by themselves. */
static bool step_leftovers(struct escalation *escalation, uint64_t now_ms,
                           const struct observation *observation)
{
	if (escalation->phase == ESCALATION_IDLE) {
		escalation->phase = ESCALATION_LEFTOVERS;
		escalation->began_ms = now_ms;
		escalation->deadline_ms = now_ms + LEFTOVER_WAIT_MS;
	}
	escalation->next_ms = MIN(end_of_wait_ms(escalation),
	                          now_ms + backoff_ms(now_ms - escalation->began_ms, GRACE_POLL_MS));
	return now_ms < end_of_wait_ms(escalation) && !observation->init_interrupted;
}

unsigned escalation_step(struct escalation *escalation, uint64_t now_ms,
                         const struct observation *observation)
{
	unsigned actions = 0;

	if (escalation->phase == ESCALATION_GONE)
		return 0;
	if (!observation->alive) {
		actions = NOTE_GONE | (escalation->phase == ESCALATION_FREEZING ? DO_THAW : 0);
		escalation->phase = ESCALATION_GONE;
		escalation->next_ms = NEVER;
		return actions;
	}
	if (escalation->phase == ESCALATION_IDLE && !observation->init_dying)
		return 0;
	if (escalation->phase < ESCALATION_GRACE && escalation->settings->stops_all) {
		if (step_leftovers(escalation, now_ms, observation))
			return 0;
		escalation_stop(escalation, now_ms, escalation->settings->stop_grace_ms);
		actions = NOTE_LEFTOVERS;
	}
	if ((escalation->phase == ESCALATION_GRACE || escalation->phase == ESCALATION_DUMPING) &&
	    step_waiting(escalation, now_ms, observation, &actions))
		return actions;
	escalation_kill(escalation, now_ms);
	return actions | step_killing(escalation, now_ms, observation);
}

unsigned signal_actions(const struct signal_request *request)
{
	bool enforced = request->settings && mode_enforces(request->settings);

	if (request->ended)
		return enforced || request->own_pid_namespace ? 0 : SIGNAL_BY_RUNTIME;
	if (request->signal == SIGKILL) {
		/* Without the watcher, it takes the runtime to reach the other processes or to thaw them. */
		bool suffices = request->native_runtime && (enforced || (!request->all && !request->paused));

		return SIGNAL_BY_WATCHER | SIGNAL_INIT | (suffices ? 0 : SIGNAL_BY_RUNTIME);
	}
	if (!request->native_runtime || (request->all && !request->settings))
		return SIGNAL_BY_RUNTIME;
	return request->all ? SIGNAL_CGROUP : SIGNAL_INIT;
}
