/* SPDX-License-Identifier: Apache-2.0 */
#include "run/exit_cause.h"

#include <signal.h>
#include <sys/wait.h>

#include "sys/clock.h"

#define EXIT_AFTER_OOM_MS (10 * SECOND_MS)
/* The engine does not say how long it will wait. A container that outlasts this has ignored the signal. */
#define STOP_ANSWER_LIMIT_MS (10 * MINUTE_MS)

/* For a kill that no policy acted on. A shell that ends with its command's 137 counts as the victim too. */
static bool oom_ended_it(const struct record *record, bool oom_was_recent)
{
	if (record->oom.kills > 0 && record->oom.victim_pid == record->init.pid)
		return true;
	return oom_was_recent && record->initiator == INITIATOR_NONE &&
	       record->oom.limit != OOM_LIMIT_NESTED &&
	       (record->wait_status < 0 || record_exit_code(record) == 128 + SIGKILL);
}

enum cause exit_cause(const struct record *record, bool oom_was_recent)
{
	bool known = record->wait_status >= 0;

	if (record->initiator == INITIATOR_POLICY || record->initiator == INITIATOR_OPERATOR)
		return record->cause;
	if (oom_ended_it(record, oom_was_recent))
		return CAUSE_OOM;
	if (record->initiator == INITIATOR_RECOVERY)
		return CAUSE_LOST;
	if (known ? WIFSIGNALED(record->wait_status) : record->initiator == INITIATOR_ENGINE)
		return CAUSE_KILLED;
	return CAUSE_EXIT;
}

bool is_stop_signal(const struct record *record, int signal)
{
	return signal == record->stop_signal || signal == SIGTERM;
}

bool exit_answers_stop(const struct record *record, uint64_t signal_age_ms)
{
	return record->initiator == INITIATOR_NONE && record->cause != CAUSE_OOM &&
	       signal_age_ms <= MAX(STOP_ANSWER_LIMIT_MS, record->settings.stop_grace_ms);
}

bool exit_may_hide_oom(const struct record *record)
{
	const struct oom_facts *oom = &record->oom;

	return record->state == STATE_EXITED && record->cause == CAUSE_EXIT &&
	       record->initiator == INITIATOR_NONE && record->wait_status <= 0 && oom->killed_at_ms > 0 &&
	       !oom->victim_from_exec && record_end_ms(record) - oom->killed_at_ms <= EXIT_AFTER_OOM_MS;
}

uint64_t oom_idle_ms(const struct record *record)
{
	uint64_t since_ms = record->oom.idle_since_ms;

	return record->state == STATE_RUNNING && since_ms > 0 ? MAX(now_ms(), since_ms) - since_ms : 0;
}

bool stands_still_after_oom(const struct record *record)
{
	uint64_t idle_ms = oom_idle_ms(record);

	/* The other workers of a pool finish their tasks first, so the idle time may begin after the kill. */
	return idle_ms > 0 && idle_ms >= wall_age_ms(record->oom.killed_at_ms) / 2 &&
	       !record->oom.victim_from_exec;
}

bool ended_badly(const struct record *record)
{
	if (record->state != STATE_EXITED)
		return record->state == STATE_STUCK;
	return record->cause >= CAUSE_OOM || exit_may_hide_oom(record) ||
	       (record->initiator == INITIATOR_NONE && record->wait_status > 0);
}

uint64_t record_end_ms(const struct record *record)
{
	const struct step *end = record_step(record, STEP_EXIT) ?: record_step(record, STEP_STUCK);

	return end ? end->at_ms : 0;
}
