/* SPDX-License-Identifier: Apache-2.0 */
#include "io/streams.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "api.h"
#include "io/logger.h"
#include "sys/file.h"
#include "sys/shared_pipe.h"

static int console_listen(struct console_socket *console)
{
	static unsigned serial;
	int directory_length = (int)(base_name(shim.socket_path) - shim.socket_path);

	/* Beside the shim's own socket, because a path in the bundle can be too long for one. */
	FORMAT(console->path, "%.*spty.%d.%u", directory_length, shim.socket_path, getpid(), serial++);
	unlink(console->path);
	return console->listener = socket_listen(console->path);
}

/* Returns the terminal's master, non-blocking. Call it after the runtime has exited, and so has sent it. */
static int console_receive(const struct console_socket *console)
{
	/* Not socket_accept(): in a user namespace, the peer can be the container's root. */
	cleanup_close int peer = or_errno(accept4(console->listener, NULL, NULL, SOCK_CLOEXEC));
	int master = peer < 0 ? peer : socket_receive_fd(peer);

	if (master >= 0)
		fcntl(master, F_SETFL, O_NONBLOCK);
	return master;
}

static void console_close(struct console_socket *console)
{
	if (console->listener >= 0)
		unlink(console->path);
	close_fd(&console->listener);
}

/* Draining ends when nothing has moved for a while, and in any case within CRI's ten seconds for a Delete. */
#define DRAIN_IDLE_MS (2 * SECOND_MS)
#define DRAIN_MAX_MS (7 * SECOND_MS)
/* A logger may end by itself at the end of its input. Then it gets SIGTERM, and much later SIGKILL. */
#define LOGGER_GRACE_MS SECOND_MS
#define LOGGER_KILL_MS (11 * SECOND_MS)
/* From the end of a terminal's input to its hang-up, so that the last command can still answer. */
#define HANG_UP_MS SECOND_MS

#define TO_LOOP 3

static unsigned streams_count;

/* Only the shim's end is non-blocking. */
static int make_pipe(int *shim_end, int *other_end, bool shim_reads)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	*shim_end = ends[shim_reads ? 0 : 1];
	*other_end = ends[shim_reads ? 1 : 0];
	return or_errno(fcntl(*shim_end, F_SETFL, O_NONBLOCK));
}

/* A URI for standard output stands for both outputs. */
static const char *address_of(const struct stdio_config *config, int stream)
{
	const char *output = config->addresses[STDOUT_FILENO];

	if (stream == STDERR_FILENO && config->terminal)
		return "";
	return stream == STDERR_FILENO && log_scheme_of(output) != LOG_PATH ? output
	                                                                    : config->addresses[stream];
}

/* The process's side of one stream. A terminal comes later, from the runtime. */
static int open_process_side(struct streams *streams, int stream)
{
	struct relay *relay = &streams->relays[stream];
	bool is_output = stream != STDIN_FILENO;

	if (streams->terminal)
		return relay_add_buffer(relay);
	relay->container_end = is_output ? &relay->source : &relay->sink;
	return make_pipe(&relay->container_end->fd, &streams->worker_fds[stream], is_output);
}

static int open_all(struct streams *streams, const struct stdio_config *config, struct error *error)
{
	int ends[2], r = 0;

	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO && r == 0; stream++) {
		const char *address = address_of(config, stream);

		if (log_scheme_of(address) == LOG_UNKNOWN)
			return fail(error, -EBADMSG, "unknown stdio scheme in %s", address);
		r = address[0] ? open_process_side(streams, stream) : 0;
	}
	if (r < 0 || (r = or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))) < 0)
		return fail_because(error, r, "cannot set up stdio");
	streams->from_worker = ends[0];
	streams->worker_fds[TO_LOOP] = ends[1];
	if (config->terminal && (r = console_listen(&streams->console)) < 0)
		return fail_because(error, r, "cannot listen on %s", streams->console.path);
	return 0;
}

static void end_launch(struct streams *streams)
{
	for (int i = 0; i < STREAMS_WORKER_FDS; i++)
		close_fd(&streams->worker_fds[i]);
	close_fd(&streams->from_worker);
	console_close(&streams->console);
}

static void enter(struct streams *streams, unsigned stage, uint64_t for_ms)
{
	streams->stage = stage;
	streams->stage_began_ms = now_ms();
	timer_set(&streams->timer, streams->stage_began_ms + for_ms);
}

static void report_drained(struct streams *streams)
{
	void (*drained)(void *context) = streams->drained;

	streams->drained = NULL;
	if (drained)
		drained(streams->context);
}

