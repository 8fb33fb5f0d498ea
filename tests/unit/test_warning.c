/* SPDX-License-Identifier: Apache-2.0 */
/* When a container is warned of an OOM, held back and looked at again. */
#include "unit.h"

#include <signal.h>

#include "config/settings.h"
#include "oom/policy.h"

static struct warning_state warning;
static struct warning_settings settings;
static struct warning_observation seen;
static uint64_t now, neighbours_mib;

static int begin(void **state)
{
	warning = (struct warning_state){};
	settings = (struct warning_settings){ SIGUSR1, .reserve.bytes = 16 * MIB };
	seen = (struct warning_observation){ .own.limit_bytes = 128 * MIB, .has_pressure = true };
	now = HOUR_MS;
	neighbours_mib = 0;
	return 0;
}

/* Carries out the throttle, as a watcher on v2 does. */
static struct warning_plan after(uint64_t ms, uint64_t used_mib)
{
	struct warning_plan plan;

	seen.own.used_bytes = used_mib * MIB;
	seen.parent.used_bytes = (used_mib + neighbours_mib) * MIB;
	plan = warning_step(&warning, &settings, &seen, now += ms);
	seen.throttled = !seen.has_notifier && plan.throttle_bytes > 0;
	seen.notified = false;
	return plan;
}

static void it_is_held_back_until_the_warning_and_then_runs_freely(void **state)
{
	struct warning_plan plan = after(1, 111);

	assert_false(plan.send);
	assert_int_equal(plan.room_bytes, MIB);
	assert_in_range(plan.throttle_bytes, 112 * MIB, 116 * MIB);
	plan = after(1, 112);
	assert_true(plan.send);
	assert_int_equal(plan.throttle_bytes, 0);
	assert_false(after(1, 127).send);
	plan = after(HOUR_MS, 127);
	assert_false(plan.send);
	assert_int_equal(plan.throttle_bytes, 0);
	assert_in_range(plan.next_ms, now + 50, now + 100);
}

static void it_comes_again_after_a_fall_but_not_for_hovering(void **state)
{
	assert_true(after(1, 112).send);
	assert_int_equal(after(SECOND_MS, 109).throttle_bytes, 0);
	assert_false(after(SECOND_MS, 113).send);
	assert_true(after(SECOND_MS, 107).throttle_bytes > 0);
	assert_true(after(1, 112).send);
}

static void a_reserve_of_most_of_the_limit_can_warn_twice(void **state)
{
	settings.reserve = (struct size_or_share){ .per_million = 900000 };
	assert_true(after(1, 13).send);
	after(1, 2);
	assert_true(after(1, 13).send);
}

static void a_storm_is_paced_and_held_back_meanwhile(void **state)
{
	struct warning_plan plan;
	unsigned sent = 0;

	for (int i = 0; i < 4990; i++) {
		after(1, 10);
		plan = after(1, 120);
		sent += plan.send;
	}
	assert_int_equal(sent, 10 + 39);
	assert_true(!plan.send && plan.throttle_bytes > 0);
	assert_true(after(plan.next_ms - now, 120).send);
}

static void a_share_follows_the_limit(void **state)
{
	settings.reserve = (struct size_or_share){ .per_million = 250000 };
	assert_true(after(1, 96).send);
	seen.own.limit_bytes = 256 * MIB;
	assert_int_equal(after(1, 96).room_bytes, 96 * MIB);
	assert_true(after(1, 192).send);
}

static void without_room_for_the_reserve_nothing_is_done(void **state)
{
	static const uint64_t limits[] = { 0, 8 * MIB, 16 * MIB };

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct warning_plan plan;

		seen.own.limit_bytes = limits[i];
		plan = after(1, 8);
		assert_true(!plan.send && !plan.can_warn && plan.throttle_bytes == 0);
		assert_int_equal(plan.next_ms, NEVER);
	}
}

static void events_are_followed_by_the_clock_and_idling_is_free(void **state)
{
	struct warning_plan plan;

	seen.has_notifier = true;
	plan = after(1, 20);
	assert_true(plan.listen && plan.next_ms == NEVER);
	seen.notified = true;
	plan = after(1, 20);
	assert_false(plan.listen);
	assert_in_range(plan.next_ms, now + 5, now + 20);
	plan = after(10, 110);
	assert_int_equal(plan.next_ms, now + 1);
	plan = after(SECOND_MS, 110);
	assert_true(plan.listen && plan.next_ms == NEVER);
}

static void a_throttle_too_close_to_the_limit_is_not_relied_on(void **state)
{
	struct warning_plan plan;

	after(1, 20);
	assert_int_equal(after(1, 20).next_ms, NEVER);
	seen.own.limit_bytes = 4096 * MIB;
	plan = after(1, 4070);
	assert_in_range(plan.next_ms, now + 1, now + 5);
}

