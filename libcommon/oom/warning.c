/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/warning.h"

#include <sys/epoll.h>

#include "cgroup/members.h"
#include "oom/headroom.h"
#include "oom/policy.h"
#include "sys/clock.h"
#include "sys/process.h"

/* Surveys start once unclear memory is 1/32 of the limit, and run for at most 1/10 of the time. */
#define SURVEY_FROM_SHARE 32
#define SURVEY_TIME_SHARE 10
#define SURVEY_INTERVAL_MS 20
#define SURVEY_LIMIT_MS (5 * SECOND_MS)

/* A helper's scan of the processes, to learn how much of the unclear memory is in use. */
struct survey {
	struct helper helper; /* its result is a struct unclear_memory */
	struct unclear_memory asked, found;
	uint64_t lazy_free_bytes; /* of which `found` is a part */
	uint64_t used_bytes;      /* the lowest use since the survey began */
	uint64_t asked_ms, next_ms;
	bool due;
};

struct oom_warning {
	struct watched_run *run;
	struct memory_sampler *sampler;
	struct headroom headroom;
	struct throttle throttle;
	struct warning_state state;
	struct survey survey;
	uint64_t limit_bytes, parent_limit_bytes; /* that the notifier was made for */
	bool listening, priority_raised;
};

struct search {
	const struct headroom *headroom;
	pid_t init;
	struct warning_candidate largest;
};

static int weigh(pid_t pid, void *context)
{
	struct search *search = context;

	search->largest = warning_choose(
		search->largest, (struct warning_candidate){ pid, headroom_used_by(search->headroom, pid) },
		search->init);
	return 0;
}

static bool signal_largest(struct oom_warning *warning, int signal)
{
	struct watched_run *run = warning->run;
	const struct cgroup *cgroup = &run->termination.processes.cgroup;
	struct warning_facts *facts = &run->record.warnings;
	struct search search = { &warning->headroom, run->record.init.pid };
	cleanup_process struct process process = PROCESS_NONE;

	cgroup_each_pid(cgroup, weigh, &search);
	if (process_open_pid(&process, search.largest.pid ?: search.init) < 0)
		return false;
	/* Read its name first, since the signal may end it. */
	facts->pid = process.pid;
	proc_read_comm(process.pid, facts->comm);
	return cgroup_contains(cgroup, &process) && process_signal(&process, signal) == 0;
}

static bool deliver(struct oom_warning *warning)
{
	const struct warning_settings *settings = &warning->run->record.settings.warning;
	const struct run_processes *processes = &warning->run->termination.processes;

	if (settings->target == WARNING_TO_LARGEST)
		return signal_largest(warning, settings->signal);
	if (settings->target == WARNING_TO_ALL)
		return cgroup_signal(&processes->cgroup, settings->signal) > 0;
	return process_signal(&processes->init, settings->signal) == 0;
}

static void note_warning(struct oom_warning *warning, const struct warning_observation *seen, bool for_parent)
{
	struct watched_run *run = warning->run;
	const struct memory_level *level = for_parent ? &seen->parent : &seen->own;
	struct warning_facts *facts = &run->record.warnings;

	facts->used_bytes = level->used_bytes;
	facts->limit_bytes = level->limit_bytes;
	facts->own_bytes = for_parent ? MIN(seen->own.used_bytes, level->used_bytes) : 0;
	sampler_take_autopsy(warning->sampler);
	if (!mode_enforces(&run->record.settings)) {
		watched_note(run, STEP_WOULD_WARN);
		return;
	}
	facts->count++;
	watched_note(run, STEP_OOM_WARNING);
}

static void set_throttle(struct oom_warning *warning, uint64_t bytes, uint64_t limit_bytes)
{
	struct throttle_setting *setting = &warning->run->record.warnings.throttle;
	uint64_t before = setting->bytes;

	throttle_set(&warning->throttle, setting, bytes, limit_bytes);
	warning->run->unsaved |= setting->bytes != before;
}

/* A job that streams files raises the notifier a thousand times a second. */
static void set_listening(struct oom_warning *warning, bool listen)
{
	if (listen == warning->listening || warning->headroom.notifier < 0)
		return;
	if (listen)
		watched_listen(warning->run, warning->headroom.notifier, EPOLLIN);
	else
		watched_unlisten(warning->run, warning->headroom.notifier);
	warning->listening = listen;
}

