/* SPDX-License-Identifier: Apache-2.0 */
#include "report/warning.h"

#include "policy/mode.h"

static void add_signal(struct text *text, int signal)
{
	if (sigabbrev_np(signal))
		text_addf(text, "SIG%s", sigabbrev_np(signal));
	else
		text_addf(text, "signal %d", signal);
}

static void add_delivery(struct text *text, const struct record *record, const char *comm)
{
	const struct warning_settings *settings = &record->settings.warning;

	text_add(text, mode_enforces(&record->settings) ? "sent " : "would have sent ");
	add_signal(text, settings->signal);
	if (settings->target != WARNING_TO_LARGEST)
		text_add(text, settings->target == WARNING_TO_ALL ? " to every process" : " to init");
	else if (comm[0])
		text_addf(text, " to the largest process, '%s',", comm);
	else
		text_add(text, " to the largest process");
}

static void add_use(struct text *text, uint64_t used_bytes, uint64_t limit_bytes, uint64_t own_bytes)
{
	text_addf(text, " with %s in use of %s memory limit of %s", FORMAT_SIZE(used_bytes),
	          own_bytes > 0 ? "a parent cgroup's" : "the", FORMAT_SIZE(limit_bytes));
	if (own_bytes > 0)
		text_addf(text, ", %s of it here", FORMAT_SIZE(own_bytes));
}

void report_warning(struct text *text, const struct record *record)
{
	add_delivery(text, record, record->warnings.comm);
	add_use(text, record->warnings.used_bytes, record->warnings.limit_bytes, record->warnings.own_bytes);
}

void report_past_warning(struct text *text, const struct record *record, const struct step *step)
{
	const struct past_warning *warning = record_past_warning(record, step);

	add_delivery(text, record, warning ? warning->comm : "");
	if (warning)
		add_use(text, warning->used_bytes, warning->limit_bytes, warning->own_bytes);
}

void report_cannot_warn(struct text *text, const struct record *record)
{
	const struct warning_settings *settings = &record->settings.warning;
	uint64_t limit_bytes = record->warnings.unfit_limit_bytes;

	text_add(text, "cannot send oom_signal before an OOM");
	if (limit_bytes == 0)
		text_add(text, " while the container has no memory limit of its own");
	else
		text_addf(text,
		          ": oom_reserve must be at least 1 MiB and leave as much, and is %s of a memory "
		          "limit of %s",
		          FORMAT_SIZE(size_of_share(settings->reserve, limit_bytes)),
		          FORMAT_SIZE(limit_bytes));
}
