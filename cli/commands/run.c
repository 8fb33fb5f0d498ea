/* SPDX-License-Identifier: Apache-2.0 */
/* quietus run: forks a process that is admitted as a job, and then becomes the command. */
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "access/client.h"
#include "access/server.h"
#include "cli.h"
#include "commands/job_parent.h"
#include "gpu/registry/queue.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/log.h"

#define VARIABLE_PREFIX "QUIETUS_"
/* A log gets the first line of a wait, and then one after ten minutes, an hour, six hours and so on. */
#define QUIET_WAIT_MS (10 * MINUTE_MS)
#define QUIET_FACTOR 6

/* One `quietus run`, on its way to the command. */
struct submission {
	char **command;
	int socket;
	char id[JOB_ID_SIZE];
	/* With --detach, until the job has its place in the queue: */
	int caller;       /* a pipe to the process that the shell waits for; else negative */
	int caller_error; /* that process's standard error */
	char log_name[JOB_ID_SIZE + 16];
};

sparse_global struct access_request run_request;

static int read_duration(const char *option, const char *value, uint64_t least_ms, uint64_t *ret_ms)
{
	if (parse_duration(value, ret_ms) == 0 && *ret_ms >= least_ms && *ret_ms <= TIME_LIMIT_MAX_MS)
		return EXIT_OK;
	return usage_error("%s cannot be '%s': expected a duration such as 90s, 2h or 3d, of up to a year",
	                   option, value);
}

static int read_gpus(const char *option, const char *value, struct job_request *request)
{
	if (!COPY(request->gpus, streq(value, "0") ? "none" : value))
		return usage_error("%s takes up to %zu bytes", option, sizeof(request->gpus) - 1);
	if (!value[0] || gpu_request_check(request->gpus))
		return usage_error("%s cannot be '%s': expected a count, all, or device=ID,...", option,
		                   value);
	return EXIT_OK;
}

static int read_option(int option, struct job_request *request)
{
	switch (option) {
	case 'd':
		request->detached = true;
		return EXIT_OK;
	case 'm':
		if (parse_size(optarg, &request->memory_bytes) == 0 &&
		    job_memory_is_valid(request->memory_bytes))
			return EXIT_OK;
		return usage_error(
			"--memory cannot be '%s': expected a size such as 512M or 16G, of at least %s",
			optarg, FORMAT_SIZE(JOB_MEMORY_MIN));
	case 'n':
		if (COPY(request->name, optarg))
			return EXIT_OK;
		return usage_error("--name takes up to %d bytes", NAME_SIZE - 1);
	case 't':
		return read_duration("--time", optarg, 1, &request->time_ms);
	case 'w':
		return read_duration("--wait", optarg, 0, &request->wait_ms);
	default:
		return read_gpus("--gpus", optarg, request);
	}
}

/* Two variables are the defaults of options. Root gets the others that are settings, and never the ticket. */
static int read_variable(const char *variable, struct job_request *request)
{
	const char *key = skip_prefix(variable, VARIABLE_PREFIX), *value = key ? strchr(key, '=') : NULL;

	if (!value || !*++value || skip_prefix(key, "TICKET=") || skip_prefix(key, "ASSIGNED_GPUS="))
		return EXIT_OK;
	if (skip_prefix(key, "GPUS="))
		return read_gpus(VARIABLE_PREFIX "GPUS", value, request);
	if (skip_prefix(key, "GPU_WAIT="))
		return read_duration(VARIABLE_PREFIX "GPU_WAIT", value, 0, &request->wait_ms);
	if (request->variable_count < JOB_VARIABLES_MAX &&
	    COPY(request->variables[request->variable_count].text, variable)) {
		request->variable_count++;
		return EXIT_OK;
	}
	return usage_error("%.*s: a job takes up to %d such variables, of %zu bytes each",
	                   (int)(value - 1 - variable), variable, JOB_VARIABLES_MAX,
	                   sizeof(request->variables[0].text) - 1);
}

/* "python train.py" is better known by its script. */
static void name_after(char **command, struct job_request *request)
{
	bool has_script = command[1] && strchr(base_name(command[1]), '.') && access(command[1], R_OK) == 0;

	ABBREVIATE(request->name, "%s", base_name(command[has_script]));
}

/* The jobs of a sweep often differ only in their last arguments, so a long line loses its middle. */
static void describe_command(char **command, struct job_request *request)
{
	const int half = (int)(sizeof(request->command) - sizeof(" ... ")) / 2;
	static char buffer[64 * KIB];
	struct text line = TEXT(buffer);

	for (char **word = command; *word; word++) {
		text_separate(&line, " ");
		text_addf(&line, **word && !strchr(*word, ' ') ? "%s" : "'%s'", *word);
	}
	if (!COPY(request->command, buffer))
		FORMAT(request->command, "%.*s ... %s", half, buffer,
		       line.truncated ? "" : buffer + strlen(buffer) - half);
}