static uint64_t drain_deadline(const struct streams *streams)
{
	uint64_t deadline = 0;

	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
		if (relay_is_open(&streams->relays[stream]))
			deadline = MAX(deadline, MAX(streams->stage_began_ms,
			                             relay_moved_at_ms(&streams->relays[stream])) +
			                                 DRAIN_IDLE_MS);
	return MIN(deadline, streams->stage_began_ms + DRAIN_MAX_MS);
}

static void free_streams(struct streams *streams)
{
	timer_set(&streams->timer, NEVER);
	child_forget(&streams->logger);
	report_drained(streams);
	free(streams);
	streams_count--;
}

static void next_stage(struct timer *timer)
{
	struct streams *streams = container_of(timer, struct streams, timer);

	switch (streams->stage) {
	case STREAMS_OPEN:
		relay_end_when_dry(&streams->relays[STDOUT_FILENO]);
		return;
	case STREAMS_DRAINING:
		if (now_ms() < drain_deadline(streams)) {
			timer_set(timer, drain_deadline(streams));
			return;
		}
		streams_cut(streams);
		enter(streams, STREAMS_LOGGER_ENDING, LOGGER_GRACE_MS);
		break;
	case STREAMS_LOGGER_ENDING:
		child_signal(&streams->logger, SIGTERM);
		enter(streams, STREAMS_LOGGER_TERMINATED, LOGGER_GRACE_MS);
		break;
	case STREAMS_LOGGER_TERMINATED:
		enter(streams, STREAMS_LOGGER_OVERDUE, LOGGER_KILL_MS);
		report_drained(streams);
		break;
	case STREAMS_LOGGER_OVERDUE:
		child_signal(&streams->logger, SIGKILL);
		child_forget(&streams->logger);
		break;
	}
	if (!streams->logger.pid)
		free_streams(streams);
}

static void relay_ended(struct relay *relay)
{
	struct streams *streams = relay->owner;

	if (streams->stage == STREAMS_DRAINING)
		timer_set(&streams->timer, 0);
	else if (streams->terminal && relay == &streams->relays[STDIN_FILENO])
		timer_set(&streams->timer, now_ms() + HANG_UP_MS);
}

static void logger_exited(struct child *logger, int wait_status)
{
	struct streams *streams = container_of(logger, struct streams, logger);

	if (streams->stage > STREAMS_DRAINING)
		timer_set(&streams->timer, 0);
}

int streams_open(const struct stdio_config *config, struct streams **ret, struct error *error)
{
	struct streams *streams = malloc(sizeof(*streams));

	if (!streams)
		return fail_because(error, -ENOMEM, "cannot set up stdio");
	*streams = (struct streams){
		.worker_fds = { -1, -1, -1, -1 },
		.from_worker = -1,
		.stdin_writer = -1,
		.stdin_reader = -1,
		.console.listener = -1,
		.terminal = config->terminal,
		.logger.exited = logger_exited,
		.timer.fire = next_stage,
	};
	streams_count++;
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		relay_init(&streams->relays[stream], relay_ended, streams);
	*ret = streams;
	return open_all(streams, config, error);
}

/* Gives an O_PATH descriptor for a FIFO, and else a pipe whose other end is for the logger. */
static int open_client_side(const char *address, int *ret_logger_end)
{
	cleanup_close int fd = -1;
	struct stat status;
	int r;

	if (log_scheme_of(address) == LOG_PATH) {
		fd = file_open(AT_FDCWD, address, O_PATH);
		if (fd < 0 || (fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode)))
			return fd < 0 ? fd : take_fd(&fd);
		close_fd(&fd);
	}
	r = make_pipe(&fd, ret_logger_end, false);
	return r < 0 ? r : take_fd(&fd);
}

