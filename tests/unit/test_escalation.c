/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "kill/escalation.h"
#include "run/exit_cause.h"

#define KILLS (DO_KILL_INIT | DO_KILL_CGROUP | DO_SWEEP)

static const struct run_settings settings = { .stop_grace_ms = 10000,
	                                      .stuck_timeout_ms = 5000,
	                                      .check_interval_ms = 2000 };
static const struct observation healthy = {
	.alive = true, .processes = 3, .pid_sum = 6, .memory_bytes = 1000 * MIB
};

/* Steps as a driver would, until one of the wanted actions. Returns the time, or NEVER at the limit. */
static uint64_t run_until(struct escalation *escalation, const struct observation *observation,
                          unsigned wanted, uint64_t limit_ms)
{
	for (uint64_t now = escalation->next_ms; now < limit_ms; now = escalation->next_ms)
		if (escalation_step(escalation, now, observation) & wanted)
			return now;
	return NEVER;
}

static void a_stop_signals_once_waits_out_its_grace_and_is_stuck_on_time(void **state)
{
	struct escalation escalation;

	escalation_init(&escalation, &settings);
	assert_int_equal(escalation_step(&escalation, 1, &healthy), 0);
	escalation_stop(&escalation, 1000, 3000);
	assert_int_equal(escalation_step(&escalation, 1000, &healthy), DO_SIGNAL);
	assert_int_equal(run_until(&escalation, &healthy, ~0U, HOUR_MS), 4000);
	assert_int_equal(run_until(&escalation, &healthy, NOTE_STUCK, HOUR_MS), 9000);
	assert_int_equal(run_until(&escalation, &healthy, NOTE_STUCK | DO_FREEZE, HOUR_MS), NEVER);
	assert_int_equal(escalation_step(&escalation, HOUR_MS, &(struct observation){}), NOTE_GONE);
}

static void leftovers_get_five_seconds_unless_the_job_is_interrupted_or_stopped(void **state)
{
	static const struct run_settings job = { .stop_grace_ms = 10000, .stops_all = true };
	struct observation left = { .alive = true, .init_dying = true, .processes = 1 };
	struct escalation escalation, waiting;

	escalation_init(&escalation, &job);
	assert_int_equal(escalation_step(&escalation, 1000, &left), 0);
	waiting = escalation;
	assert_int_equal(run_until(&escalation, &left, ~0U, HOUR_MS), 6000);
	assert_int_equal(run_until(&escalation, &left, KILLS, HOUR_MS), 16000);

	escalation = waiting;
	escalation_stop(&escalation, 2000, 3000);
	assert_int_equal(escalation_step(&escalation, 2000, &left), DO_SIGNAL);

	escalation = waiting;
	escalation.kill_by_ms = 3000;
	assert_int_equal(run_until(&escalation, &left, KILLS, HOUR_MS), 3000);

	left.init_interrupted = true;
	escalation_init(&escalation, &job);
	assert_int_equal(escalation_step(&escalation, 1000, &left), DO_SIGNAL | NOTE_LEFTOVERS);
}

static void a_slow_exit_is_not_stuck(void **state)
{
	struct observation observation = healthy;
	struct escalation escalation;

	escalation_init(&escalation, &settings);
	escalation_kill(&escalation, 0);
	for (uint64_t now = 0; now < 10 * MINUTE_MS; now = escalation.next_ms) {
		observation.memory_bytes = healthy.memory_bytes - now * 500;
		assert_false(escalation_step(&escalation, now, &observation) & NOTE_STUCK);
	}
}

static void sweeps_that_do_not_converge_lead_to_the_freezer(void **state)
{
	struct observation observation = healthy;
	struct escalation escalation;

	escalation_init(&escalation, &settings);
	escalation_kill(&escalation, 0);
	for (int round = 0; round < 4; round++, observation.pid_sum += 10)
		assert_int_equal(
			!!(escalation_step(&escalation, escalation.next_ms, &observation) & DO_FREEZE),
			round == 3);
	observation.frozen = true;
	assert_int_equal(escalation_step(&escalation, escalation.next_ms, &observation) &
	                         (DO_SWEEP | DO_THAW | NOTE_FREEZER_TIMEOUT),
	                 DO_SWEEP | DO_THAW);
}

