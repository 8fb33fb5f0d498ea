/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include "policy/ladder.h"
#include "policy/verdict.h"

#define KILLS (DO_KILL_INIT | DO_KILL_CGROUP | DO_SWEEP)

static const struct terms terms = { .stop_grace_ms = 10000,
	                            .stuck_timeout_ms = 5000,
	                            .check_interval_ms = 2000 };
static const struct sight healthy = {
	.alive = true, .processes = 3, .pid_sum = 6, .memory_bytes = 1000 * MIB
};

/* Steps as a driver would, until one of the wanted actions. Returns the time, or NEVER at the limit. */
static uint64_t run_until(struct ladder *ladder, const struct sight *sight, unsigned wanted,
                          uint64_t limit_ms)
{
	for (uint64_t now = ladder->next_ms; now < limit_ms; now = ladder->next_ms)
		if (ladder_step(ladder, now, sight) & wanted)
			return now;
	return NEVER;
}

static void a_stop_signals_once_waits_out_its_grace_and_is_stuck_on_time(void **state)
{
	struct ladder ladder;

	ladder_init(&ladder, &terms);
	assert_int_equal(ladder_step(&ladder, 1, &healthy), 0);
	ladder_stop(&ladder, 1000, 3000);
	assert_int_equal(ladder_step(&ladder, 1000, &healthy), DO_SIGNAL);
	assert_int_equal(run_until(&ladder, &healthy, ~0U, HOUR_MS), 4000);
	assert_int_equal(run_until(&ladder, &healthy, NOTE_STUCK, HOUR_MS), 9000);
	assert_int_equal(run_until(&ladder, &healthy, NOTE_STUCK | DO_FREEZE, HOUR_MS), NEVER);
	assert_int_equal(ladder_step(&ladder, HOUR_MS, &(struct sight){}), NOTE_GONE);
}

static void a_slow_exit_is_not_stuck(void **state)
{
	struct sight sight = healthy;
	struct ladder ladder;

	ladder_init(&ladder, &terms);
	ladder_kill(&ladder, 0);
	for (uint64_t now = 0; now < 10 * MINUTE_MS; now = ladder.next_ms) {
		sight.memory_bytes = healthy.memory_bytes - now * 500;
		assert_false(ladder_step(&ladder, now, &sight) & NOTE_STUCK);
	}
}

static void sweeps_that_do_not_converge_lead_to_the_freezer(void **state)
{
	struct sight sight = healthy;
	struct ladder ladder;

	ladder_init(&ladder, &terms);
	ladder_kill(&ladder, 0);
	for (int round = 0; round < 4; round++, sight.pid_sum += 10)
		assert_int_equal(!!(ladder_step(&ladder, ladder.next_ms, &sight) & DO_FREEZE), round == 3);
	sight.frozen = true;
	assert_int_equal(ladder_step(&ladder, ladder.next_ms, &sight) &
	                         (DO_SWEEP | DO_THAW | NOTE_FREEZER_TIMEOUT),
	                 DO_SWEEP | DO_THAW);
}

static void a_core_dump_delays_our_kill_for_a_while_and_the_engines_not_at_all(void **state)
{
	struct sight sight = healthy;
	struct ladder ladder;

	sight.dumping_core = true;
	ladder_init(&ladder, &terms);
	ladder_stop(&ladder, 0, 0);
	assert_int_equal(run_until(&ladder, &sight, KILLS, HOUR_MS), terms.stop_grace_ms);
	ladder_init(&ladder, &terms);
	ladder_stop(&ladder, 0, 0);
	assert_int_equal(ladder_step(&ladder, 0, &sight), NOTE_CORE_DUMP);
	ladder_kill(&ladder, 5);
	assert_true(ladder_step(&ladder, 5, &sight) & KILLS);
}

struct history {
	unsigned all;
	uint64_t frozen_since_ms; /* 0 while thawed */
	bool asked;
};

