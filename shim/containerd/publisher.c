/* SPDX-License-Identifier: Apache-2.0 */
#include "publisher.h"

#include "api.h"
#include "sys/log.h"
#include "ttrpc/channel.h"

/* Only a containerd that makes calls and takes no events can fill the queue. Reserved events always fit. */
#define QUEUE_MAX 16384
#define RETRY_MAX_MS SECOND_MS
/* The tags, lengths and numbers of a TaskEvent. */
#define TASK_EVENT_OVERHEAD 48

struct queued_event {
	struct queued_event *next;
	enum topic topic;
	Api__Timestamp time;
	size_t length;
	uint8_t bytes[];
};

static const struct {
	char name[24], type[40];
} topics[] = {
	[TOPIC_CREATE] = { "/tasks/create", "containerd.events.TaskCreate" },
	[TOPIC_START] = { "/tasks/start", "containerd.events.TaskStart" },
	[TOPIC_EXEC_ADDED] = { "/tasks/exec-added", "containerd.events.TaskExecAdded" },
	[TOPIC_EXEC_STARTED] = { "/tasks/exec-started", "containerd.events.TaskExecStarted" },
	[TOPIC_PAUSED] = { "/tasks/paused", "containerd.events.TaskPaused" },
	[TOPIC_RESUMED] = { "/tasks/resumed", "containerd.events.TaskResumed" },
	[TOPIC_OOM] = { "/tasks/oom", "containerd.events.TaskOOM" },
	[TOPIC_EXIT] = { "/tasks/exit", "containerd.events.TaskExit" },
	[TOPIC_DELETE] = { "/tasks/delete", "containerd.events.TaskDelete" },
};

static void answered(struct client *client, enum status status, ProtobufCBinaryData response);
static void send_first(struct timer *timer);

static struct {
	struct client client;
	struct timer send;
	struct queued_event *first, *last;
	uint64_t queued, delivered, first_tried_ms;
} publisher = { .client.answered = answered, .send.fire = send_first };

static void retry_later(void)
{
	uint64_t now = now_ms();

	timer_set(&publisher.send, now + backoff_ms(now - publisher.first_tried_ms, RETRY_MAX_MS));
}

static int forward(struct queued_event *queued)
{
	Api__Any event = API__ANY__INIT;
	Api__Envelope envelope = API__ENVELOPE__INIT;
	Api__ForwardRequest payload = API__FORWARD_REQUEST__INIT;

	event.type_url = message_string(topics[queued->topic].type);
	event.value = (ProtobufCBinaryData){ queued->length, queued->bytes };
	envelope.timestamp = &queued->time;
	envelope.namespace_name = message_string(shim.namespace_name);
	envelope.topic = message_string(topics[queued->topic].name);
	envelope.event = &event;
	payload.envelope = &envelope;
	return client_call(&publisher.client, "containerd.services.events.ttrpc.v1.Events", "Forward",
	                   &payload);
}

static void begin_first(void)
{
	publisher.first_tried_ms = now_ms();
	timer_set(&publisher.send, publisher.first ? 0 : NEVER);
}

static void finish_first(void)
{
	struct queued_event *first = publisher.first;

	publisher.first = first->next;
	publisher.delivered++;
	free(first);
	begin_first();
}

/*
 * Calls have no deadline: a dead containerd closes the socket, and a slow one would get a retried event
 * twice.
 */
static void send_first(struct timer *timer)
{
	int r = 0;

	if (!channel_is_open(&publisher.client.channel)) {
		r = socket_connect(shim.event_address);
		if (r >= 0)
			r = client_open(&publisher.client, r);
	}
	if (r == 0)
		r = forward(publisher.first);
	if (r == -EMSGSIZE)
		finish_first();
	else if (r < 0)
		retry_later();
}

static void answered(struct client *client, enum status status, ProtobufCBinaryData response)
{
	/* Drop an event that containerd rejects as invalid, or it would block the queue. */
	if (status == STATUS_INVALID_ARGUMENT)
		log_line("containerd refused the event %s", topics[publisher.first->topic].name);
	if (status == STATUS_OK || status == STATUS_INVALID_ARGUMENT)
		finish_first();
	else
		retry_later();
}

struct queued_event *event_reserve(const char *container_id, const char *subject)
{
	return malloc(sizeof(struct queued_event) + strlen(container_id) + strlen(subject) +
	              TASK_EVENT_OVERHEAD);
}

uint64_t publish(enum topic topic, const void *event, struct queued_event **reserved)
{
	struct queued_event *queued = NULL;

	if (!shim.event_address[0])
		return 0;
	if (reserved && *reserved) {
		queued = *reserved;
		*reserved = NULL;
	} else if (publisher.queued - publisher.delivered < QUEUE_MAX) {
		queued = malloc(sizeof(*queued) + protobuf_c_message_get_packed_size(event));
	}
	if (!queued) {
		log_line("no room for the event %s", topics[topic].name);
		return 0;
	}
	*queued = (struct queued_event){ .topic = topic, .time = timestamp_now() };
	queued->length = protobuf_c_message_pack(event, queued->bytes);
	if (publisher.first) {
		publisher.last->next = queued;
	} else {
		publisher.first = queued;
		begin_first();
	}
	publisher.last = queued;
	return ++publisher.queued;
}

bool publisher_is_pending(uint64_t ticket)
{
	return ticket > publisher.delivered;
}

bool publisher_is_idle(void)
{
	return !publisher.first;
}