static void follow_limits(struct oom_warning *warning, const struct warning_observation *seen, bool can_warn)
{
	struct watched_run *run = warning->run;

	warning->limit_bytes = seen->own.limit_bytes;
	warning->parent_limit_bytes = seen->parent.limit_bytes;
	set_listening(warning, false);
	headroom_notify(&warning->headroom, &run->record.settings.warning, seen);
	/* A threshold that was passed meanwhile does not fire. */
	warning->state.notified_ms = now_ms();
	watched_wake_by(run, 0);
	if (!can_warn) {
		run->record.warnings.unfit_limit_bytes = seen->own.limit_bytes ?: seen->parent.limit_bytes;
		run->unsaved = true;
		watched_note(run, STEP_CANNOT_WARN);
	} else if (!warning->priority_raised && mode_enforces(&run->record.settings)) {
		/* v2 has the throttle, and there a real-time task can block enabling the cpu controller. */
		priority_raise(!warning->headroom.v2);
		warning->priority_raised = true;
	}
}

static void run_survey(void *context)
{
	struct oom_warning *warning = context;
	const struct survey *survey = &warning->survey;
	struct unclear_memory *answer = survey->helper.result;

	*answer = headroom_survey(&warning->run->termination.processes.cgroup, survey->asked);
}

static void start_survey(struct oom_warning *warning, struct unclear_memory unclear, uint64_t used_bytes)
{
	struct survey *survey = &warning->survey;

	if (!helper_share(&survey->helper, sizeof(struct unclear_memory)))
		return;
	survey->asked = unclear;
	survey->used_bytes = used_bytes;
	survey->asked_ms = now_ms();
	survey->due = false;
	watched_start_helper(warning->run, &survey->helper, SURVEY_LIMIT_MS, run_survey, warning,
	                     warning->run->termination.processes.cgroup.dirs[CGROUP_MEMBERS]);
	/* Never replace a helper that hangs, since the next would hang too. */
	survey->helper.deadline_ms = NEVER;
}

/* How much of the unclear memory is known to be in use. What was freed since the survey is subtracted. */
static uint64_t surveyed_bytes(struct survey *survey, struct unclear_memory unclear)
{
	struct unclear_memory *found = &survey->found;

	if (helper_collect(&survey->helper)) {
		uint64_t now = now_ms();

		*found = *(const struct unclear_memory *)survey->helper.result;
		survey->lazy_free_bytes = survey->asked.lazy_free_bytes;
		survey->next_ms = now + MAX((now - survey->asked_ms) * SURVEY_TIME_SHARE, SURVEY_INTERVAL_MS);
	}
	found->kernel_bytes = MIN(found->kernel_bytes, unclear.kernel_bytes);
	found->lazy_free_bytes =
		excess(found->lazy_free_bytes, excess(survey->lazy_free_bytes, unclear.lazy_free_bytes));
	survey->lazy_free_bytes = unclear.lazy_free_bytes;
	return found->kernel_bytes + found->lazy_free_bytes;
}

/* Surveys after growth and at each periodic check, while unclear memory could reach the threshold. */
static void keep_surveying(struct oom_warning *warning, struct unclear_memory unclear,
                           const struct warning_observation *seen, uint64_t room_bytes)
{
	struct survey *survey = &warning->survey;
	uint64_t unclear_bytes = unclear.kernel_bytes + unclear.lazy_free_bytes;

	if (unclear_bytes <
	    MAX(room_bytes, (seen->own.limit_bytes ?: seen->parent.limit_bytes) / SURVEY_FROM_SHARE)) {
		survey->found = (struct unclear_memory){};
		survey->due = true;
		return;
	}
	survey->used_bytes = MIN(survey->used_bytes, seen->own.used_bytes);
	survey->due |= seen->own.used_bytes >= survey->used_bytes + MIB;
	if (!survey->due || helper_is_running(&survey->helper))
		return;
	if (now_ms() < survey->next_ms)
		watched_wake_by(warning->run, survey->next_ms);
	else
		start_survey(warning, unclear, seen->own.used_bytes);
}