int streams_prepare(const struct streams *streams, const struct stdio_config *config, const char *id,
                    uid_t uid, gid_t gid, struct outcome *outcome)
{
	const char *addresses[3];
	int logger_ends[3] = { -1, -1, -1 };

	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
		const char *address = addresses[stream] = address_of(config, stream);
		cleanup_close int fd = address[0] ? open_client_side(address, &logger_ends[stream]) : -1;
		int r = fd < 0 ? fd : socket_send_fds(streams->worker_fds[TO_LOOP], &fd, 1);

		if (r < 0 && address[0])
			return fail_because(&outcome->error, r, "cannot open %s", address);
		if (logger_ends[STDIN_FILENO] >= 0)
			return fail(&outcome->error, -EBADMSG, "standard input %s is not a FIFO", address);
		/* So that the container's root can open it again, through /dev/stdout and the like. */
		if ((uid || gid) && streams->worker_fds[stream] >= 0 &&
		    fchown(streams->worker_fds[stream], uid, gid) < 0)
			return fail_because(&outcome->error, last_error(), "cannot give stdio to %u:%u", uid,
			                    gid);
	}
	if (logger_ends[STDOUT_FILENO] < 0 && logger_ends[STDERR_FILENO] < 0)
		return 0;
	return logger_start(addresses + STDOUT_FILENO, logger_ends + STDOUT_FILENO, id, &outcome->logger,
	                    &outcome->error);
}

static int attach_client_side(struct streams *streams, int stream)
{
	struct relay *relay = &streams->relays[stream];
	cleanup_close int fd = socket_receive_fd(streams->from_worker);

	if (fd < 0)
		return fd;
	if (stream == STDIN_FILENO) {
		relay->source.fd = fifo_reopen(fd, O_RDONLY);
		streams->stdin_writer = fifo_reopen(fd, O_WRONLY);
		return MIN(MIN(relay->source.fd, streams->stdin_writer), 0);
	}
	if (fcntl(fd, F_GETFL) & O_PATH)
		relay->unopened_fifo = take_fd(&fd);
	else
		relay->sink.fd = take_fd(&fd);
	return 0;
}

static int attach_terminal(struct streams *streams)
{
	struct relay *input = &streams->relays[STDIN_FILENO];
	int master = console_receive(&streams->console);

	if (master < 0)
		return master;
	streams->relays[STDOUT_FILENO].source.fd = master;
	if (relay_is_open(input) && (input->sink.fd = fcntl(master, F_DUPFD_CLOEXEC, 0)) < 0)
		return last_error();
	return 0;
}

int streams_connect(struct streams *streams, const struct stdio_config *config, struct outcome *outcome)
{
	int r = outcome->code;

	if (!streams)
		return r;
	if (outcome->logger > 0)
		child_adopt(&streams->logger, outcome->logger);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO && r >= 0; stream++)
		if (address_of(config, stream)[0] && (r = attach_client_side(streams, stream)) < 0)
			error_set(&outcome->error, r, "cannot open %s", address_of(config, stream));
	if (r >= 0 && streams->terminal && (r = attach_terminal(streams)) < 0)
		error_set(&outcome->error, r, "the runtime handed over no terminal");
	streams->stdin_reader = take_fd(&streams->worker_fds[STDIN_FILENO]);
	end_launch(streams);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		if (r >= 0)
			relay_start(&streams->relays[stream]);
		else /* What a failed runtime printed is in the error, and is not the process's output. */
			close_fd(&streams->relays[stream].source.fd);
	if (r < 0)
		streams_cut(streams);
	else
		streams_apply(streams, config);
	return r;
}

int streams_apply(struct streams *streams, const struct stdio_config *config)
{
	if (!streams)
		return 0;
	if (config->stdin_closed)
		close_fd(&streams->stdin_writer);
	if (!streams->terminal || !relay_is_open(&streams->relays[STDOUT_FILENO]) ||
	    (!config->size.ws_row && !config->size.ws_col))
		return 0;
	return or_errno(ioctl(streams->relays[STDOUT_FILENO].source.fd, TIOCSWINSZ, &config->size));
}

void streams_process_exited(struct streams *streams)
{
	if (streams && streams->terminal)
		relay_end_when_dry(&streams->relays[STDOUT_FILENO]);
}

bool streams_are_behind(const struct streams *streams)
{
	return streams && (relay_is_behind(&streams->relays[STDOUT_FILENO]) ||
	                   relay_is_behind(&streams->relays[STDERR_FILENO]));
}

void streams_cut(struct streams *streams)
{
	if (!streams)
		return;
	end_launch(streams);
	close_fd(&streams->stdin_writer);
	shared_pipe_close(&streams->stdin_reader);
	if (streams->terminal)
		watch_close(&streams->relays[STDIN_FILENO].sink);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		relay_close(&streams->relays[stream]);
}

void streams_close(struct streams *streams, void (*drained)(void *context), void *context)
{
	if (!streams)
		return;
	streams->drained = drained;
	streams->context = context;
	if (streams->stage == STREAMS_OPEN)
		enter(streams, STREAMS_DRAINING, 0);
}

bool streams_remain(void)
{
	return streams_count > 0 || pumps_are_finishing();
}