static struct warning_plan stall(uint64_t ms, uint64_t used_mib)
{
	struct warning_plan plan = {};

	for (uint64_t end = now + ms; now < end; plan = after(50, used_mib))
		seen.stall_us += 40000;
	return plan;
}

static void a_stall_lifts_the_throttle_until_it_grows_or_is_long_over(void **state)
{
	struct warning_plan plan;

	assert_true(stall(200, 100).throttle_bytes > 0);
	assert_int_equal(stall(700, 100).throttle_bytes, 0);
	assert_int_equal(stall(5 * MINUTE_MS, 100).throttle_bytes, 0);
	assert_true(after(1, 105).throttle_bytes > 0);
	assert_int_equal(stall(900, 105).throttle_bytes, 0);
	plan = after(10 * SECOND_MS, 105);
	assert_in_range(plan.next_ms, now + 1, now + 100);
	assert_true(after(MINUTE_MS, 105).throttle_bytes > 0);
}

/* It is warned, sleeps for so long if it was held back, and lets its memory go. Returns the sleep. */
static uint64_t come_and_go(uint64_t sleep_ms)
{
	uint64_t slept_ms = seen.throttled ? sleep_ms : 0;

	assert_true(after(300, 115).send);
	seen.wait_us += seen.has_pressure ? slept_ms * 1000 : 0;
	after(slept_ms + 1, 90);
	return slept_ms;
}

static void sleeps_behind_the_throttle_are_rationed(void **state)
{
	uint64_t slept_ms = 0, began_ms = now;
	struct warning_plan plan;

	after(1, 90);
	assert_int_equal(come_and_go(800), 800);
	assert_false(seen.throttled);
	plan = after(5 * SECOND_MS, 90);
	assert_in_range(plan.next_ms, now + 1, now + 10);
	while (now < began_ms + HOUR_MS)
		slept_ms += come_and_go(800);
	assert_in_range(slept_ms, HOUR_MS / 100, HOUR_MS / 40);
	assert_true(after(MINUTE_MS, 90).throttle_bytes > 0);
}

static void a_throttle_that_costs_little_stays(void **state)
{
	after(1, 90);
	for (int i = 0; i < 1000; i++)
		assert_int_equal(come_and_go(5), 5);
	/* Waiting for memory at other times is not its doing. */
	after(MINUTE_MS, 90);
	seen.wait_us += 900000;
	assert_true(after(SECOND_MS, 90).throttle_bytes > 0);
}

static void without_psi_the_warnings_behind_the_throttle_are_rationed(void **state)
{
	unsigned held = 0;

	seen.has_pressure = false;
	after(1, 90);
	for (int i = 0; i < 100; i++)
		held += come_and_go(100) > 0;
	assert_in_range(held, 3, 10);
}

static void a_parents_limit_counts_with_what_the_neighbours_hold(void **state)
{
	struct warning_plan plan;

	seen.parent.limit_bytes = 128 * MIB;
	assert_false(after(1, 20).for_parent);
	neighbours_mib = 60;
	plan = after(1, 51);
	assert_true(plan.for_parent && !plan.send);
	assert_in_range(plan.throttle_bytes, 52 * MIB, 56 * MIB);
	plan = after(HOUR_MS, 51);
	assert_in_range(plan.next_ms, now + 1, now + 100);
	neighbours_mib = 61;
	assert_true(after(1, 51).send);

	seen.own.limit_bytes = 0;
	assert_true(after(1, 20).can_warn);
	assert_true(after(1, 51).send);
	seen.own.limit_bytes = 32 * MIB;
	after(1, 2);
	plan = after(1, 16);
	assert_true(plan.send && !plan.for_parent);
}

static void a_nodes_limit_leaves_the_reserve_a_share_of_the_containers(void **state)
{
	settings.reserve = (struct size_or_share){ .per_million = 250000 };
	seen.parent.limit_bytes = 1024 * MIB;
	neighbours_mib = 911;
	assert_false(after(1, 80).send);
	assert_true(after(1, 81).send);
}

static void a_small_container_is_not_warned_for_its_neighbours(void **state)
{
	seen.parent.limit_bytes = 128 * MIB;
	neighbours_mib = 120;
	assert_false(after(1, 3).send);
	assert_false(after(MINUTE_MS, 3).send);
	assert_true(after(1, 4).send);
}

/* As on a host with many CPUs, where memory.stat moves in steps of many MiB. */
static struct warning_plan with_stat_behind(uint64_t ms, uint64_t listed_mib, uint64_t unlisted_mib)
{
	seen.own.unsure_bytes = unlisted_mib * MIB;
	return after(ms, listed_mib + unlisted_mib);
}

