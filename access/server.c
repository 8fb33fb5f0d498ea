/* SPDX-License-Identifier: Apache-2.0 */
#include "server.h"

#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "cgroup/members.h"
#include "peer.h"
#include "protocol.h"
#include "report/container_log.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/confine.h"
#include "sys/log.h"
#include "watcher/process.h"

#define REQUEST_LIMIT_MS (30 * SECOND_MS)
#define SERVICE_EMPTY_LIMIT_MS (30 * SECOND_MS)

/* One process serves one connection. */
static struct connection {
	int socket;
	int slots; /* negative for root's own job */
	pid_t server;
	uint64_t person;
	struct process caller;
	char job_id[JOB_ID_SIZE];
	int fds[ACCESS_FDS_MAX]; /* that came with the request */
} connection;

sparse_global struct access_request received_request;
sparse_global char received_packet[ACCESS_PACKET_SIZE];

static int receive_request(struct error *error)
{
	struct pollfd ready[] = { { connection.socket, POLLIN }, { connection.caller.pidfd, POLLIN } };

	job_new_id(connection.job_id);
	access_reply(connection.socket, ACCESS_HELLO, connection.job_id);
	if (poll(ready, ARRAY_SIZE(ready), (int)REQUEST_LIMIT_MS) <= 0 || !ready[0].revents ||
	    access_receive(connection.socket, received_packet, connection.fds) <= 0)
		return fail(error, -ETIMEDOUT, "no request came");
	close_fd(&connection.fds[1]);
	return access_request_parse(received_packet, &received_request, error);
}

/* A line is dropped if the client is not reading, which keeps room for the last reply. */
static void send_line(enum access_reply kind, const char *line)
{
	/* A forked watcher inherits the sink of warnings. */
	if (getpid() == connection.server && poll(&(struct pollfd){ connection.socket, POLLOUT }, 1, 0) > 0)
		access_reply(connection.socket, kind, line);
}

static void tell(const char *line)
{
	send_line(ACCESS_NOTE, line);
}

static void tell_warning(const char *message)
{
	char line[2 * sizeof(struct error)];

	ABBREVIATE(line, "warning: %s", message);
	tell(line);
}

static int tell_waiting(const char *status)
{
	if (status)
		send_line(ACCESS_WAITING, status);
	return poll(&(struct pollfd){ connection.socket, POLLRDHUP }, 1, 0) > 0 ? -ECANCELED : 0;
}

/* FUSE has a server to wait for, and the kernel's own files go by who writes, not by who opened them. */
static bool is_safe_to_write(const struct statfs *filesystem)
{
	switch (filesystem->f_type) {
	case FUSE_SUPER_MAGIC:
	case PROC_SUPER_MAGIC:
	case SYSFS_MAGIC:
	case CGROUP_SUPER_MAGIC:
	case CGROUP2_SUPER_MAGIC:
		return false;
	default:
		return true;
	}
}

/* Only a stream that the member can write, and not a socket, whose reader would see that root wrote. */
static int open_log(int stream)
{
	int flags = fcntl(stream, F_GETFL), log = -1;
	struct statfs filesystem;
	struct process_id self;
	struct stat status;

	if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY && fstatfs(stream, &filesystem) == 0 &&
	    is_safe_to_write(&filesystem) && fstat(stream, &status) == 0 && !S_ISSOCK(status.st_mode) &&
	    process_identify(getpid(), &self) == 0 && dup2(stream, STDERR_FILENO) >= 0)
		log = container_log_find(&self, NULL, "");
	detach_stdio();
	return log;
}

static int serve_job(struct host *host, struct error *error)
{
	static char variables[ACCESS_PACKET_SIZE - 2];
	struct text environment = TEXT(variables);
	struct job job = {
		.request = &received_request.job,
		.id = connection.job_id,
		.pid = connection.caller.pid,
		.process = &connection.caller,
		.uid = connection.person,
		.log = open_log(connection.fds[0]),
		.client = { connection.socket, connection.slots, received_request.job.detached },
		.on_wait = tell_waiting,
		.tell = tell,
		.environment = &environment,
	};
	int r = connection.slots < 0 ? 0 : slots_take_job(connection.slots, job.pid, error);

	close_fd(&connection.fds[0]);
	if (r < 0)
		return r;
	/* Under sudo, it is still the job of whoever logged in. */
	if (job.uid == 0 && process_login_uid(job.pid) != UINT64_MAX)
		job.uid = process_login_uid(job.pid);
	signal(SIGCHLD, SIG_IGN);
	log_divert_warnings(tell_warning);
	host_open_launchers(host, HOST_NEEDS_NVML | HOST_NEEDS_USERS);
	r = job_admit(host, &job, error);
	/* The watcher keeps the connection open, so the client must not be left to wait for more. */
	if (r == 0 && access_reply(connection.socket, ACCESS_ADMITTED, variables) < 0)
		shutdown(connection.socket, SHUT_WR);
	return r;
}

/* Root writes only to pipes of its own, and the client copies them to wherever its output goes. */
static int redirect_output(void)
{
	int out[2], err[2];

	if (pipe2(out, O_CLOEXEC) < 0 || pipe2(err, O_CLOEXEC) < 0 || dup2(out[1], STDOUT_FILENO) < 0 ||
	    dup2(err[1], STDERR_FILENO) < 0 ||
	    access_send(connection.socket, (char[]){ ACCESS_OUTPUT, '\0' }, (int[]){ out[0], err[0] }, 2) < 0)
		return last_error();
	close_other_fds((int[]){ connection.socket, connection.slots }, 2);
	return 0;
}

