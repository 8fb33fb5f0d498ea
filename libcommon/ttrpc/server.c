/* SPDX-License-Identifier: Apache-2.0 */
#include "ttrpc/server.h"

#include "libcommon/ttrpc/ttrpc.pb-c.h"
#include "sys/log.h"
#include "sys/unix_socket.h"
#include "ttrpc/channel.h"

#define ACCEPT_PAUSE_MS 100

struct connection {
	struct channel channel;
	struct server *server;
	unsigned references; /* one while it is open, and one for each kept call */
	uint32_t last_stream;
};

static struct call *retries;

static void connection_release(struct connection *connection)
{
	if (--connection->references == 0)
		free(connection);
}

static void call_end(struct call *call)
{
	if (!call->allocation)
		return;
	connection_release(call->connection);
	free(call->allocation);
}

static int respond(const struct call *call, const Ttrpc__Response *response)
{
	return channel_send(&call->connection->channel, call->frame.stream, FRAME_RESPONSE, response);
}

void call_fail(struct call *call, enum status status, const char *format, ...)
{
	char raw_buffer[sizeof(struct error)], buffer[sizeof(struct error)];
	struct text raw = TEXT(raw_buffer), printable = TEXT(buffer);
	Ttrpc__Status failure = TTRPC__STATUS__INIT;
	Ttrpc__Response response = TTRPC__RESPONSE__INIT;

	if (!call)
		return;
	text_add_varargs(&raw, format);
	/* Go refuses a whole message over one string that is not UTF-8. */
	text_add_printable(&printable, raw_buffer);
	failure.code = (int32_t)status;
	failure.message = buffer;
	response.status = &failure;
	respond(call, &response);
	call_end(call);
}

void call_fail_to(struct call *call, const char *action, int code)
{
	call_fail(call, status_of(code), "cannot %s: %s", action, strerror(-code));
}

void call_reply(struct call *call, const void *response)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	Ttrpc__Status success = TTRPC__STATUS__INIT;
	Ttrpc__Response outer = TTRPC__RESPONSE__INIT;

	if (!call)
		return;
	outer.status = &success;
	if (message_pack(&scratch, response, &outer.payload) < 0 || respond(call, &outer) < 0)
		call_fail(call, STATUS_RESOURCE_EXHAUSTED, "no room for the response");
	else
		call_end(call);
}

static struct call *copy_call(struct call *call, uint32_t body_length)
{
	struct call *copy = malloc(sizeof(*copy) + body_length);

	if (!copy) {
		call_fail_to(call, "take the request", -ENOMEM);
		return NULL;
	}
	*copy = (struct call){
		.rpc.method = call->rpc.method,
		.frame = call->frame,
		.connection = call->connection,
		.deadline_ms = call->deadline_ms,
		.allocation = copy,
	};
	copy->frame.length = body_length;
	copy->frame.body = memcpy(copy + 1, call->frame.body, body_length);
	copy->connection->references++;
	return copy;
}

struct call *call_keep(struct call *call)
{
	return copy_call(call, 0);
}

bool call_is_abandoned(const struct call *call)
{
	return !channel_is_open(&call->connection->channel) || now_ms() >= call->deadline_ms;
}

struct call *call_take(struct call **queue)
{
	struct call *first = *queue;

	if (first)
		*queue = first->next;
	return first;
}

static struct call **queue_end(struct call **queue)
{
	while (*queue)
		queue = &(*queue)->next;
	return queue;
}

static void drop_abandoned(struct call **queue)
{
	while (*queue)
		if (call_is_abandoned(*queue))
			call_fail(call_take(queue), STATUS_DEADLINE_EXCEEDED, "the deadline has passed");
		else
			queue = &(*queue)->next;
}

void call_defer(struct call *call, struct call **queue)
{
	drop_abandoned(queue);
	queue = queue_end(queue);
	*queue = copy_call(call, call->frame.length);
}

/* A deadline of 0 is taken from the request. */
static void serve(struct connection *connection, const struct frame *frame, uint64_t deadline_ms)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct call call = { .frame = *frame, .connection = connection, .deadline_ms = deadline_ms };
	struct error error;
	enum status status = rpc_decode(&scratch, connection->server->service, frame, &call.rpc, &error);

	if (status != STATUS_OK) {
		call_fail(&call, status, "%s", error.text);
		return;
	}
	if (!deadline_ms)
		call.deadline_ms = call.rpc.timeout_ms == NEVER ? NEVER : now_ms() + call.rpc.timeout_ms;
	connection->server->handler(&call);
}

static void retry_all(struct timer *timer)
{
	struct call *queue = retries;

	retries = NULL;
	for (struct call *call; (call = call_take(&queue)); call_end(call))
		serve(call->connection, &call->frame, call->deadline_ms);
}

void calls_retry(struct call **queue)
{
	static struct timer retry = { .fire = retry_all };

	if (!*queue)
		return;
	*queue_end(&retries) = *queue;
	*queue = NULL;
	timer_set(&retry, 0);
}

static void received(struct channel *channel, const struct frame *frame)
{
	struct connection *connection = container_of(channel, struct connection, channel);

	/* Other types are ignored, so that the protocol can grow. */
	if (frame->type != FRAME_REQUEST && frame->type != FRAME_DATA)
		return;
	if (frame->type == FRAME_REQUEST && frame->stream % 2 == 1) {
		if (frame->stream <= connection->last_stream) {
			call_fail(&(struct call){ .frame = *frame, .connection = connection },
			          STATUS_INVALID_ARGUMENT, "stream id %u has been used", frame->stream);
			return;
		}
		connection->last_stream = frame->stream;
	}
	serve(connection, frame, 0);
}

static void closed(struct channel *channel)
{
	struct connection *connection = container_of(channel, struct connection, channel);

	connection->server->clients--;
	connection_release(connection);
}

/* It frees the connection if it fails. `fd` may be a negative errno. */
static int connection_open(struct connection *connection, struct server *server, int fd)
{
	int r = fd < 0 ? fd : channel_open(&connection->channel, fd);

	if (r < 0) {
		free(connection);
		return r;
	}
	connection->channel.received = received;
	connection->channel.closed = closed;
	connection->server = server;
	connection->references = 1;
	server->clients++;
	return 0;
}

static void listener_ready(struct watch *listener, uint32_t events)
{
	struct server *server = container_of(listener, struct server, listener);
	/* Memory first: a client that has been accepted must not be dropped. */
	struct connection *connection = calloc(1, sizeof(*connection));
	int r = connection ? connection_open(connection, server, socket_accept(listener->fd)) : -ENOMEM;

	if (r == -EPERM) {
		log_line("refused a connection from another user");
	} else if (r < 0 && r != -EAGAIN) {
		/* The client waits in the backlog until there is room for it. */
		watch_set(listener, 0);
		timer_set(&server->accept_again, now_ms() + ACCEPT_PAUSE_MS);
	}
}

static void accept_again(struct timer *timer)
{
	if (watch_set(&container_of(timer, struct server, accept_again)->listener, EPOLLIN) < 0)
		timer_set(timer, now_ms() + ACCEPT_PAUSE_MS);
}

int server_listen(struct server *server, int listener)
{
	server->listener = (struct watch){ .fd = listener, .ready = listener_ready };
	server->accept_again.fire = accept_again;
	return watch_set(&server->listener, EPOLLIN);
}

void server_stop_listening(struct server *server)
{
	timer_set(&server->accept_again, NEVER);
	watch_close(&server->listener);
}