static void check_invariants(const struct ladder *ladder, uint64_t now, const struct sight *sight,
                             unsigned actions, struct history *history)
{
	history->asked |= sight->init_dying;
	assert_true(history->asked || !(actions & LADDER_DEEDS));
	assert_true(sight->alive || !(actions & KILLS));
	assert_false(actions & history->all & (DO_SIGNAL | NOTE_STUCK | NOTE_GONE));
	history->all |= actions;
	if (actions & (DO_FREEZE | DO_CLEAR_OBSTACLES | DO_RELEASE_MEMORY | NOTE_STUCK))
		assert_true(history->all & DO_KILL_INIT);
	if (actions & (DO_FREEZE | DO_THAW))
		history->frozen_since_ms = actions & DO_THAW ? 0 : now;
	if (history->frozen_since_ms)
		assert_true(ladder->next_ms <= history->frozen_since_ms + FREEZE_LIMIT_MS &&
		            !(actions & NOTE_STUCK));
	if (ladder->phase != LADDER_IDLE && ladder->phase != LADDER_GONE)
		assert_in_range(ladder->next_ms, now + 1, now + terms.check_interval_ms);
}

static void random_histories_break_no_invariant(void **state)
{
	for (uint64_t run = 1; run <= 3000; run++) {
		uint64_t seed = run * 0x9e3779b97f4a7c15, now = 1;
		struct terms chosen = terms;
		struct history history = {};
		struct ladder ladder;

		chosen.kill_method = (enum kill_method)(run % 3);
		ladder_init(&ladder, &chosen);
		while (ladder.phase != LADDER_GONE) {
			uint64_t event = random_below(&seed, 40);
			struct sight sight = { .alive = random_below(&seed, 150) > 0 };

			sight.init_dying = random_below(&seed, 60) == 0;
			sight.frozen = random_below(&seed, 20) == 0;
			sight.dumping_core = random_below(&seed, 2);
			sight.processes = 1 + (unsigned)random_below(&seed, 3);
			sight.pid_sum = random_below(&seed, 2);
			history.asked |= event < 2;
			if (event == 0)
				ladder_stop(&ladder, now, random_below(&seed, 2) * 700);
			else if (event == 1)
				ladder_kill(&ladder, now);
			check_invariants(&ladder, now, &sight, ladder_step(&ladder, now, &sight), &history);
			now = MIN(ladder.next_ms, now + random_below(&seed, 3000));
		}
		assert_int_equal(history.frozen_since_ms, 0);
	}
}

static void the_cause_follows_the_evidence(void **state)
{
	static const struct {
		enum stopper stopper;
		int wait_status;
		bool oom_recent;
		enum cause cause;
	} cases[] = {
		{ STOPPER_NOBODY, 137 << 8, false, CAUSE_EXIT }, { STOPPER_NOBODY, 9, false, CAUSE_KILLED },
		{ STOPPER_NOBODY, 9, true, CAUSE_OOM },          { STOPPER_NOBODY, 0, true, CAUSE_EXIT },
		{ STOPPER_ENGINE, 9, true, CAUSE_KILLED },       { STOPPER_ENGINE, -1, false, CAUSE_KILLED },
		{ STOPPER_ENGINE, 3 << 8, false, CAUSE_EXIT },   { STOPPER_RECOVERY, -1, false, CAUSE_LOST },
	};
	static struct record record = { .init.pid = 5 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		record.stopper = cases[i].stopper;
		record.wait_status = cases[i].wait_status;
		assert_int_equal(verdict_cause(&record, cases[i].oom_recent), cases[i].cause);
	}
}

static void thrashing_must_last_without_a_break(void **state)
{
	struct thrash_meter meter = {};

	assert_false(thrash_meter_sample(&meter, 1000, 9000000, 2000));
	assert_false(thrash_meter_sample(&meter, 2000, 9900000, 2000));
	assert_false(thrash_meter_sample(&meter, 3000, 9950000, 2000));
	assert_false(thrash_meter_sample(&meter, 4000, 10500000, 2000));
	assert_true(thrash_meter_sample(&meter, 5000, 11400000, 2000));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stop_signals_once_waits_out_its_grace_and_is_stuck_on_time),
		cmocka_unit_test(a_slow_exit_is_not_stuck),
		cmocka_unit_test(sweeps_that_do_not_converge_lead_to_the_freezer),
		cmocka_unit_test(a_core_dump_delays_our_kill_for_a_while_and_the_engines_not_at_all),
		cmocka_unit_test(random_histories_break_no_invariant),
		cmocka_unit_test(the_cause_follows_the_evidence),
		cmocka_unit_test(thrashing_must_last_without_a_break),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