static void a_core_dump_delays_our_kill_for_a_while_and_the_engines_not_at_all(void **state)
{
	struct observation observation = healthy;
	struct escalation escalation;

	observation.dumping_core = true;
	escalation_init(&escalation, &settings);
	escalation_stop(&escalation, 0, 0);
	assert_int_equal(run_until(&escalation, &observation, KILLS, HOUR_MS), settings.stop_grace_ms);
	escalation_init(&escalation, &settings);
	escalation_stop(&escalation, 0, 0);
	assert_int_equal(escalation_step(&escalation, 0, &observation), NOTE_CORE_DUMP);
	escalation_kill(&escalation, 5);
	assert_true(escalation_step(&escalation, 5, &observation) & KILLS);
}

static void no_grace_and_no_core_dump_outlasts_a_limit_of_the_host(void **state)
{
	struct observation observation = healthy;
	struct escalation escalation;

	for (int dumping = 0; dumping <= 1; dumping++)
		for (uint64_t grace_ms = 0; grace_ms <= 6000; grace_ms += 2000) {
			observation.dumping_core = dumping;
			escalation_init(&escalation, &settings);
			escalation.kill_by_ms = 4050;
			escalation_stop(&escalation, 0, grace_ms);
			assert_int_equal(run_until(&escalation, &observation, KILLS, HOUR_MS),
			                 dumping ? 4050 : MIN(grace_ms, 4050));
		}
}

static void a_longer_grace_begins_earlier_but_not_before_half_the_hosts_limit(void **state)
{
	struct time_limit limit = {};

	assert_int_equal(time_limit_stop_ms(&limit, 5000), NEVER);
	time_limit_tighten(&limit, time_limit_from(1000, 50000, LIMIT_JOB_TIME));
	assert_int_equal(time_limit_stop_ms(&limit, HOUR_MS), 51000);
	time_limit_tighten(&limit, host_time_limit_from(1000, 60000, LIMIT_GPU_TIME));
	time_limit_tighten(&limit, host_time_limit_from(1000, 90000, LIMIT_MAX_RUNTIME));
	assert_false(time_limit_is_hosts(&limit));
	assert_int_equal(time_limit_stop_ms(&limit, 5000), 51000);
	assert_int_equal(time_limit_stop_ms(&limit, 15000), 46000);
	assert_int_equal(time_limit_stop_ms(&limit, HOUR_MS), 31000);
}

/* Under oom_policy = stop, that look would meet the victim in its exit. See oom/usage.h. */
static void core_dumps_are_looked_for_only_when_the_grace_is_over(void **state)
{
	struct escalation escalation;

	escalation_init(&escalation, &settings);
	escalation_stop(&escalation, 1000, 3000);
	assert_false(escalation_needs_core_dumps(&escalation, 3999, false));
	assert_true(escalation_needs_core_dumps(&escalation, 3999, true));
	assert_true(escalation_needs_core_dumps(&escalation, 4000, false));
}

struct history {
	unsigned all;
	uint64_t frozen_since_ms; /* 0 while thawed */
	bool asked;
};

static void check_invariants(const struct escalation *escalation, uint64_t now,
                             const struct observation *observation, unsigned actions, struct history *history)
{
	history->asked |= observation->init_dying;
	assert_true(history->asked || !(actions & ESCALATION_ACTIONS));
	assert_true(observation->alive || !(actions & KILLS));
	assert_false(actions & history->all & (DO_SIGNAL | NOTE_STUCK | NOTE_GONE));
	history->all |= actions;
	if (actions & (DO_FREEZE | DO_CLEAR_OBSTACLES | DO_RELEASE_MEMORY | NOTE_STUCK))
		assert_true(history->all & DO_KILL_INIT);
	if (actions & (DO_FREEZE | DO_THAW))
		history->frozen_since_ms = actions & DO_THAW ? 0 : now;
	if (history->frozen_since_ms)
		assert_true(escalation->next_ms <= history->frozen_since_ms + FREEZE_LIMIT_MS &&
		            !(actions & NOTE_STUCK));
	if (escalation->phase != ESCALATION_IDLE && escalation->phase != ESCALATION_GONE)
		assert_in_range(escalation->next_ms, now + 1, now + settings.check_interval_ms);
}

