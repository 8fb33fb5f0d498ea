/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/oom_log.h"

#include <limits.h>

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/ownership.h"

/* The kernel gives its first namespaces fixed inodes. */
#define FIRST_CGROUP_NAMESPACE 0xeffffffbU
#define FIRST_PID_NAMESPACE 0xeffffffcU
#define PRIORITIES_PER_FACILITY 8
#define RECORDS_PER_READ_MAX 65536

void oom_log_open(struct oom_log *log, const char *path, pid_t init)
{
	cleanup_close int self = file_open(AT_FDCWD, "/proc/self", O_PATH);

	*log = (struct oom_log){
		.fd = file_open(AT_FDCWD, "/dev/kmsg", O_RDONLY | O_NONBLOCK),
		.path = path,
		.path_is_whole = proc_namespace(self, "cgroup") == FIRST_CGROUP_NAMESPACE,
		.init = proc_namespace(self, "pid") == FIRST_PID_NAMESPACE ? init : 0,
	};
	if (log->fd >= 0)
		lseek(log->fd, 0, SEEK_END);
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

/* In place. The log writes a backslash, and every byte outside printable ASCII, as \xNN. */
static void unescape(char *string)
{
	char *out = string;

	for (const char *at = string; *at; at++) {
		char digits[3] = "";
		const char *cursor = digits;
		uint64_t code;

		if (skip_prefix(at, "\\x"))
			COPY(digits, at + 2);
		if (parse_digits(&cursor, 16, &code) == 0 && cursor == digits + 2) {
			*out++ = (char)code;
			at += 3;
		} else {
			*out++ = *at;
		}
	}
	*out = '\0';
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
	/* A neighbour can spell our path in its own cgroups' names, but not so that its limit lies above us.
	 */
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

void oom_log_parse(struct oom_log *log, char *record)
{
	const char *cursor = record;
	char *message = strchr(record, ';');
	uint64_t priority;
	bool at_a_limit;

	/* Programs can write to the log too, but never with the kernel's facility. */
	if (!message || parse_digits(&cursor, 10, &priority) < 0 || priority >= PRIORITIES_PER_FACILITY)
		return;
	message++;
	*strchrnul(message, '\n') = '\0';
	unescape(message);
	at_a_limit = skip_prefix(message, "Memory cgroup out of memory");
	if (skip_prefix(message, "oom-kill:"))
		parse_summary(log, message);
	else if (skip_prefix(message, "Out of memory and no killable"))
		log->unplaced = 0; /* That may be what became of our own time at the limit. */
	else if ((at_a_limit || skip_prefix(message, "Out of memory")) &&
	         (message = cut_at(message, ": Killed process ", false)))
		parse_kill(log, message, at_a_limit);
	else if (message)
		oom_report_parse(&log->report, message);
}

void oom_log_read(struct oom_log *log)
{
	char record[8 * KIB];

	for (int i = 0; log->fd >= 0 && i < RECORDS_PER_READ_MAX; i++) {
		int length = or_errno(read(log->fd, record, sizeof(record) - 1));

		/* The log has wrapped past our place; the next read goes on from its oldest record. */
		if (length == -EPIPE)
			continue;
		if (length <= 0)
			return;
		record[length] = '\0';
		oom_log_parse(log, record);
	}
}
