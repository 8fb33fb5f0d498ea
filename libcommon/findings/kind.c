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

bool look_sees_failure(const struct look *look)
{
	const struct record *record = look->record;

	return (look->time & LOOK_AT_EXIT) && record->initiator == INITIATOR_NONE &&
	       record->cause != CAUSE_OOM && record->wait_status != 0;
}

/* On v1, for a controller in which the job has no cgroup of its own. */
static int open_callers_cgroup(const struct look *look, const char *controller)
{
	const struct cgroup_dir *dir;
	struct cgroup_id id;
	uint64_t inode;

	if (cgroup_id_read(look->processes->init.proc_dir, "cgroup", &id) < 0 ||
	    !(dir = cgroup_id_find(&id, controller)))
		return -ENOENT;
	return cgroup_path_open(cgroup_dir_controllers(&id, dir), cgroup_dir_path(&id, dir), &inode);
}

int look_open_cgroup(const struct look *look, const char *controller, bool *ret_own)
{
	const struct cgroup_id *id = &look->record->cgroup;
	const struct cgroup_dir *v1 = cgroup_id_find(id, controller);
	int callers = -ENOENT;

	if (!v1 && look->record->integration == INTEGRATION_JOB)
		callers = open_callers_cgroup(look, controller);
	*ret_own = callers < 0;
	if (callers >= 0)
		return callers;
	return v1 ? cgroup_dir_open(id, v1) : subdir_open(look->processes->cgroup.dirs[CGROUP_UNIFIED], ".");
}

void look_in_helper(void *context)
{
	const struct helper_look *job = context;
	const struct record *record = job->look.record;
	struct look look = job->look;
	struct run_processes processes;

	look.run = NULL;
	look.processes = &processes;
	if (run_processes_open(&processes, job->store, &record->run, record->boot_id, &record->init,
	                       &record->cgroup) == 0)
		job->function(&look);
}

int look_start_helper(struct look *look, struct helper *helper, uint64_t limit_ms,
                      void (*function)(struct look *look))
{
	struct helper_look job = { look->run->store, *look, function };

	job.look.findings = helper_share(helper, sizeof(struct findings));
	if (!job.look.findings)
		return -ENOMEM;
	return watched_start_helper(look->run, helper, limit_ms, look_in_helper, &job, -1);
}

void look_collect_helper(struct look *look, struct helper *helper)
{
	const struct findings *found = helper->result;

	if (helper_collect(helper)) {
		for (const struct finding *fresh = found->list; fresh < found->list + found->count; fresh++)
			if (fresh->message[0])
				finding_add(look, fresh->subject, fresh->for_log, fresh->message,
				            fresh->advice);
		helper_done(helper);
	} else if (helper_is_running(helper)) {
		watched_wake_by(look->run, helper->deadline_ms);
		look->awaits_helper = true;
	}
}