static void check(struct oom_warning *warning, bool may_send)
{
	struct watched_run *run = warning->run;
	struct record *record = &run->record;
	struct warning_observation seen = { .throttled = record->warnings.throttle.bytes > 0 };
	struct unclear_memory unclear;
	struct warning_plan plan;
	uint64_t surveyed;

	if (headroom_read(&warning->headroom, &seen, &unclear) < 0)
		return;
	surveyed = surveyed_bytes(&warning->survey, unclear);
	seen.own.used_bytes += surveyed;
	seen.parent.used_bytes += surveyed;
	plan = warning_step(may_send ? &warning->state : &(struct warning_state){}, &record->settings.warning,
	                    &seen, now_ms());
	plan.send &= may_send;
	/* If the target process has just exited, the next check tries again. */
	if (plan.send && mode_enforces(&record->settings) && !deliver(warning))
		plan.send = warning->state.outstanding = false;
	/* At once, since each further page fault above memory.high causes a longer sleep. */
	set_throttle(warning, plan.throttle_bytes, seen.own.limit_bytes ?: seen.parent.limit_bytes);
	if (plan.send)
		note_warning(warning, &seen, plan.for_parent);
	else if (plan.can_warn && may_send)
		keep_surveying(warning, unclear, &seen, plan.room_bytes);

	run->unsaved |= record->warnings.outstanding != warning->state.outstanding;
	record->warnings.outstanding = warning->state.outstanding;
	if (seen.own.limit_bytes != warning->limit_bytes ||
	    seen.parent.limit_bytes != warning->parent_limit_bytes)
		follow_limits(warning, &seen, plan.can_warn);
	set_listening(warning, plan.listen);
	watched_wake_by(run, plan.next_ms);
}

static void start_guard(struct oom_warning *warning)
{
	struct throttle *throttle = &warning->throttle;

	if (throttle_guard(throttle) > 0)
		watched_listen(warning->run, throttle->guard.fd, EPOLLIN);
}

int oom_warning_open(struct watched_run *run, struct memory_sampler *sampler, struct oom_warning **ret)
{
	const struct cgroup *cgroup = &run->termination.processes.cgroup;
	const struct record *record = &run->record;
	struct oom_warning *warning;
	int r;

	if (record->settings.warning.signal == 0 || record->state == STATE_EXITED)
		return 0;
	if (cgroup->dirs[CGROUP_MEMORY] < 0) {
		if (termination_is_alive(&run->termination))
			watched_note(run, STEP_CANNOT_WARN);
		return 0;
	}
	warning = *ret = pages_new(sizeof(*warning));
	if (!warning)
		return -ENOMEM;
	warning->run = run;
	warning->sampler = sampler;
	warning->throttle = THROTTLE_NONE;
	warning->survey.helper = HELPER_NONE;
	warning->state.outstanding = record->warnings.outstanding;
	warning->limit_bytes = UINT64_MAX;
	r = headroom_open(&warning->headroom, cgroup);
	if (r < 0)
		return cgroup_error_means_gone(r) ? 0 : r;
	if (warning->headroom.v2 && mode_enforces(&record->settings))
		warning->throttle.dir = warning->headroom.own.dir;
	start_guard(warning);
	/* Send nothing yet: the first poll knows whether the container is being stopped. */
	check(warning, false);
	return watched_listen(run, warning->headroom.changes, EPOLLIN);
}

/* A container that is being ended must run freely, and gets no other signal. */
static void disarm(struct oom_warning *warning)
{
	set_throttle(warning, 0, 0);
	throttle_close(&warning->throttle);
	set_listening(warning, false);
}

void oom_warning_poll(struct oom_warning *warning, bool periodic)
{
	if (warning->run->init_ended || warning->run->termination.escalation.phase != ESCALATION_IDLE) {
		disarm(warning);
		return;
	}
	if (periodic)
		start_guard(warning);
	warning->survey.due |= periodic;
	check(warning, true);
}

void oom_warning_close(struct oom_warning *warning)
{
	if (!warning)
		return;
	throttle_close(&warning->throttle);
	headroom_close(&warning->headroom);
	helper_done(&warning->survey.helper);
	if (warning->priority_raised)
		priority_restore();
	pages_free(warning, sizeof(*warning));
}

pid_t oom_warning_guard_pid(const struct oom_warning *warning)
{
	return helper_is_running(&warning->throttle.guard) ? warning->throttle.guard.pid : 0;
}
