/* SPDX-License-Identifier: Apache-2.0 */
#include "findings/deaths.h"

#include <signal.h>
#include <sys/wait.h>

#include "cgroup/members.h"
#include "sys/kernel_log.h"

#define TASKS_MAX 4096
#define FOLLOWED_MAX 32
#define LIST_GAP_MIN_MS 100
#define RECORDS_PER_POLL_MAX 65536
/* A wait status or a failed exit this soon after a crash is taken for its result. */
#define RECENT_MS (10 * SECOND_MS)

/* With up to some hundred threads, one page of it is used. */
struct known_tasks {
	struct death last;
	uint64_t last_ms;
	unsigned followed_count, count;
	struct followed {
		int32_t pid;
		int pidfd;
		char comm[TASK_NAME_SIZE];
	} followed[FOLLOWED_MAX];
	int32_t ids[TASKS_MAX]; /* of every thread but init's first */
};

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

static void unfollow(struct known_tasks *known, unsigned index)
{
	close(known->followed[index].pidfd);
	known->followed[index] = known->followed[--known->followed_count];
}

static void drop_known(struct death_watch *watch)
{
	while (watch->known && watch->known->followed_count > 0)
		unfollow(watch->known, 0);
	pages_free(watch->known, sizeof(*watch->known));
	watch->known = NULL;
}

void death_watch_close(struct death_watch *watch)
{
	drop_known(watch);
	close_fd(&watch->log);
}

/* NULL without memory. */
static struct known_tasks *ensure_known(struct death_watch *watch)
{
	watch->known = watch->known ?: pages_new(sizeof(*watch->known));
	return watch->known;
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
	struct known_tasks *known = ensure_known(search->watch);

	if (known) {
		known->last = *death;
		known->last_ms = search->watch->run->now_ms;
	}
	search->found(death, search->context);
}

/* The last death, or NULL if that was long ago. */
static const struct death *recent_death(const struct death_watch *watch)
{
	const struct known_tasks *known = watch->known;

	return known && known->last_ms > 0 && watch->run->now_ms - known->last_ms < RECENT_MS ? &known->last
	                                                                                      : NULL;
}

/* What the kernel has logged of a death, or NULL. It names the thread, so the pids can differ. */
static const struct death *logged_death(const struct death_watch *watch, pid_t pid, int signal)
{
	const struct death *last = watch->known ? &watch->known->last : NULL;

	if (!last || last->evidence != DEATH_LOGGED || last->report.signal != signal)
		return NULL;
	return last->report.pid == pid ? last : recent_death(watch);
}

static int is_pid(pid_t pid, void *wanted)
{
	return pid == *(const pid_t *)wanted;
}

static bool is_listed(const struct death_watch *watch, pid_t pid)
{
	for (unsigned i = 0; watch->known && i < watch->known->count; i++)
		if (watch->known->ids[i] == pid)
			return true;
	return false;
}

/* The list is one check old at most, unless the run was idle, and then no task has left it. */
static bool is_own_task(const struct death_watch *watch, pid_t pid)
{
	const struct watched_run *run = watch->run;

	if (is_listed(watch, pid))
		return true;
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
	const struct death *last = recent_death(watch);
	bool follows_status;

	if (!message || !crash_report_parse(message, &death.report))
		return;
	/* A kernel thread prints the audit lines, and can be later than the exit. */
	follows_status = last && last->evidence == DEATH_STATUS && last->report.pid == death.report.pid &&
	                 last->report.signal == death.report.signal;
	death.ended_run = follows_status && last->ended_run;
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
	struct known_tasks *known = watch->known;

	for (unsigned i = known ? known->followed_count : 0; i-- > 0;) {
		struct followed *followed = &known->followed[i];
		int status = examine(followed),
		    signal = status > 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
		struct death death = { DEATH_STATUS, .report = { followed->pid, signal } };

		if (status == -EAGAIN)
			continue;
		COPY(death.report.comm, followed->comm);
		if (is_crash_signal(watch->run, signal) && !logged_death(watch, followed->pid, signal))
			tell(search, &death);
		unfollow(known, i);
	}
}

