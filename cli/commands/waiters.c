/* SPDX-License-Identifier: Apache-2.0 */
#include "commands/waiters.h"

#include "cli.h"
#include "gpu/registry/status.h"
#include "lifecycle/reconcile.h"
#include "report/report.h"
#include "run/lookup.h"
#include "sys/clock.h"
#include "terminal.h"

void waiter_add_summary(struct json *object, const struct waiter *waiter)
{
	json_add_string(object, "state", WAITING_STATE);
	json_add_string(object, "message", "Waiting for GPUs.");
	report_add_time(object, "waiting_since", waiter->since_ms);
}

static void explain(struct host *host, const struct waiter *waiter, struct text *text)
{
	const struct gpu_context context = reconcile_gpu_context(host);
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;

	text_add(text, "It is ");
	if (gpu_inspect(&context, GPU_DEPTH_HOLDERS, &snapshot, NULL) == 0) {
		gpu_status_update(snapshot, waiter->number);
		text_add_wait(text, snapshot, waiter->number, &waiter->request, &waiter->person);
	} else {
		text_add(text, "waiting for GPUs");
	}
	text_add(text, ".");
}

int why_waiter(struct host *host, const char *wanted, bool json)
{
	cleanup_arena struct arena arena = QUEUE_ARENA;
	const struct waiter *waiter = NULL;
	char message[4 * KIB], advice[ID_SIZE + 64];
	struct text text = TEXT(message);
	static struct record record;
	struct json *object;
	struct error error;
	int r = waiter_find(&host->store, &arena, wanted, false, &waiter, &error);

	if (r < 0)
		return r == -ENOENT ? r : report_error(&error);
	waiter_as_record(waiter, &record);
	viewer_redact_record(&host->store.viewer, &record);
	explain(host, waiter, &text);
	FORMAT(advice, "`%squietus kill %s` cancels the wait.",
	       waiter->person.name[0] && waiter->person.uid == host->store.viewer.uid && host->store.read_only
	               ? ""
	               : "sudo ",
	       SHORT_ID(waiter->id));
	if (!json) {
		print_line(COLOUR_YELLOW, "%s: " WAITING_STATE " for %s", CONTAINER_LABEL(&record),
		           FORMAT_AGE(wall_age_ms(waiter->since_ms)));
		print_text(COLOUR_NONE, message);
		putchar('\n');
		print_line(COLOUR_NONE, "%s", advice);
		return EXIT_OK;
	}
	record.step_count = 0;
	object = report_json(&arena, &record);
	waiter_add_summary(object, waiter);
	json_add_string(object, "message", message);
	json_add_string(object, "advice", advice);
	json_add(object, "waiting_tasks", JSON_ARRAY);
	json_add_integer(object, "earlier_total", 0);
	json_add(object, "earlier", JSON_ARRAY);
	return print_json(object);
}

int kill_waiter(struct host *host, const char *wanted)
{
	cleanup_arena struct arena arena = QUEUE_ARENA;
	const struct waiter *waiter = NULL;
	struct error error;
	int r = waiter_find(&host->store, &arena, wanted, true, &waiter, &error);

	if (r < 0)
		return r == -ENOENT ? r : report_error(&error);
	r = waiter_cancel(&host->store, waiter);
	if (r == -ENOENT)
		return r;
	if (r < 0)
		return report_failure(
			0, "%s has lost its place in the queue, but has not given up; it may be stopped",
			waiter->id);
	return EXIT_OK;
}
