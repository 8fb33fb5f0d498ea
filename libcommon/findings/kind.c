/* SPDX-License-Identifier: Apache-2.0 */
#include "findings/kind.h"

#include "sys/clock.h"

/* So that a container with many crashes leaves room for the other kinds. */
#define FINDINGS_OF_A_KIND_MAX 3

struct finding *findings_slot(struct findings *findings, const char *kind, uint64_t subject)
{
	struct finding *oldest = NULL;
	unsigned count = 0;

	for (struct finding *finding = findings->list; finding < findings->list + findings->count;
	     finding++) {
		if (!streq(finding->kind, kind))
			continue;
		if (finding->subject == subject)
			return finding;
		if (!oldest || finding->at_ms < oldest->at_ms)
			oldest = finding;
		count++;
	}
	if (count >= FINDINGS_OF_A_KIND_MAX || findings->count == FINDINGS_MAX)
		return oldest;
	findings->list[findings->count] = (struct finding){};
	return &findings->list[findings->count++];
}

void finding_add(struct look *look, uint64_t subject, bool for_log, const char *message, const char *advice)
{
	struct finding *finding = findings_slot(look->findings, look->kind->name, subject);
	struct watched_run *run = look->run;
	bool was_free, is_new, reworded, logs;
	uint32_t bit;

	if (!finding)
		return;
	was_free = !finding->kind[0];
	is_new = was_free || finding->subject != subject;
	reworded = !streq(finding->message, message);
	if (is_new)
		*finding = (struct finding){ .subject = subject, .at_ms = wall_ms() };
	logs = for_log && !finding->for_log;
	finding->for_log |= for_log;
	COPY(finding->kind, look->kind->name);
	ABBREVIATE(finding->message, "%s", message);
	ABBREVIATE(finding->advice, "%s", advice);
	if (!run)
		return;
	bit = UINT32_C(1) << (finding - look->findings->list);
	run->unsaved |= is_new || reworded || logs;
	/* One that only replaces another is no event, or a container could flood them. */
	if (was_free || (is_new && for_log && run->init_ended))
		run->new_findings |= bit;
	if (is_new)
		run->unlogged_findings &= ~bit;
	if (logs)
		run->unlogged_findings |= bit;
}