static void a_leak_is_warned_of_before_memory_stat_shows_it(void **state)
{
	with_stat_behind(1, 92, 0);
	assert_false(with_stat_behind(MINUTE_MS, 92, 11).send);
	assert_false(with_stat_behind(1, 104, 0).send);
	assert_true(with_stat_behind(4, 104, 8).send);
}

static void cache_that_memory_stat_does_not_show_yet_is_no_alarm(void **state)
{
	struct warning_plan plan;

	with_stat_behind(1, 104, 0);
	plan = with_stat_behind(MINUTE_MS, 104, 10);
	assert_false(plan.send);
	assert_in_range(plan.next_ms, now + 1, now + 100);
	assert_false(with_stat_behind(SECOND_MS, 104, 10).send);
	assert_false(with_stat_behind(500, 104, 0).send);
	/* What a refresh has not explained is no cache. */
	assert_false(with_stat_behind(MINUTE_MS, 104, 10).send);
	assert_true(with_stat_behind(2 * SECOND_MS, 104, 10).send);
}

static void the_largest_is_chosen_and_init_loses_a_tie(void **state)
{
	const struct warning_candidate init = { 1, 50 }, twin = { 2, 50 }, small = { 3, 10 };

	assert_int_equal(warning_choose(small, init, 1).pid, 1);
	assert_int_equal(warning_choose(init, small, 1).pid, 1);
	assert_int_equal(warning_choose(init, twin, 1).pid, 2);
	assert_int_equal(warning_choose(twin, init, 1).pid, 2);
}

static bool parses(const char *key, const char *value, void *place)
{
	char buffer[256];
	struct text expected = TEXT(buffer);

	return setting_parse(setting_find(key), value, FROM_CONTAINER, place, &expected);
}

static void the_settings_are_read_as_people_write_them(void **state)
{
	static const char *const good[] = { "512m",   "512M",      "512Mi", "512 MB",
		                            "0.5GiB", "536870912", "50%",   "50.0 %" };
	static const char *const bad[] = { "16",   "0",    "0%", "100%",         "-1M",
		                           "1,5G", "16Mx", "M",  "99999999999T", "1bb" };
	struct size_or_share reserve;
	int32_t signal;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_true(parses("oom_reserve", good[i], &reserve));
		assert_int_equal(size_of_share(reserve, 1024 * MIB), 512 * MIB);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(parses("oom_reserve", bad[i], &reserve));
	assert_true(parses("oom_signal", "usr1", &signal) && signal == SIGUSR1);
	assert_true(parses("oom_signal", "Off", &signal) && signal == 0);
	assert_false(parses("oom_signal", "SIGKILL", &signal) || parses("oom_signal", "SIGNAL", &signal));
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
		cmocka_unit_test_setup(it_is_held_back_until_the_warning_and_then_runs_freely, begin),
		cmocka_unit_test_setup(it_comes_again_after_a_fall_but_not_for_hovering, begin),
		cmocka_unit_test_setup(a_reserve_of_most_of_the_limit_can_warn_twice, begin),
		cmocka_unit_test_setup(a_storm_is_paced_and_held_back_meanwhile, begin),
		cmocka_unit_test_setup(a_share_follows_the_limit, begin),
		cmocka_unit_test_setup(without_room_for_the_reserve_nothing_is_done, begin),
		cmocka_unit_test_setup(events_are_followed_by_the_clock_and_idling_is_free, begin),
		cmocka_unit_test_setup(a_throttle_too_close_to_the_limit_is_not_relied_on, begin),
		cmocka_unit_test_setup(a_stall_lifts_the_throttle_until_it_grows_or_is_long_over, begin),
		cmocka_unit_test_setup(sleeps_behind_the_throttle_are_rationed, begin),
		cmocka_unit_test_setup(a_throttle_that_costs_little_stays, begin),
		cmocka_unit_test_setup(without_psi_the_warnings_behind_the_throttle_are_rationed, begin),
		cmocka_unit_test_setup(a_parents_limit_counts_with_what_the_neighbours_hold, begin),
		cmocka_unit_test_setup(a_nodes_limit_leaves_the_reserve_a_share_of_the_containers, begin),
		cmocka_unit_test_setup(a_small_container_is_not_warned_for_its_neighbours, begin),
		cmocka_unit_test_setup(a_leak_is_warned_of_before_memory_stat_shows_it, begin),
		cmocka_unit_test_setup(cache_that_memory_stat_does_not_show_yet_is_no_alarm, begin),
		cmocka_unit_test_setup(the_largest_is_chosen_and_init_loses_a_tie, begin),
		cmocka_unit_test_setup(the_settings_are_read_as_people_write_them, begin),
		cmocka_unit_test(thrashing_must_last_without_a_break),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
