/* SPDX-License-Identifier: Apache-2.0 */
#include "report/task_groups.h"

#include <inttypes.h>

#define NAMED_MAX 8

/* A reason may end with the file, which differs between tasks that wait for the same thing. */
static size_t length_without_file(const char *reason)
{
	const char *clause = strstr(reason, REASON_FILE_CLAUSE);

	return clause ? (size_t)(clause - reason) : strlen(reason);
}

static bool share_reason(const struct survivor *a, const struct survivor *b)
{
	size_t length = length_without_file(a->reason);

	return length == length_without_file(b->reason) && strncmp(a->reason, b->reason, length) == 0;
}

/* "host pids 7, 8 'reader', 9 'cat'": a name follows the last of the pids that have it. */
static void add_members(struct text *text, const struct survivor *const *members, unsigned count)
{
	unsigned named = MIN(count, NAMED_MAX);

	text_addf(text, "host pid%s ", plural(count));
	for (unsigned i = 0; i < named; i++) {
		text_addf(text, "%s%d", i > 0 ? ", " : "", members[i]->pid);
		if (i + 1 == named || !streq(members[i]->comm, members[i + 1]->comm))
			text_addf(text, " '%s'", members[i]->comm);
	}
	if (count > named)
		text_addf(text, " and %u more", count - named);
}

void report_waiting(struct text *text, const struct survivors *tasks)
{
	if (tasks->total > 0)
		text_addf(text, " %" PRIu64 " of its tasks %s waiting in the kernel.", tasks->total,
		          tasks->total == 1 ? "is" : "are");
}

bool report_task_group(struct text *text, const struct survivors *tasks, unsigned index)
{
	const struct survivor *first = &tasks->list[index], *members[SURVIVORS_MAX] = { first };
	bool same_wait = true, same_file = true;
	unsigned count = 1;

	for (unsigned i = 0; i < tasks->count; i++) {
		const struct survivor *task = &tasks->list[i];

		if (i == index || !share_reason(first, task))
			continue;
		if (i < index)
			return false;
		members[count++] = task;
		same_wait &= streq(task->state, first->state) && streq(task->wchan, first->wchan);
		same_file &= streq(task->reason, first->reason);
	}
	add_members(text, members, count);
	if (same_wait)
		text_addf(text, ", state %s%s%s", first->state, first->wchan[0] ? " in " : "", first->wchan);
	text_addf(text, ": %s%s", first->reason,
	          !same_file && strstr(first->reason, REASON_FILE_CLAUSE) ? " and other files" : "");
	return true;
}
