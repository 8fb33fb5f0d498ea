/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Moves one stream from a source to a sink. It takes nothing that it cannot pass on, so a slow reader slows
 * the writer and costs no memory. Once the sink has failed, the stream is read and thrown away.
 *
 * The pipes keep their default size. Larger ones would let a process exit with more output on its way than
 * under the stock shim, and ctr drops what it has not read by then.
 */

#include "io/pump.h"
#include "sys/loop.h"

struct relay {
	struct watch source, sink;
	void (*ended)(struct relay *relay); /* both descriptors have been closed */
	void *owner;
	int unopened_fifo;           /* an O_PATH descriptor for a sink that has had no reader yet */
	struct relay_buffer *buffer; /* NULL until the loop has to copy by itself */
	bool ends_when_dry;          /* for a terminal, which never signals its end */
	struct watch *container_end; /* the source or the sink, if that is a pipe which the process has too */
	struct pump *pump;           /* for such a pipe, while there is something to move */
	struct timer retry;
	uint64_t moved_at_ms; /* without the pump's moves */
};

/* The owner then sets the descriptors, which the relay closes. With no sink, the stream is discarded. */
void relay_init(struct relay *relay, void (*ended)(struct relay *relay), void *owner);
/* For a terminal, which the loop always copies by itself. */
int relay_add_buffer(struct relay *relay);
void relay_start(struct relay *relay);
/* Passes on what a terminal holds, and then ends. */
void relay_end_when_dry(struct relay *relay);
/* Passes on all output that a sink can be made to hold, and closes. It does not wait, or call `ended`. */
void relay_close(struct relay *relay);
/* Whether there are bytes to pass on, and the sink has room for them. */
bool relay_is_behind(const struct relay *relay);
uint64_t relay_moved_at_ms(const struct relay *relay);

static inline bool relay_is_open(const struct relay *relay)
{
	return relay->source.fd >= 0;
}

/* Opens what an O_PATH descriptor refers to, without blocking. */
int fifo_reopen(int path_fd, int flags);