/* It holds the output while the job waits too. */
static int open_log(struct submission *submission)
{
	cleanup_close int log = -1;

	FORMAT(submission->log_name, "quietus-%s.log", submission->id);
	log = open(submission->log_name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
	submission->caller_error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	return log < 0 ? last_error() : or_errno(dup2(log, STDERR_FILENO));
}

/* The job waits or runs, so with --detach the shell can go on. */
static void release_caller(struct submission *submission)
{
	cleanup_close int null = -1;

	if (submission->caller < 0)
		return;
	write_all(submission->caller, submission->id, strlen(submission->id));
	close_fd(&submission->caller);
	close_fd(&submission->caller_error);
	null = file_open(AT_FDCWD, "/dev/null", O_RDONLY);
	if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		_exit(EXIT_NOT_RUN);
}

/* What has been said of a wait. */
struct wait_output {
	uint64_t began_ms, quiet_ms; /* the next line for a log is due this long after the first */
	bool is_shown;               /* on the terminal's last line */
};

static void clear_wait(struct wait_output *output)
{
	if (output->is_shown)
		fputs("\r\033[K", stderr);
	output->is_shown = false;
}

/* A line that wraps cannot be replaced, so it ends with the last clause that fits. */
static void show_wait(struct wait_output *output, const char *status, unsigned columns)
{
	char line[512];
	struct text text = TEXT(line);
	size_t end;

	text_add(&text, "quietus: ");
	text_add_printable(&text, status);
	end = MIN(text.length, columns - 1);
	while (end < text.length && end > columns / 2 && !(strchr(":;,", line[end]) && line[end + 1] == ' '))
		end--;
	fprintf(stderr, "\r\033[K%.*s", (int)end, line);
	output->is_shown = true;
}

static void report_wait(struct wait_output *output, const char *status)
{
	struct winsize size = {};

	/* A job in the background would write over the prompt. */
	if (tcgetpgrp(STDERR_FILENO) == getpgrp() && ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) {
		show_wait(output, status, size.ws_col ?: 80);
	} else if (now_ms() - output->began_ms >= output->quiet_ms) {
		log_line("%s", status);
		output->quiet_ms = MAX(QUIET_WAIT_MS, QUIET_FACTOR * (now_ms() - output->began_ms));
	}
}

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal)
{
	interrupted = signal;
}

/* Leaves the last reply in `reply`, or "" if there was none. Ctrl-C counts even where a shell has it ignored.
 */