/* The cgroup of this connection's own service, or -ENOENT without systemd. */
static int open_service_cgroup(void)
{
	struct cgroup_id id;
	int r = cgroup_id_of(getpid(), &id);

	for (unsigned i = 0; r == 0 && i < id.count; i++)
		if (skip_prefix(base_name(cgroup_dir_path(&id, &id.dirs[i])), "quietus-access@"))
			return cgroup_dir_open(&id, &id.dirs[i]);
	return -ENOENT;
}

static int is_another(pid_t pid, void *unused)
{
	return pid != getpid();
}

/*
 * systemd can leave the cgroup of a service behind if another process outlives the main one. So this waits
 * until the launcher has ended and a job's watcher has moved out. It uses no heap, since SIGIO calls it too.
 */
static _Noreturn void exit_last(int unused)
{
	uint64_t began = now_ms();
	int cgroup;

	close_other_fds(NULL, 0);
	cgroup = open_service_cgroup();
	while (cgroup >= 0 && cgroup_dir_each_pid(cgroup, is_another, NULL) > 0 &&
	       now_ms() - began < SERVICE_EMPTY_LIMIT_MS)
		sleep_ms(backoff_ms(now_ms() - began, 100));
	_exit(EXIT_SUCCESS);
}

/* SIGIO ends this process when the client hangs up, as `events --follow` needs. */
static int end_with_client(void)
{
	sigaction(SIGIO, &(struct sigaction){ .sa_handler = exit_last }, NULL);
	if (fcntl(connection.socket, F_SETOWN, getpid()) < 0 ||
	    fcntl(connection.socket, F_SETFL, O_ASYNC) < 0)
		return last_error();
	return poll(&(struct pollfd){ connection.socket, POLLRDHUP }, 1, 0) > 0 ? -ECANCELED : 0;
}

static int serve_command(struct host *host, member_command_fn run, struct error *error)
{
	static char *argv[ACCESS_WORDS_MAX + 1];
	struct access_request *request = &received_request;
	const struct member_command command = { (int)request->word_count, argv, access_right_for(request),
		                                request->colour, request->progress };
	char status[16];
	int r = redirect_output();

	if (r == 0)
		r = end_with_client();
	if (r < 0)
		return fail_because(error, r, "cannot send the command's output");
	for (unsigned i = 0; i < request->word_count; i++)
		argv[i] = request->words[i].text;
	FORMAT(status, "%d", run(host, &command));
	fflush(stdout);
	detach_stdio();
	access_reply(connection.socket, ACCESS_EXIT, status);
	return 0;
}

/*
 * The peer's pid may have passed to another process since the connect(). That one must be theirs too, and the
 * handle shows from here on whether the pid still means it.
 */
static int open_caller(const struct peer *peer, struct error *error)
{
	struct task_status status;

	if (process_open_pid(&connection.caller, peer->pid) < 0 ||
	    task_status_read(connection.caller.proc_dir, ".", &status) < 0 || status.real_uid != peer->uid)
		return fail(error, -EPERM, "the process that connected is gone, or is another user's");
	return 0;
}

bool access_is_serving(void)
{
	return getenv(PERSON_VARIABLE) && getuid() == 0;
}

static int serve_member(struct host *host, member_command_fn run, struct error *error)
{
	static struct peer peer;
	int r = peer_read(connection.socket, &peer);

	if (r < 0 || parse_u64(getenv(PERSON_VARIABLE) ?: "", &connection.person) < 0)
		return fail(error, -EPERM, "cannot tell who is calling");
	r = open_caller(&peer, error);
	if (r == 0)
		r = receive_request(error);
	if (r < 0)
		return r;
	host_open(host);
	if (received_request.kind == ACCESS_JOB)
		return serve_job(host, error);
	host->store.viewer = viewer_for((uid_t)connection.person, peer.groups, peer.group_count);
	return serve_command(host, run, error);
}

void access_serve(struct host *host, member_command_fn run)
{
	struct error error;

	connection = (struct connection){ fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), SLOTS_FD, getpid() };
	fcntl(SLOTS_FD, F_SETFD, FD_CLOEXEC);
	detach_stdio();
	if (serve_member(host, run, &error) < 0)
		access_reply(connection.socket, ACCESS_REFUSED, error.text);
	exit_last(0);
}

static bool sleep_for(void *context, uint64_t ms)
{
	sleep_ms(ms);
	return false;
}

/* The last to leave removes the watchers' cgroup, which a launcher would keep busy. */
static void leave_watchers(struct host *host)
{
	/* So that the wait covers what the launchers have started, too. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	watcher_cgroup_leave(0);
	launcher_close(&host->nvml);
	launcher_close(&host->users);
	wait_for_children(SECOND_MS);
	watcher_cgroup_tidy();
}

/* It leaves behind what it has from root's shell, which may itself be in a job. */
static void serve_root(struct host *host, pid_t pid)
{
	struct error error;
	int r;

	close_other_fds(&connection.socket, 1);
	detach_stdio();
	clearenv();
	reset_inherited();
	signal(SIGCHLD, SIG_IGN);
	host_open_launchers(host, HOST_NEEDS_SCOPE);
	watcher_cgroup_move(host, sleep_for, NULL);
	if (chdir("/") < 0 || process_open_pid(&connection.caller, pid) < 0)
		r = fail(&error, -ESRCH, "the job's process is gone");
	else
		r = receive_request(&error);
	if (r == 0 && serve_job(host, &error) == 0)
		return;
	access_reply(connection.socket, ACCESS_REFUSED, error.text);
	close(connection.socket);
	leave_watchers(host);
}

int access_serve_root(struct host *host, int socket, pid_t pid)
{
	int r = fork_detached();

	if (r != 0)
		return MIN(r, 0);
	connection = (struct connection){ socket, -1, getpid() };
	serve_root(host, pid);
	_exit(EXIT_SUCCESS);
}