static void random_histories_break_no_invariant(void **state)
{
	for (uint64_t run = 1; run <= 3000; run++) {
		uint64_t seed = run * 0x9e3779b97f4a7c15, now = 1;
		struct run_settings chosen = settings;
		struct history history = {};
		struct escalation escalation;

		chosen.kill_method = (enum kill_method)(run % 3);
		escalation_init(&escalation, &chosen);
		while (escalation.phase != ESCALATION_GONE) {
			uint64_t event = random_below(&seed, 40);
			struct observation observation = { .alive = random_below(&seed, 150) > 0 };

			observation.init_dying = random_below(&seed, 60) == 0;
			observation.frozen = random_below(&seed, 20) == 0;
			observation.dumping_core = random_below(&seed, 2);
			observation.processes = 1 + (unsigned)random_below(&seed, 3);
			observation.pid_sum = random_below(&seed, 2);
			history.asked |= event < 2;
			if (event == 0)
				escalation_stop(&escalation, now, random_below(&seed, 2) * 700);
			else if (event == 1)
				escalation_kill(&escalation, now);
			check_invariants(&escalation, now, &observation,
			                 escalation_step(&escalation, now, &observation), &history);
			now = MIN(escalation.next_ms, now + random_below(&seed, 3000));
		}
		assert_int_equal(history.frozen_since_ms, 0);
	}
}

static void the_cause_follows_the_evidence(void **state)
{
	static const struct {
		enum initiator initiator;
		int wait_status;
		bool oom_recent;
		enum cause cause;
	} cases[] = {
		{ INITIATOR_NONE, 137 << 8, false, CAUSE_EXIT },
		{ INITIATOR_NONE, 9, false, CAUSE_KILLED },
		{ INITIATOR_NONE, 9, true, CAUSE_OOM },
		{ INITIATOR_NONE, 0, true, CAUSE_EXIT },
		{ INITIATOR_ENGINE, 9, true, CAUSE_KILLED },
		{ INITIATOR_ENGINE, -1, false, CAUSE_KILLED },
		{ INITIATOR_ENGINE, 3 << 8, false, CAUSE_EXIT },
		{ INITIATOR_RECOVERY, -1, false, CAUSE_LOST },
	};
	static struct record record = { .init.pid = 5 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		record.initiator = cases[i].initiator;
		record.wait_status = cases[i].wait_status;
		assert_int_equal(exit_cause(&record, cases[i].oom_recent), cases[i].cause);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stop_signals_once_waits_out_its_grace_and_is_stuck_on_time),
		cmocka_unit_test(leftovers_get_five_seconds_unless_the_job_is_interrupted_or_stopped),
		cmocka_unit_test(a_slow_exit_is_not_stuck),
		cmocka_unit_test(sweeps_that_do_not_converge_lead_to_the_freezer),
		cmocka_unit_test(a_core_dump_delays_our_kill_for_a_while_and_the_engines_not_at_all),
		cmocka_unit_test(no_grace_and_no_core_dump_outlasts_a_limit_of_the_host),
		cmocka_unit_test(a_longer_grace_begins_earlier_but_not_before_half_the_hosts_limit),
		cmocka_unit_test(core_dumps_are_looked_for_only_when_the_grace_is_over),
		cmocka_unit_test(random_histories_break_no_invariant),
		cmocka_unit_test(the_cause_follows_the_evidence),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
