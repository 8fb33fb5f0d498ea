/* SPDX-License-Identifier: Apache-2.0 */
/* The queue's order, in a simulated lab: there are no files and no processes, and the clock is a number. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "gpu/registry/order.h"
#include "gpu/registry/select.h"
#include "gpu/registry/status.h"

#undef fail
#include <cmocka.h>

enum {
	ANN,
	BOB,
	CAT,
	DAN,
	EVE,
	PEOPLE
};
#define LAB_GPUS_MAX 8
#define JOBS_MAX 32

struct job {
	enum {
		UNUSED,
		WAITING,
		RUNNING
	} state;
	uint64_t length_ms, started_ms;
	unsigned passed; /* by grants to others, since it has been its person's first */
	struct waiter waiter;
};

static struct lab {
	struct gpu_settings settings;
	struct gpu_context context;
	struct gpu_snapshot snapshot;
	uint64_t now_ms, served_ms[PEOPLE], numbers;
	struct job jobs[JOBS_MAX], *owners[LAB_GPUS_MAX];
	struct lease leases[LAB_GPUS_MAX];
} * lab;

static int lab_close(void **state)
{
	pages_free(lab, sizeof(*lab));
	lab = NULL;
	return 0;
}

static void lab_open(unsigned gpus)
{
	char id[8];

	lab_close(NULL);
	lab = pages_new(sizeof(*lab));
	assert_non_null(lab);
	lab->context.settings = &lab->settings;
	lab->snapshot.context = &lab->context;
	for (unsigned i = 0; i < gpus; i++) {
		FORMAT(id, "gpu%u", i);
		inventory_add(&lab->snapshot.inventory, id);
	}
}

static void look(uint64_t number)
{
	lab->snapshot.leases = NULL;
	for (unsigned i = 0; i < LAB_GPUS_MAX; i++)
		if (lab->owners[i]) {
			lab->leases[i].next = lab->snapshot.leases;
			lab->snapshot.leases = &lab->leases[i];
		}
	for (struct waiter *waiter = lab->snapshot.waiters; waiter; waiter = waiter->next)
		waiter->served_ms = lab->served_ms[waiter->person.uid];
	gpu_status_update(&lab->snapshot, number);
}

static void start(struct job *job)
{
	const struct waiter *waiter = &job->waiter;
	bool has_waiter[PEOPLE] = {};
	struct gpu_set gpus;

	look(waiter->number);
	assert_int_equal(user_allowance(&lab->snapshot, &waiter->person, &waiter->request), ALLOWED_NOW);
	assert_true(gpu_select(&lab->snapshot, &waiter->request, AVAILABLE_NOW, &gpus));
	job->state = RUNNING;
	job->started_ms = lab->served_ms[waiter->person.uid] = ++lab->now_ms;
	gpu_set_foreach(i, &gpus) {
		assert_null(lab->owners[i]);
		lab->owners[i] = job;
		lab->leases[i] = (struct lease){ .since_ms = lab->now_ms,
			                         .person = waiter->person,
			                         .time_limit.length_ms = waiter->run_ms,
			                         .place = i,
			                         .state = LEASE_RUNNING };
	}
	for (struct waiter **link = &lab->snapshot.waiters; *link;) {
		if (*link == waiter) {
			*link = waiter->next;
			continue;
		}
		container_of(*link, struct job, waiter)->passed += !has_waiter[(*link)->person.uid];
		has_waiter[(*link)->person.uid] = true;
		link = &(*link)->next;
	}
}

/* Each waiter does as a claim does when it is woken. */
static void settle(void)
{
	struct waiter *waiter;

	do {
		look(UINT64_MAX);
		for (waiter = lab->snapshot.waiters; waiter && waiter->turn != TURN_NOW;
		     waiter = waiter->next)
			if (waiter->turn == TURN_KEEPING && !waiter->keeping_since_ms)
				waiter->keeping_since_ms = ++lab->now_ms;
		if (waiter)
			start(container_of(waiter, struct job, waiter));
	} while (waiter);
}

