/* SPDX-License-Identifier: Apache-2.0 */
#include "findings/deaths.h"

#include <signal.h>
#include <sys/wait.h>

#include "cgroup/members.h"
#include "sys/kernel_log.h"

#define MORE_TASKS_MAX 4096
#define MORE_TASKS_SIZE (MORE_TASKS_MAX * sizeof(int32_t))
#define LIST_GAP_MIN_MS 100
#define RECORDS_PER_POLL_MAX 65536
/* A wait status or a failed exit this soon after a crash is taken for its result. */
#define RECENT_MS (10 * SECOND_MS)

struct search {
	struct death_watch *watch;
	death_fn found;
	void *context;
};

void death_watch_open(struct death_watch *watch, struct watched_run *run)
{
	watch->run = run;
	watch->log = kernel_log_has_our_pids() ? kernel_log_open() : -1;
	if (watch->log >= 0)
		lseek(watch->log, 0, SEEK_END);
}

static void unfollow(struct death_watch *watch, unsigned index)
{
	close(watch->followed[index].pidfd);
	watch->followed[index] = watch->followed[--watch->followed_count];
}

void death_watch_close(struct death_watch *watch)
{
	while (watch->followed_count > 0)
		unfollow(watch, 0);
	close_fd(&watch->log);
	pages_free(watch->more_tasks, MORE_TASKS_SIZE);
	watch->more_tasks = NULL;
}

static const struct run_processes *processes_of(const struct death_watch *watch)
{
	return &watch->run->termination.processes;
}

/* A signal that somebody has asked for is no crash. */
static bool is_crash_signal(const struct watched_run *run, int signal)
{
	switch (signal) {
	case SIGILL:
	case SIGTRAP:
	case SIGABRT:
	case SIGBUS:
	case SIGFPE:
	case SIGSEGV:
	case SIGSYS:
		return signal != run->record.stop_signal && !(run->engine_signals & signal_bit(signal));
	default:
		return false;
	}
}

static void tell(const struct search *search, const struct death *death)
{
	search->watch->last = *death;
	search->watch->last_ms = search->watch->run->now_ms;
	search->found(death, search->context);
}

static bool last_is_recent(const struct death_watch *watch)
{
	return watch->last_ms > 0 && watch->run->now_ms - watch->last_ms < RECENT_MS;
}

/* The log names the thread and a status the process, so their pids can differ. */
static bool was_logged(const struct death_watch *watch, pid_t pid, int signal)
{
	const struct death *last = &watch->last;

	return last->evidence == DEATH_LOGGED && last->report.signal == signal &&
	       (last->report.pid == pid || last_is_recent(watch));
}

static int32_t *task_slot(struct death_watch *watch, unsigned index)
{
	if (index < ARRAY_SIZE(watch->few_tasks))
		return &watch->few_tasks[index];
	index -= ARRAY_SIZE(watch->few_tasks);
	watch->more_tasks = watch->more_tasks ?: pages_new(MORE_TASKS_SIZE);
	return watch->more_tasks && index < MORE_TASKS_MAX ? &watch->more_tasks[index] : NULL;
}

static int is_pid(pid_t pid, void *wanted)
{
	return pid == *(const pid_t *)wanted;
}

/* The list is one check old at most, unless the run was idle, and then no task has left it. */
static bool is_own_task(struct death_watch *watch, pid_t pid)
{
	const struct watched_run *run = watch->run;

	for (unsigned i = 0; i < watch->task_count; i++) {
		const int32_t *slot = task_slot(watch, i);

		if (slot && *slot == pid)
			return true;
	}
	if (pid == run->record.init.pid)
		return !watch->saw_init_end;
	return run->record.state != STATE_EXITED &&
	       cgroup_each_task(&processes_of(watch)->cgroup, is_pid, &pid) > 0;
}

static void take_record(char *record, void *context)
{
	const struct search *search = context;
	struct death_watch *watch = search->watch;
	const char *message = kernel_log_message(record, NULL);
	struct death death = { DEATH_LOGGED };
	bool follows_status;

	if (!message || !crash_report_parse(message, &death.report))
		return;
	/* A kernel thread prints the audit lines, and can be later than the exit. */
	follows_status = watch->last.evidence == DEATH_STATUS && watch->last.report.pid == death.report.pid &&
	                 watch->last.report.signal == death.report.signal && last_is_recent(watch);
	death.ended_run = follows_status && watch->last.ended_run;
	if (follows_status || is_own_task(watch, death.report.pid))
		tell(search, &death);
}

/* Leaves the name as it is if the process has gone. */
static void read_comm(int proc_dir, char comm[static TASK_NAME_SIZE])
{
	char text[COMM_SIZE];
	int length = file_read(proc_dir, "comm", text, sizeof(text));

	if (length <= 0)
		return;
	text[length - 1] = '\0';
	/* The runtime's own name, before it executes the workload. */
	string_copy(comm, TASK_NAME_SIZE, skip_prefix(text, "runc:[") ? "" : text);
}

