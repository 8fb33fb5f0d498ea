/* SPDX-License-Identifier: Apache-2.0 */
/* quietus run: has its own process admitted as a job, and then becomes the command. It has no privilege. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli.h"
#include "config/host.h"
#include "gpu/registry/queue.h"
#include "lifecycle/job.h"
#include "sys/child.h"
#include "sys/log.h"

static int read_duration(const char *option, uint64_t least_ms, uint64_t *ret_ms)
{
	if (parse_duration(optarg, ret_ms) == 0 && *ret_ms >= least_ms && *ret_ms <= TIME_LIMIT_MAX_MS)
		return EXIT_OK;
	return usage_error("%s cannot be '%s': expected a duration such as 90s, 2h or 3d, of up to a year",
	                   option, optarg);
}

static int read_option(int option, struct job_request *request)
{
	if (option == 'w')
		return read_duration("--wait", 0, &request->wait_ms);
	if (option == 't')
		return read_duration("--time", 1, &request->time_ms);
	if (option == 'n')
		return COPY(request->name, optarg)
		               ? EXIT_OK
		               : usage_error("--name takes up to %d bytes", NAME_SIZE - 1);
	if (!COPY(request->gpus, streq(optarg, "0") ? "none" : optarg))
		return usage_error("--gpus takes up to %zu bytes", sizeof(request->gpus) - 1);
	if (!optarg[0] || gpu_request_check(request->gpus))
		return usage_error("--gpus cannot be '%s': expected a count, all, or device=ID,...", optarg);
	return EXIT_OK;
}

/* A slip in the command's name should not cost an hour in the queue. */
static bool can_run(const char *command)
{
	const char *directories = strchr(command, '/') ? NULL : getenv("PATH") ?: "/bin:/usr/bin";
	char path[PATH_MAX];

	while (directories) {
		int length = (int)strcspn(directories, ":");

		if (FORMAT(path, "%.*s%s%s", length, directories, length ? "/" : "", command) &&
		    access(path, X_OK) == 0)
			return true;
		directories = directories[length] ? directories + length + 1 : NULL;
	}
	return strchr(command, '/') && access(command, X_OK) == 0;
}

/* "python train.py" is better known by its script. */
static void name_after(char **command, struct job_request *request)
{
	bool has_script = command[1] && strchr(base_name(command[1]), '.') && access(command[1], R_OK) == 0;

	ABBREVIATE(request->name, "%s", base_name(command[has_script]));
}

/* The admitter must start in a process group that has this process's number; admitter.c says why. */
static pid_t start_admitter(int socket_fd)
{
	static const char *const argv[] = { ACCESS_HELPER_PATH, "run", NULL };
	pid_t group = getpgrp(), placeholder = 0, admitter = -1;
	int waiting[2];

	if (pipe2(waiting, O_CLOEXEC) < 0)
		return -1;
	/* Our own group must still be there to go back to. */
	if (group != getpid() && (placeholder = fork()) == 0) {
		close(waiting[1]);
		_exit(read(waiting[0], &group, 1) < 0);
	}
	if (placeholder == 0 || (placeholder > 0 && setpgid(0, 0) == 0))
		admitter = fork();
	if (admitter == 0 && dup2(socket_fd, STDIN_FILENO) >= 0)
		program_exec(argv, NULL);
	if (admitter == 0)
		_exit(EXIT_FAILED);
	if (placeholder > 0)
		setpgid(0, group);
	close(waiting[0]);
	close(waiting[1]);
	if (placeholder > 0)
		waitpid(placeholder, NULL, 0);
	return admitter;
}

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal)
{
	interrupted = signal;
}

