/* SPDX-License-Identifier: Apache-2.0 */
#include "oom/kernel_report.h"

#include <limits.h>
#include <linux/major.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/ownership.h"
#include "sys/kernel_log.h"

/* After the pid come uid, tgid, total_vm and rss. What follows those differs between kernels. */
#define RSS_COLUMN 3

static uint32_t as_pages(uint64_t pages)
{
	return pages < UINT32_MAX ? (uint32_t)pages : UINT32_MAX;
}

/* "[  pid  ]   uid  tgid total_vm      rss pgtables_bytes swapents oom_score_adj name" */
static void parse_heading(struct oom_report *report, const char *titles)
{
	char title[32];

	report->stage = REPORT_TABLE;
	report->task_count = report->columns = 0;
	while (next_word(&titles, " ", title, sizeof(title)) && !streq(title, "name"))
		report->columns++;
}

static void keep_if_large(struct oom_report *report, const struct logged_task *task)
{
	struct logged_task *least = report->tasks;

	if (report->task_count < ARRAY_SIZE(report->tasks)) {
		report->tasks[report->task_count++] = *task;
		return;
	}
	for (size_t i = 1; i < ARRAY_SIZE(report->tasks); i++)
		if (report->tasks[i].rss_pages < least->rss_pages)
			least = &report->tasks[i];
	if (task->rss_pages > least->rss_pages)
		*least = *task;
}

/* "[  21854]     0 21854     8720     8256   106496        0          -997 NAME". The task chooses NAME. */
static void parse_row(struct oom_report *report, const char *cursor)
{
	struct logged_task task = {};
	uint64_t number;

	cursor += strspn(cursor, "[ ");
	if (parse_digits(&cursor, 10, &number) < 0 || number == 0 || number > INT_MAX || *cursor++ != ']')
		return;
	task.pid = (int32_t)number;
	for (unsigned column = 0; column < report->columns; column++) {
		cursor += strspn(cursor, " -");
		if (parse_digits(&cursor, 10, &number) < 0)
			return;
		if (column == RSS_COLUMN)
			task.rss_pages = as_pages(number);
	}
	if (*cursor != ' ')
		return;
	COPY(task.name, cursor + 1);
	keep_if_large(report, &task);
}

static void begin(struct oom_report *report)
{
	report->stage = REPORT_FIGURES;
	report->stat = (struct memory_stat){};
	report->task_count = 0;
}

/* Parses any kernel message. A report that is ours stays until it is cleared. */
static void oom_report_parse(struct oom_report *report, const char *message)
{
	const char *rest;
	uint64_t kib;

	if (report->stage == REPORT_OURS)
		return;
	if (skip_prefix(message, "memory: usage "))
		begin(report);
	else if (report->stage == REPORT_NONE)
		return;
	else if ((rest = skip_prefix(message, "[  pid  ]") ?: skip_prefix(message, "[ pid ]")))
		parse_heading(report, rest);
	else if (report->stage == REPORT_TABLE && message[0] == '[')
		parse_row(report, message);
	else if ((rest = skip_prefix(message, "kmem: usage ")) && parse_digits(&rest, 10, &kib) == 0)
		report->stat.kernel = as_pages(kib) * KIB;
	else if ((rest = skip_prefix(message, "swap: usage ")) && parse_digits(&rest, 10, &kib) == 0)
		report->stat.swap = as_pages(kib) * KIB;
	else if (report->stage == REPORT_FIGURES)
		memory_stat_parse(&report->stat, message);
}

/* For the summary line. */
static void oom_report_end(struct oom_report *report, bool ours)
{
	if (report->stage != REPORT_OURS)
		report->stage = ours && report->stage != REPORT_NONE ? REPORT_OURS : REPORT_NONE;
}

/* `sizes` is the end of a kill's line: "...kB, anon-rss:32320kB, file-rss:4kB, shmem-rss:700kB...". */
static void oom_report_add_kill(struct oom_report *report, pid_t pid, const char *name, const char *sizes,
                                bool ours)
{
	struct logged_task *task =
		ours ? &report->victim : &report->unplaced[report->unplaced_count++ % LOGGED_KILLS_MAX];
	uint64_t pages = 0, kib;

	while ((sizes = strstr(sizes, "-rss:"))) {
		sizes += strlen("-rss:");
		if (parse_digits(&sizes, 10, &kib) == 0)
			pages += as_pages(kib / ((size_t)getpagesize() / KIB));
	}
	*task = (struct logged_task){ pid, as_pages(pages) };
	COPY(task->name, name);
}

/* The kernel gives its first namespaces fixed inodes. */
#define FIRST_CGROUP_NAMESPACE 0xeffffffbU
#define RECORDS_PER_READ_MAX 65536
#define KMSG_MINOR 11

void oom_log_open(struct oom_log *log, const char *path, pid_t init)
{
	cleanup_close int self = file_open(AT_FDCWD, "/proc/self", O_PATH);

	*log = (struct oom_log){
		.fd = kernel_log_open(),
		.path = path,
		.path_is_whole = proc_namespace(self, "cgroup") == FIRST_CGROUP_NAMESPACE,
		.init = kernel_log_has_our_pids() ? init : 0,
	};
	if (log->fd >= 0)
		lseek(log->fd, 0, SEEK_END);
}

bool oom_log_is_readable(const struct oom_log *log)
{
	struct stat status;

	return fstat(log->fd, &status) == 0 && status.st_rdev == makedev(MEM_MAJOR, KMSG_MINOR);
}

void oom_log_forget(struct oom_log *log, bool keep_unplaced)
{
	log->kills = 0;
	if (!keep_unplaced)
		log->unplaced = 0;
	if (log->kill_follows)
		return;
	log->limit = OOM_LIMIT_NONE;
	log->victim_pid = 0;
	log->victim[0] = '\0';
}