static struct job *submit_request(unsigned person, int32_t count, const char *ids, uint64_t run_ms)
{
	struct waiter **end = &lab->snapshot.waiters;
	struct job *job = lab->jobs;

	while (job->state != UNUSED)
		job++;
	*job = (struct job){ WAITING,
		             .waiter = { ++lab->numbers, .since_ms = ++lab->now_ms, .run_ms = run_ms,
		                         .person = { person, "somebody" }, .request.count = count } };
	COPY(job->waiter.request.ids, ids);
	while (*end)
		end = &(*end)->next;
	*end = &job->waiter;
	settle();
	return job;
}

static struct job *submit(unsigned person, int32_t count)
{
	return submit_request(person, count, "", 0);
}

static void finish(struct job *job)
{
	assert_int_equal(job->state, RUNNING);
	for (unsigned i = 0; i < LAB_GPUS_MAX; i++)
		if (lab->owners[i] == job)
			lab->owners[i] = NULL;
	job->state = UNUSED;
	settle();
}

static void whoever_holds_the_fewest_goes_first_and_then_whoever_was_served_longest_ago(void **state)
{
	struct job *sweep[5], *bobs[2], *cats;

	lab_open(3);
	finish(submit(CAT, 1));
	finish(submit(BOB, 1));
	for (size_t i = 0; i < ARRAY_SIZE(sweep); i++)
		sweep[i] = submit(ANN, 1);
	assert_true(sweep[2]->state == RUNNING && sweep[3]->state == WAITING);
	bobs[0] = submit(BOB, 1);
	bobs[1] = submit(BOB, 1);
	cats = submit(CAT, 1);
	assert_int_equal(order_place(&lab->snapshot, &cats->waiter), 1);
	assert_int_equal(order_place(&lab->snapshot, &bobs[0]->waiter), 2);
	finish(sweep[0]);
	assert_true(cats->state == RUNNING && bobs[0]->state == WAITING);
	finish(sweep[1]);
	assert_true(bobs[0]->state == RUNNING && bobs[1]->state == WAITING);
	finish(cats);
	assert_true(sweep[3]->state == RUNNING && sweep[4]->state == WAITING && bobs[1]->state == WAITING);
}

static void kept_gpus_stay_kept_when_the_other_comes_to_hold_fewer(void **state)
{
	struct job *sweep[4], *large;

	lab_open(4);
	submit(ANN, 1);
	for (size_t i = 0; i < ARRAY_SIZE(sweep); i++)
		sweep[i] = submit(BOB, 1);
	large = submit(ANN, 3);
	for (size_t i = 0; i < 3; i++)
		finish(sweep[i]);
	assert_int_equal(large->state, RUNNING);
}

static void nothing_is_kept_from_others_for_one_who_waits_for_their_own_gpus(void **state)
{
	lab_open(2);
	submit(ANN, 1);
	submit(ANN, 2);
	finish(submit(BOB, 1));
	assert_int_equal(submit(BOB, 1)->state, RUNNING);
}

static void only_short_jobs_use_kept_gpus_and_only_while_a_long_one_is_in_the_way(void **state)
{
	struct job *holder, *large, *first, *second;

	lab_open(2);
	holder = submit_request(ANN, 1, "", 48 * HOUR_MS);
	large = submit(BOB, 2);
	assert_int_equal(submit_request(BOB, 1, "", MINUTE_MS)->state, WAITING);
	assert_int_equal(submit_request(CAT, 1, "", HOUR_MS)->state, WAITING);
	assert_int_equal(submit(DAN, 1)->state, WAITING);
	first = submit_request(EVE, 1, "", MINUTE_MS);
	second = submit_request(EVE, 1, "", MINUTE_MS);
	assert_int_equal(first->state, RUNNING);
	finish(holder);
	assert_int_equal(second->state, WAITING);
	finish(first);
	assert_int_equal(large->state, RUNNING);
}