/* Returns the last reply, or "" if there was none. Ctrl-C counts even where a shell has it ignored. */
static const char *await_admission(int socket_fd, char reply[static JOB_REPLY_SIZE])
{
	struct sigaction before;
	sigset_t interrupt, mask;
	ssize_t length = 0;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigprocmask(SIG_BLOCK, &interrupt, &mask);
	sigaction(SIGINT, &(struct sigaction){ .sa_handler = note_interrupt }, &before);
	while (!interrupted) {
		if (ppoll(&(struct pollfd){ socket_fd, POLLIN }, 1, NULL, &mask) < 0 && errno == EINTR)
			continue;
		length = recv(socket_fd, reply, JOB_REPLY_SIZE - 1, 0);
		reply[MAX(length, 0)] = '\0';
		if (reply[0] != JOB_WAITING)
			break;
		log_line("%s", reply + 1);
	}
	sigaction(SIGINT, &before, NULL);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return interrupted ? "" : reply;
}

static void change_environment(char *lines)
{
	for (char *value; (value = strsep(&lines, "\n")) && value[0];) {
		const char *name = strsep(&value, "=");

		if (value)
			setenv(name, value, true);
		else
			unsetenv(name);
	}
}

/* Says why if it returns false. */
static bool get_admitted(const struct job_request *request)
{
	static char buffer[JOB_REPLY_SIZE];
	struct text packet = TEXT(buffer);
	cleanup_close int own_end = -1;
	int ends[2], status = 0;
	const char *reply;
	pid_t admitter;

	if (job_request_print(request, &packet) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return !report_failure(last_error(), "cannot ask for the job");
	own_end = ends[0];
	admitter = write_all(own_end, buffer, packet.length) < 0 ? -1 : start_admitter(ends[1]);
	if (admitter < 0)
		report_failure(last_error(), "cannot start " ACCESS_HELPER_PATH);
	close(ends[1]);
	if (admitter < 0)
		return false;
	reply = await_admission(own_end, buffer);
	/* This is how the admitter learns of Ctrl-C. The queue is without the job once it has ended. */
	shutdown(own_end, SHUT_RDWR);
	waitpid(admitter, &status, 0);
	if (reply[0] == JOB_ADMITTED)
		change_environment(buffer + 1);
	else if (reply[0] || interrupted)
		log_line("%s", interrupted ? "left the queue" : reply + 1);
	else if (exit_code_of(status) != EXIT_NOT_ROOT)
		log_line(ACCESS_HELPER_PATH " ended without an answer, with status %d", exit_code_of(status));
	return reply[0] == JOB_ADMITTED;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = {
		{ "gpus", required_argument, NULL, 'g' },
		{ "wait", required_argument, NULL, 'w' },
		{ "time", required_argument, NULL, 't' },
		{ "name", required_argument, NULL, 'n' },
		{},
	};
	struct job_request request = { .gpus = "1", .wait_ms = NEVER };

	for (int option; (option = next_option(argc, argv, options)) != -1;)
		if (read_option(option, &request) != EXIT_OK)
			return EXIT_NOT_RUN;
	if (optind == argc)
		return usage_error("name a command");
	if (!can_run(argv[optind])) {
		log_line("cannot run '%s': there is no such program, or it is not executable", argv[optind]);
		return EXIT_NOT_RUN;
	}
	if (!request.name[0])
		name_after(argv + optind, &request);
	/* Podman would take it for a service's promise to look after conmon, and leave that in the job. */
	unsetenv("INVOCATION_ID");
	if (get_admitted(&request))
		report_failure(or_errno(execvp(argv[optind], argv + optind)), "cannot run '%s'",
		               argv[optind]);
	return EXIT_NOT_RUN;
}

const struct command run_command = {
	.name = "run",
	.summary = "wait for GPUs, and run a command with them",
	.help = "Usage: quietus run [OPTION...] -- COMMAND...\n"
		"\n"
		"Waits for its turn, and runs the command as you. What that leaves running is stopped.\n"
		"Exits as the command does, or with 125 if it was not run.\n"
		"To hand the GPUs to a container: quietus run -- docker run -d -e QUIETUS_TICKET IMAGE\n"
		"\n"
		"  --gpus=SPEC      a count, all, or device=ID,... (default: 1)\n"
		"  --wait=DURATION  how long to wait for them (default: without end)\n"
		"  --time=DURATION  stop the job after this long, with SIGTERM first\n"
		"  --name=NAME      what others see it as (default: the command's name)\n",
	.run = run,
	.unconfined = true,
	.takes_command = true,
};
