/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/stop.h"

#include "kill/termination.h"
#include "lifecycle/reconcile.h"
#include "policy/mode.h"
#include "store/live.h"
#include "sys/clock.h"

#define ANSWER_LIMIT_MS (2 * SECOND_MS)
/* More than a watcher's diagnosis of the survivors can take. */
#define DIAGNOSIS_LIMIT_MS (4 * SECOND_MS)

/* When a watcher that works would have begun the kill, or have called the container stuck. */
static uint64_t wait_limit_ms(const struct record *record, uint64_t grace_ms)
{
	const struct run_settings *settings = &record->settings;
	uint64_t dump_ms = record_step(record, STEP_CORE_DUMP)
	                           ? settings->stop_grace_ms + settings->stuck_timeout_ms
	                           : 0;

	if (record->state == STATE_RUNNING)
		return ANSWER_LIMIT_MS;
	return grace_ms + dump_ms + settings->stuck_timeout_ms + DIAGNOSIS_LIMIT_MS;
}

int stop_and_wait(struct host *host, struct record *record, uint64_t grace_ms,
                  void (*progress)(const struct record *record, uint64_t waited_ms))
{
	const struct request request = { REQUEST_STOP, .grace_ms = (uint32_t)MIN(grace_ms, UINT32_MAX) };
	cleanup_record struct record *latest = record_new();
	uint64_t began = now_ms(), waited_ms = 0;
	bool asked = reconcile(host, &record->run, request) >= 0;

	while (asked && latest && waited_ms < wait_limit_ms(record, grace_ms)) {
		int r = live_load(&host->store, &record->run, latest);

		if (r == -ENOENT)
			return STATE_EXITED;
		if (r == 0)
			record_copy(record, latest);
		/* One that was only observed can be stuck for want of the kill that is about to come. */
		if (record->state == STATE_EXITED ||
		    (record->state == STATE_STUCK && mode_enforces(&record->settings)))
			return (int)record->state;
		if (record->state == STATE_STUCK && waited_ms > ANSWER_LIMIT_MS)
			return STATE_STUCK;
		asked = live_is_watched(&host->store, &record->run) ||
		        reconcile(host, &record->run, request) >= 0;
		progress(record, waited_ms);
		sleep_ms(backoff_ms(waited_ms, 100));
		waited_ms = now_ms() - began;
	}
	return terminate_unrecorded(&host->store, record, grace_ms - MIN(grace_ms, waited_ms));
}