static void check_init(const struct search *search)
{
	struct death_watch *watch = search->watch;
	const struct record *record = &watch->run->record;
	int status = record->wait_status, signal = status > 0 ? exit_code_of(status) - 128 : 0;
	bool signalled = status > 0 && WIFSIGNALED(status);
	const struct death *seen =
		signalled ? logged_death(watch, record->init.pid, signal) : recent_death(watch);
	struct death death = { DEATH_EXIT_CODE, .report.signal = signal };

	if (!is_crash_signal(watch->run, signal)) {
		if (!seen || status == 0 || record->initiator != INITIATOR_NONE)
			return;
		death = *seen;
	} else if (seen && seen->report.signal == signal) {
		death = *seen;
	} else if (signalled) {
		death = (struct death){ DEATH_STATUS, .report = { record->init.pid, signal } };
		COPY(death.report.comm, watch->init_comm);
	}
	death.ended_run = true;
	tell(search, &death);
}

static int keep_task(pid_t pid, void *context)
{
	struct death_watch *watch = context;
	struct known_tasks *known = pid == watch->run->record.init.pid ? NULL : ensure_known(watch);

	if (!known)
		return 0;
	watch->tasks_hash = watch->tasks_hash * 1000003 + (uint64_t)pid;
	known->ids[known->count++] = pid;
	return known->count == TASKS_MAX;
}

/* An exec's status goes to its client. Following it would also keep a descriptor after its end. */
static bool is_exec(const struct death_watch *watch, const struct process *process)
{
	pid_t init = watch->run->record.init.pid, session = getsid(process->pid);
	struct task_status status;

	/* An exec leads a session of its own, which spares most others a read of their status; see
	 * oom/usage.h. */
	if (session != process->pid && (session == init || is_listed(watch, session)))
		return false;
	if (!watch->run->record.own_pid_namespace || task_status_read(process->proc_dir, ".", &status) < 0)
		return false;
	return status.parent != init && !is_listed(watch, status.parent);
}

static int follow(pid_t pid, void *context)
{
	struct death_watch *watch = context;
	struct known_tasks *known = watch->known;
	struct followed *followed = known->followed;
	cleanup_process struct process process = PROCESS_NONE;

	for (; followed < known->followed + known->followed_count; followed++)
		if (followed->pid == pid)
			return 0;
	if (known->followed_count == FOLLOWED_MAX)
		return 1;
	if (pid == watch->run->record.init.pid || process_open_pid(&process, pid) < 0 || process.pidfd < 0 ||
	    is_exec(watch, &process))
		return 0;
	*followed = (struct followed){ pid, take_fd(&process.pidfd) };
	read_comm(process.proc_dir, followed->comm);
	known->followed_count++;
	return 0;
}

static void forget_tasks(struct death_watch *watch)
{
	watch->tasks_hash = 0;
	if (watch->known)
		watch->known->count = 0;
}

static void list_tasks(struct death_watch *watch)
{
	const struct cgroup *cgroup = &processes_of(watch)->cgroup;
	uint64_t before = watch->tasks_hash;

	watch->listed_ms = watch->run->now_ms;
	forget_tasks(watch);
	cgroup_each_task(cgroup, keep_task, watch);
	/* Following may read a new process's status, so it is left to the next listing. */
	if (watched_expects_oom_kill(watch->run))
		watch->tasks_hash = before;
	if (watch->known && watch->known->count > 0 && watch->tasks_hash != before)
		cgroup_each_pid(cgroup, follow, watch);
	/* The runtime's own threads come first, so every run has needed the page once. */
	if (watch->known && watch->known->count + watch->known->followed_count == 0 && !recent_death(watch))
		drop_known(watch);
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
		forget_tasks(watch);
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
