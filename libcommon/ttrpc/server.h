/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Accepts connections and turns their frames into calls. containerd takes a closed connection for a dead shim
 * and kills the container, so the server never closes one, whatever arrives on it.
 */

#include "sys/loop.h"
#include "ttrpc/message.h"

struct call;

/* Set the first two, and start the rest with zeros. */
struct server {
	const struct rpc_service *service;
	void (*handler)(struct call *call); /* it answers each call, keeps it or defers it */
	struct watch listener;
	struct timer accept_again;
	unsigned clients;
};

struct call {
	struct rpc rpc; /* its pointers hold only until the handler returns */
	struct frame frame;
	struct connection *connection;
	uint64_t deadline_ms;
	void *allocation; /* the call itself if it has been kept; NULL while it is on the stack */
	struct call *next;
};

int server_listen(struct server *server, int listener);
void server_stop_listening(struct server *server);

/* An answer ends a call. A NULL call is ignored, and a NULL response is an empty one. */
void call_reply(struct call *call, const void *response);
void call_fail(struct call *call, enum status status, const char *format, ...) printf_like(3, 4);
/* For a negative errno: "cannot ACTION: Cannot allocate memory". */
void call_fail_to(struct call *call, const char *action, int code);

/* A copy that can be answered later. Without memory, it fails the call and returns NULL. */
struct call *call_keep(struct call *call);
/* ttrpc has no message for giving up: the caller has disconnected, or its deadline has passed. */
bool call_is_abandoned(const struct call *call);

/* Keeps a call, with its request, at the end of a queue. Abandoned calls leave the queue. */
void call_defer(struct call *call, struct call **queue);
struct call *call_take(struct call **queue);
/* Empties a queue. Its calls go to the handler again, in order, from the next turn of the loop. */
void calls_retry(struct call **queue);