static void await_admission(struct submission *submission, char reply[static ACCESS_PACKET_SIZE])
{
	struct wait_output output = { now_ms() };
	struct sigaction before;
	sigset_t interrupt, mask;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigprocmask(SIG_BLOCK, &interrupt, &mask);
	sigaction(SIGINT, &(struct sigaction){ .sa_handler = note_interrupt }, &before);
	while (!interrupted) {
		if (ppoll(&(struct pollfd){ submission->socket, POLLIN }, 1, NULL, &mask) < 0 &&
		    errno == EINTR)
			continue;
		access_receive(submission->socket, reply, NULL);
		if (reply[0] != ACCESS_WAITING && reply[0] != ACCESS_NOTE)
			break;
		if (reply[0] == ACCESS_WAITING) {
			report_wait(&output, reply + 1);
			release_caller(submission);
		} else {
			clear_wait(&output);
			log_line("%s", reply + 1);
		}
	}
	clear_wait(&output);
	sigaction(SIGINT, &before, NULL);
	sigprocmask(SIG_SETMASK, &mask, NULL);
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

/* Root's side hangs up once the queue is without the job. */
static void leave_queue(int socket)
{
	shutdown(socket, SHUT_WR);
	poll(&(struct pollfd){ socket }, 1, (int)SECOND_MS);
}

static int get_admitted(struct submission *submission, bool connects, struct error *error)
{
	static char reply[ACCESS_PACKET_SIZE];
	int r = connects ? access_connect(submission->socket, error) : 0;

	if (r == 0)
		r = access_await_hello(submission->socket, submission->id, error);
	if (r < 0)
		return fail(error, r, "cannot run a job: %s%s", error->text,
		            connects ? "; try it with sudo" : "");
	if (submission->caller >= 0 && (r = open_log(submission)) < 0)
		return fail_because(error, r, "cannot create ./%s", submission->log_name);
	r = access_send_request(submission->socket, &run_request, STDERR_FILENO, error);
	if (r < 0)
		return r;
	await_admission(submission, reply);
	if (interrupted) {
		leave_queue(submission->socket);
		return fail(error, -EINTR, "left the queue");
	}
	if (reply[0] != ACCESS_ADMITTED)
		return fail(error, -EPERM, "%s",
		            reply[0] ? reply + 1 : "quietus-access hung up without an answer");
	change_environment(reply + 1);
	return 0;
}

static int become_command(struct submission *submission, bool connects)
{
	struct error error;

	if (get_admitted(submission, connects, &error) == 0) {
		release_caller(submission);
		execvp(submission->command[0], submission->command);
		error_set(&error, last_error(), "cannot run '%s'", submission->command[0]);
	}
	if (submission->caller_error >= 0 && dup2(submission->caller_error, STDERR_FILENO) >= 0)
		unlink(submission->log_name);
	report_error(&error);
	return EXIT_NOT_RUN;
}

/* The child connects the socket that the two share, so that the kernel names it as the peer. */
static int submit(struct host *host, struct submission *submission)
{
	bool is_root = !host->store.rootless, detached = run_request.job.detached;
	int ends[2] = { -1, -1 }, r;
	pid_t pid;

	if (is_root)
		r = or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	else
		r = ends[0] = access_socket();
	submission->socket = ends[0];
	pid = r < 0 ? r : job_parent_fork(detached);
	if (pid == 0) {
		close_fd(&ends[1]);
		return become_command(submission, !is_root);
	}
	r = pid > 0 && is_root ? access_serve_root(host, ends[1], pid) : pid;
	if (r < 0)
		report_failure(r, "cannot start the job");
	if (pid > 0)
		job_parent_wait(pid, submission->socket, detached);
	return EXIT_NOT_RUN;
}

/* Returns when the job waits or runs, in a session of its own, or has been refused. */
static int submit_detached(struct host *host, struct submission *submission)
{
	char id[JOB_ID_SIZE] = "";
	int ends[2], r = or_errno(pipe2(ends, O_CLOEXEC));

	if (r == 0)
		r = fork_detached();
	if (r < 0) {
		report_failure(r, "cannot start the job");
		return EXIT_NOT_RUN;
	}
	if (r == 0) {
		close(ends[0]);
		submission->caller = ends[1];
		_exit(submit(host, submission));
	}
	close(ends[1]);
	r = (int)read(ends[0], id, sizeof(id) - 1);
	close(ends[0]);
	if (r <= 0)
		return EXIT_NOT_RUN;
	puts(id);
	return EXIT_OK;
}

static int run(struct host *host, int argc, char **argv)
{
	static const struct option options[] = {
		{ "gpus", required_argument, NULL, 'g' },
		{ "wait", required_argument, NULL, 'w' },
		{ "time", required_argument, NULL, 't' },
		{ "memory", required_argument, NULL, 'm' },
		{ "name", required_argument, NULL, 'n' },
		{ "detach", no_argument, NULL, 'd' },
		{},
	};
	struct submission submission = { .caller = -1, .caller_error = -1 };
	struct job_request *request = &run_request.job;

	run_request.kind = ACCESS_JOB;
	COPY(request->gpus, "1");
	request->wait_ms = NEVER;
	for (char **variable = environ; *variable; variable++)
		if (read_variable(*variable, request) != EXIT_OK)
			return EXIT_NOT_RUN;
	for (int option; (option = next_option(argc, argv, options)) != -1;)
		if (read_option(option, request) != EXIT_OK)
			return EXIT_NOT_RUN;
	if (optind == argc)
		return usage_error("name a command");
	submission.command = argv + optind;
	/* A slip in the command's name should not cost an hour in the queue. */
	if (!command_exists(argv[optind])) {
		log_line("cannot run '%s': there is no such program, or it is not executable", argv[optind]);
		return EXIT_NOT_RUN;
	}
	if (!request->name[0])
		name_after(submission.command, request);
	describe_command(submission.command, request);
	/* Podman would take it for a service's promise to look after conmon, and leave that in the job. */
	unsetenv("INVOCATION_ID");
	return request->detached ? submit_detached(host, &submission) : submit(host, &submission);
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
		"  --memory=SIZE    limit its memory, as in 16G; this can only lower the host's limit\n"
		"  --name=NAME      what others see it as (default: the command's name)\n"
		"  --detach         print its id and return; its output goes to ./quietus-ID.log\n",
	.run = run,
	.unconfined = true,
	.takes_command = true,
};