/* Reads the name again. Gives the wait status, -EAGAIN while it lives, or -ENODATA. */
static int examine(struct followed *followed)
{
	cleanup_close int dir = proc_open(followed->pid);
	struct process process = { followed->pid, -1, followed->pidfd };

	/* Once it has been reaped, the directory can be another process's. */
	if (!process_is_dead(&process) || process_signal(&process, 0) == 0)
		process.proc_dir = dir;
	read_comm(process.proc_dir, followed->comm);
	return process_is_dead(&process) ? process_wait_status(&process) : -EAGAIN;
}

static void check_followed(const struct search *search)
{
	struct death_watch *watch = search->watch;

	for (unsigned i = watch->followed_count; i-- > 0;) {
		struct followed *followed = &watch->followed[i];
		int status = examine(followed),
		    signal = status > 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
		struct death death = { DEATH_STATUS, .report = { followed->pid, signal } };

		if (status == -EAGAIN)
			continue;
		COPY(death.report.comm, followed->comm);
		if (is_crash_signal(watch->run, signal) && !was_logged(watch, followed->pid, signal))
			tell(search, &death);
		unfollow(watch, i);
	}
}

static void check_init(const struct search *search)
{
	struct death_watch *watch = search->watch;
	const struct record *record = &watch->run->record;
	int status = record->wait_status, signal = status > 0 ? exit_code_of(status) - 128 : 0;
	bool signalled = status > 0 && WIFSIGNALED(status);
	struct death death = watch->last;

	if (!is_crash_signal(watch->run, signal)) {
		if (status == 0 || record->initiator != INITIATOR_NONE || !last_is_recent(watch))
			return;
	} else if (signalled && !was_logged(watch, record->init.pid, signal)) {
		death = (struct death){ DEATH_STATUS, .report = { record->init.pid, signal } };
		COPY(death.report.comm, watch->init_comm);
	} else if (!signalled && !(death.report.signal == signal && last_is_recent(watch))) {
		death = (struct death){ DEATH_EXIT_CODE, .report.signal = signal };
	}
	death.ended_run = true;
	tell(search, &death);
}

static int keep_task(pid_t pid, void *context)
{
	struct death_watch *watch = context;
	int32_t *slot = watch->log >= 0 ? task_slot(watch, watch->task_count) : NULL;

	watch->tasks_hash = watch->tasks_hash * 1000003 + (uint64_t)pid;
	if (slot) {
		*slot = pid;
		watch->task_count++;
	}
	return 0;
}

static int follow(pid_t pid, void *context)
{
	struct death_watch *watch = context;
	struct followed *followed = watch->followed;
	cleanup_process struct process process = PROCESS_NONE;

	for (; followed < watch->followed + watch->followed_count; followed++)
		if (followed->pid == pid)
			return 0;
	if (watch->followed_count == FOLLOWED_MAX)
		return 1;
	if (pid == watch->run->record.init.pid || process_open_pid(&process, pid) < 0 || process.pidfd < 0)
		return 0;
	*followed = (struct followed){ pid, take_fd(&process.pidfd) };
	read_comm(process.proc_dir, followed->comm);
	watch->followed_count++;
	return 0;
}

static void list_tasks(struct death_watch *watch)
{
	const struct cgroup *cgroup = &processes_of(watch)->cgroup;
	uint64_t before = watch->tasks_hash;

	watch->listed_ms = watch->run->now_ms;
	watch->tasks_hash = watch->task_count = 0;
	cgroup_each_task(cgroup, keep_task, watch);
	if (watch->tasks_hash != before && watch->tasks_hash != (uint64_t)watch->run->record.init.pid)
		cgroup_each_pid(cgroup, follow, watch);
}

void death_watch_poll(struct death_watch *watch, bool periodic, death_fn found, void *context)
{
	const struct watched_run *run = watch->run;
	struct search search = { watch, found, context };
	bool exited = run->record.state == STATE_EXITED;
	bool init_ends =
		!watch->saw_init_end && (exited || (run->init_ended && run->record.wait_status >= 0));

	if (!periodic && !init_ends && !exited && run->now_ms - watch->listed_ms < LIST_GAP_MIN_MS)
		return;
	/* Before the list is read again, since a task that has died is only in the old one. */
	if (watch->log >= 0)
		kernel_log_read(watch->log, RECORDS_PER_POLL_MAX, take_record, &search);
	check_followed(&search);
	/* The first poll can come before the runtime has executed the workload. */
	if (!watch->saw_init_end && (watch->listed_ms > 0 || init_ends))
		read_comm(processes_of(watch)->init.proc_dir, watch->init_comm);
	if (init_ends) {
		watch->saw_init_end = true;
		check_init(&search);
	}
	if (exited)
		watch->task_count = 0;
	else
		list_tasks(watch);
}

void death_add_process(struct text *text, const struct death *death, const struct record *record)
{
	const struct crash_report *report = &death->report;
	bool is_init = report->pid == record->init.pid;

	if (death->evidence == DEATH_LOGGED)
		text_addf(text, "'%s' (host pid %d)", report->comm, report->pid);
	else if (is_init)
		text_addf(text, "Its %s", record_init_noun(record));
	else
		text_addf(text, "Host pid %d", report->pid);
	if (death->evidence == DEATH_STATUS && report->comm[0])
		text_addf(text, ", last seen as '%s',", report->comm);
}
