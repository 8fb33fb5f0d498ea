/* SPDX-License-Identifier: Apache-2.0 */
#include "admitter.h"

#include <grp.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "cli.h"
#include "config/host.h"
#include "lifecycle/job.h"
#include "report/container_log.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/confine.h"
#include "watcher/process.h"

static int job_socket = -1;

bool is_admitter(void)
{
	return getenv(ADMITTER_VARIABLE) && geteuid() == 0;
}

/* It never waits for the member, who may not be reading. */
static int reply(enum job_reply kind, const char *text)
{
	char tag = (char)kind;
	struct iovec parts[] = { { &tag, 1 }, { (char *)text, strlen(text) } };
	const struct msghdr packet = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };

	return or_errno(sendmsg(job_socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static int tell_waiting(const char *status)
{
	if (status)
		reply(JOB_WAITING, status);
	return poll(&(struct pollfd){ job_socket, POLLRDHUP }, 1, 0) > 0 ? -ECANCELED : 0;
}

/*
 * A pid is not given out again while a process group has that number. This process stays in the job's group,
 * so whatever the member does, the pid means their own process or none.
 */
static int identify_job(struct job *job, struct error *error)
{
	job->pid = getppid();
	job->uid = getuid();
	if (job->pid <= 0 || getpgrp() != job->pid || process_real_uid(job->pid) != job->uid)
		return fail(error, -EPERM, "only `quietus run` can ask for this");
	/* Under sudo, it is still the job of whoever logged in. */
	if (job->uid == 0 && process_login_uid(job->pid) != UINT64_MAX)
		job->uid = process_login_uid(job->pid);
	return 0;
}

/* Only a stream that the member can write, with no server to wait for, and that hides who wrote. */
static int find_log(void)
{
	int flags = fcntl(STDERR_FILENO, F_GETFL);
	struct statfs filesystem;
	struct process_id self;
	struct stat status;

	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || fstatfs(STDERR_FILENO, &filesystem) < 0 ||
	    filesystem.f_type == FUSE_SUPER_MAGIC || fstat(STDERR_FILENO, &status) < 0 ||
	    S_ISSOCK(status.st_mode) || process_identify(getpid(), &self) < 0)
		return -1;
	return container_log_find(&self, NULL, "");
}

static bool sleep_for(void *context, uint64_t ms)
{
	sleep_ms(ms);
	return false;
}

/* Afterwards the member can neither signal this process, nor freeze it in a cgroup of theirs. */
static int leave_member(struct host *host, struct error *error)
{
	int r = or_errno(setgroups(0, NULL)) ?: or_errno(setresgid(0, 0, 0)) ?: or_errno(setresuid(0, 0, 0)) ?: reset_inherited();

	if (r < 0)
		return fail_because(error, r, "cannot lift this login's limits for the job's supervisor");
	signal(SIGCHLD, SIG_IGN);
	host_open(host);
	host_open_launchers(host, HOST_NEEDS_SCOPE);
	watcher_cgroup_move(host, sleep_for, NULL);
	host_confine(host, HOST_NEEDS_WATCHERS | HOST_NEEDS_NVML | HOST_NEEDS_USERS);
	return 0;
}

/* The last to leave removes the cgroup, which the launchers would keep busy. */
static void leave_watchers(struct host *host)
{
	/* So that the wait covers what the launchers have started, too. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	watcher_cgroup_leave(0);
	launcher_close(&host->nvml);
	launcher_close(&host->users);
	launcher_close(&host->stuck_program);
	launcher_close(&host->scope);
	wait_for_children(SECOND_MS);
	watcher_cgroup_tidy();
}

int admitter_main(struct host *host)
{
	static char packet[JOB_REQUEST_SIZE], variables[JOB_REPLY_SIZE - 2];
	struct text environment = TEXT(variables);
	struct job_request request;
	struct job job = { &request, .on_wait = tell_waiting, .environment = &environment };
	struct error error;
	int r;

	job_socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	recv(job_socket, packet, sizeof(packet) - 1, MSG_DONTWAIT);
	job.log = find_log();
	detach_stdio();
	r = identify_job(&job, &error) ?: leave_member(host, &error);
	if (r < 0) {
		reply(JOB_REFUSED, error.text);
		return EXIT_FAILED;
	}
	r = job_request_parse(packet, &request, &error) ?: job_admit(host, &job, &error);
	if (r == 0)
		return reply(JOB_ADMITTED, variables) < 0 ? EXIT_FAILED : EXIT_OK;
	reply(JOB_REFUSED, error.text);
	leave_watchers(host);
	return EXIT_FAILED;
}
