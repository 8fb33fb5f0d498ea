/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A process's standard input, output and error: from the client's addresses to the runtime's descriptors. */

#include <sys/ioctl.h>

#include "io/relay.h"
#include "sys/unix_socket.h"
#include "sys/worker.h"

#define STREAMS_WORKER_FDS 4

/* The socket over which the runtime sends the master of a new terminal. */
struct console_socket {
	int listener;
	char path[SOCKET_PATH_SIZE];
};

/* What the client asked for. */
struct stdio_config {
	char *addresses[3]; /* "" for none */
	bool terminal, stdin_closed;
	struct winsize size;
};

struct streams {
	struct relay relays[3];
	/* For the worker: the process's ends of three pipes, and the other end of `from_worker`. */
	int worker_fds[STREAMS_WORKER_FDS];
	/* A path look-up can block, so the worker opens the client's paths and sends them here. */
	int from_worker;
	/* Held open, so that the input FIFO survives when the client or the process closes it. */
	int stdin_writer, stdin_reader;
	struct console_socket console;
	bool terminal;

	struct child logger;
	struct timer timer;
	enum {
		STREAMS_OPEN,
		STREAMS_DRAINING,
		STREAMS_LOGGER_ENDING,
		STREAMS_LOGGER_TERMINATED,
		STREAMS_LOGGER_OVERDUE,
	} stage;
	uint64_t stage_began_ms;
	void (*drained)(void *context);
	void *context;
};

/* The three steps of a launch: in the loop, in the worker before the runtime, and in the loop again. */
int streams_open(const struct stdio_config *config, struct streams **ret, struct error *error);
int streams_prepare(const struct streams *streams, const struct stdio_config *config, const char *id,
                    uid_t uid, gid_t gid, struct outcome *outcome);
/* Call it whatever the outcome, even without streams. Returns the outcome's code, or its own failure. */
int streams_connect(struct streams *streams, const struct stdio_config *config, struct outcome *outcome);

/* Applies a changed size or a closed input. These five take NULL. */
int streams_apply(struct streams *streams, const struct stdio_config *config);
void streams_process_exited(struct streams *streams);
/* Whether output is still on its way to a client that has room for it. */
bool streams_are_behind(const struct streams *streams);
/* Ends the output now, though some process still holds it. */
void streams_cut(struct streams *streams);
/*
 * Lets the output drain, for a bounded time, ends the logger and frees the streams. A later turn of the loop
 * calls `drained`, unless that is NULL. Until then it can be called again, to replace the callback.
 */
void streams_close(struct streams *streams, void (*drained)(void *context), void *context);

/* Whether any streams exist, those that are closing included. */
bool streams_remain(void);