void oom_log_forget_report(struct oom_log *log)
{
	if (log->kill_follows || log->unplaced > 0)
		return;
	log->report.victim.pid = 0;
	log->report.unplaced_count = 0;
	if (log->report.stage == REPORT_OURS)
		log->report.stage = REPORT_NONE;
}

/* What follows the container's path in one of the kernel's, or NULL if that lies elsewhere. */
static const char *below_container(const struct oom_log *log, const char *path)
{
	const char *found = strstr(path, log->path);

	if (!found || (log->path_is_whole && found != path) || !path_is_within(found, log->path))
		return NULL;
	return found + strlen(log->path);
}

static enum oom_limit classify(const struct oom_log *log, const char *limit_path)
{
	const char *rest = limit_path ? below_container(log, limit_path) : NULL;

	if (!rest)
		return limit_path ? OOM_LIMIT_PARENT : OOM_LIMIT_HOST;
	if (!*rest || (cgroup_has_payload(log->path) && streq(rest, "/" CGROUP_PAYLOAD)))
		return OOM_LIMIT_CONTAINER;
	return OOM_LIMIT_NESTED;
}

/* Ends the line before ",KEY=" and returns the value. */
static char *cut_at(char *line, const char *key, bool last)
{
	char *found = strstr(line, key);

	for (char *later; last && found && (later = strstr(found + 1, key));)
		found = later;
	if (!found)
		return NULL;
	*found = '\0';
	return found + strlen(key);
}

static pid_t read_pid(const char *digits)
{
	uint64_t pid = 0;

	return digits && parse_digits(&digits, 10, &pid) == 0 && pid <= INT_MAX ? (pid_t)pid : 0;
}

static void note_victim(struct oom_log *log, pid_t pid, const char *name)
{
	COPY(log->victim, name);
	log->victim_pid = log->init ? pid : 0;
}

/* "oom-kill:...,oom_memcg=PATH,task_memcg=PATH,task=NAME,pid=N,uid=N". The victim chooses NAME. */
static void parse_summary(struct oom_log *log, char *line)
{
	pid_t pid = read_pid(cut_at(line, ",pid=", true));
	const char *name = cut_at(line, ",task=", false);
	const char *task_path = cut_at(line, ",task_memcg=", false);
	const char *limit_path = cut_at(line, ",oom_memcg=", false);

	log->summarised = pid;
	/* A neighbour can spell our path in its cgroups' names, but not put its limit above us. */
	log->kill_follows = name && task_path && below_container(log, task_path) &&
	                    (!limit_path || path_is_within(task_path, limit_path));
	/* The table of a parent's limit, or the host's, has the neighbours' processes too. */
	oom_report_end(&log->report, log->kill_follows && classify(log, limit_path) == OOM_LIMIT_CONTAINER);
	if (!log->kill_follows)
		return;
	note_victim(log, pid, name);
	if (log->limit == OOM_LIMIT_NONE || log->limit == OOM_LIMIT_NESTED)
		log->limit = classify(log, limit_path);
}

/* "N (NAME) total-vm:..." */
static void parse_kill(struct oom_log *log, char *line, bool at_a_limit)
{
	pid_t pid = read_pid(line);
	const char *sizes = cut_at(line, ") total-vm:", true), *name = sizes ? strchr(line, '(') : NULL;

	if (!name)
		return;
	if (pid != log->summarised || log->kill_follows)
		oom_report_add_kill(&log->report, pid, name + 1, sizes,
		                    pid == log->summarised || pid == log->init);
	if (pid == log->summarised) {
		log->kills += log->kill_follows;
	} else if (pid == log->init) {
		note_victim(log, pid, name + 1);
		log->kills++;
	} else {
		log->unplaced += at_a_limit;
	}
	log->kill_follows = false;
}

/* "PATH are going to be killed due to memory.oom.group set" follows the line of the chosen victim. */
static void parse_group_kill(struct oom_log *log, char *line)
{
	struct oom_report *report = &log->report;

	if (!cut_at(line, " are going to be killed", true) || classify(log, line) != OOM_LIMIT_CONTAINER)
		return;
	log->group_killed = true;
	/* This line locates a kill whose summary the rate limit has dropped. */
	if (log->kills == 0 && log->unplaced > 0 && report->unplaced_count > 0) {
		report->victim = report->unplaced[(report->unplaced_count - 1) % LOGGED_KILLS_MAX];
		note_victim(log, report->victim.pid, report->victim.name);
		log->kills++;
	}
}

void oom_log_parse(struct oom_log *log, char *record)
{
	char *message = kernel_log_message(record, NULL);
	bool at_a_limit;

	if (!message || log->group_killed)
		return;
	at_a_limit = skip_prefix(message, "Memory cgroup out of memory");
	if (skip_prefix(message, "oom-kill:"))
		parse_summary(log, message);
	else if (log->sets_group && skip_prefix(message, "Tasks in "))
		parse_group_kill(log, message + strlen("Tasks in "));
	else if (skip_prefix(message, "Out of memory and no killable"))
		log->unplaced = 0; /* That kill may explain our own event at the limit. */
	else if ((at_a_limit || skip_prefix(message, "Out of memory")) &&
	         (message = cut_at(message, ": Killed process ", false)))
		parse_kill(log, message, at_a_limit);
	else if (message)
		oom_report_parse(&log->report, message);
}

static void parse_record(char *record, void *log)
{
	oom_log_parse(log, record);
}

void oom_log_read(struct oom_log *log)
{
	kernel_log_read(log->fd, RECORDS_PER_READ_MAX, parse_record, log);
}