static void a_waiter_at_the_limit_holds_up_only_its_own_person(void **state)
{
	struct job *holder, *large;

	lab_open(4);
	lab->settings.user_limit = 2;
	holder = submit(ANN, 1);
	large = submit(ANN, 2);
	assert_int_equal(submit(ANN, 1)->state, WAITING);
	assert_int_equal(submit(BOB, 2)->state, RUNNING);
	finish(holder);
	assert_int_equal(large->state, RUNNING);
}

static unsigned seed;

static unsigned draw(unsigned below)
{
	return (unsigned)rand_r(&seed) % below;
}

#define LONGEST_MINUTES 30

/* A person names one GPU always or never, since one who passes their own waiter uses up their own share. */
static void keep_submitting(unsigned person, unsigned most, const char *ids)
{
	unsigned count = 0;

	for (size_t i = 0; i < JOBS_MAX; i++)
		count += lab->jobs[i].state != UNUSED && lab->jobs[i].waiter.person.uid == person;
	for (; count < JOBS_MAX / PEOPLE && draw(4); count++) {
		uint64_t length_ms = (1 + draw(LONGEST_MINUTES)) * MINUTE_MS;
		int32_t wanted = draw(3) ? 1 : 1 + (int32_t)draw(most);

		submit_request(person, ids[0] ? 0 : wanted, ids, draw(2) ? length_ms : 0)->length_ms =
			length_ms;
	}
}

static struct job *next_to_end(void)
{
	struct job *next = NULL;

	for (struct job *job = lab->jobs; job < lab->jobs + JOBS_MAX; job++)
		if (job->state == RUNNING &&
		    (!next || job->started_ms + job->length_ms < next->started_ms + next->length_ms))
			next = job;
	return next;
}

/* The queue never empties, so a waiter that could be passed without end would be. */
static void simulate(unsigned gpus)
{
	bool names[PEOPLE];

	lab_open(gpus);
	lab->settings.user_limit = draw(3) ? 0 : 1 + draw(gpus);
	for (unsigned person = 0; person < PEOPLE; person++)
		names[person] = draw(5) == 0;
	for (int step = 0; step < 400; step++) {
		struct job *ending;

		for (unsigned person = 0; person < PEOPLE; person++)
			keep_submitting(person, (unsigned)lab->settings.user_limit ?: gpus,
			                names[person] ? "gpu0" : "");
		ending = next_to_end();
		assert_true(ending || !lab->snapshot.waiters);
		if (!ending)
			continue;
		lab->now_ms = MAX(lab->now_ms, ending->started_ms + ending->length_ms);
		finish(ending);
		for (size_t i = 0; i < JOBS_MAX; i++)
			assert_in_range(lab->jobs[i].passed, 0, 2 * PEOPLE * gpus);
	}
}

static void nobody_starves_and_no_gpu_is_granted_twice(void **state)
{
	seed = (unsigned)strtoul(getenv("SEED") ?: "10119", NULL, 10);
	for (unsigned gpus = 1; gpus <= LAB_GPUS_MAX; gpus++)
		simulate(gpus);
}

#define LAB_TEST(name) cmocka_unit_test_teardown(name, lab_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(whoever_holds_the_fewest_goes_first_and_then_whoever_was_served_longest_ago),
		LAB_TEST(kept_gpus_stay_kept_when_the_other_comes_to_hold_fewer),
		LAB_TEST(nothing_is_kept_from_others_for_one_who_waits_for_their_own_gpus),
		LAB_TEST(only_short_jobs_use_kept_gpus_and_only_while_a_long_one_is_in_the_way),
		LAB_TEST(a_waiter_at_the_limit_holds_up_only_its_own_person),
		LAB_TEST(nobody_starves_and_no_gpu_is_granted_twice),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
