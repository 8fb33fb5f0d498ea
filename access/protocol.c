/* SPDX-License-Identifier: Apache-2.0 */
#include "protocol.h"

#include <sys/socket.h>

#include "gpu/registry/queue.h"

static const struct field request_fields[] = {
	CHOICE_FIELD("kind", struct access_request, kind, ACCESS_KIND_NAMES),
	FIELD("colour", FIELD_BOOL, struct access_request, colour),
	FIELD("progress", FIELD_BOOL, struct access_request, progress),
	{},
};

static const struct field job_fields[] = {
	FIELD("name", FIELD_STRING, struct job_request, name),
	FIELD("command", FIELD_STRING, struct job_request, command),
	FIELD("gpus", FIELD_STRING, struct job_request, gpus),
	FIELD("wait_ms", FIELD_U64, struct job_request, wait_ms),
	FIELD("time_ms", FIELD_U64, struct job_request, time_ms),
	FIELD("memory_bytes", FIELD_U64, struct job_request, memory_bytes),
	FIELD("detached", FIELD_BOOL, struct job_request, detached),
	{},
};

static const struct field variable_fields[] = { FIELD("text", FIELD_STRING, struct job_variable, text), {} };
static const struct field word_fields[] = { FIELD("text", FIELD_STRING, struct access_word, text), {} };

static const struct line_type request_lines[] = {
	{ "request", request_fields },
	{ "job", job_fields, offsetof(struct access_request, job) },
	LINE_ARRAY("variable", variable_fields, struct access_request, job.variables, job.variable_count),
	LINE_ARRAY("word", word_fields, struct access_request, words, word_count),
	{},
};

static const struct schema request_schema = { "quietus-access", 1, .lines = request_lines };

int access_request_print(const struct access_request *request, struct text *text)
{
	return document_print(&request_schema, request, text);
}

static bool job_is_valid(const struct job_request *job)
{
	return job->gpus[0] && !gpu_request_check(job->gpus) && job->time_ms <= TIME_LIMIT_MAX_MS &&
	       (job->wait_ms <= TIME_LIMIT_MAX_MS || job->wait_ms == NEVER) &&
	       (job->memory_bytes == 0 || job_memory_is_valid(job->memory_bytes));
}

int access_request_parse(char *data, struct access_request *ret, struct error *error)
{
	if (document_parse(&request_schema, data, ret) < 0 ||
	    !(ret->kind == ACCESS_JOB ? job_is_valid(&ret->job) : ret->word_count > 0))
		return fail(error, -EINVAL, "that is not a request of quietus " VERSION);
	return 0;
}

enum member_right access_right_for(const struct access_request *request)
{
	const char *name = request->words[0].text,
		   *action = request->word_count > 1 ? request->words[1].text : "";
	bool reads = streq(name, "ps") || streq(name, "why") || streq(name, "events");

	if (streq(name, "kill"))
		return MEMBER_MAY_CANCEL;
	if (streq(name, "gpu"))
		reads = streq(action, "list") || streq(action, "usage");
	/* Its one option writes a file. */
	if (streq(name, "metrics"))
		reads = request->word_count == 1;
	return reads ? MEMBER_MAY_READ : MEMBER_MAY_NOT;
}

int access_reply(int socket, enum access_reply kind, const char *text)
{
	char tag = (char)kind;
	struct iovec parts[] = { { &tag, 1 }, { (char *)text, strlen(text) } };
	const struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };

	return or_errno(sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

union descriptors {
	struct cmsghdr header;
	char bytes[CMSG_LEN(ACCESS_FDS_MAX * sizeof(int))];
};

int access_send(int socket, const char *text, const int *fds, size_t count)
{
	union descriptors control = { .header = { .cmsg_len = CMSG_LEN(count * sizeof(int)),
		                                  .cmsg_level = SOL_SOCKET,
		                                  .cmsg_type = SCM_RIGHTS } };
	const struct msghdr message = {
		.msg_iov = &(struct iovec){ (char *)text, strlen(text) },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = count > 0 ? control.header.cmsg_len : 0,
	};

	if (count > 0)
		memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
	return or_errno(sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

int access_receive(int socket, char packet[static ACCESS_PACKET_SIZE], int fds[ACCESS_FDS_MAX])
{
	union descriptors control = { 0 };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ packet, ACCESS_PACKET_SIZE - 1 },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = fds ? sizeof(control.bytes) : 0,
	};
	int length = or_errno(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

	packet[MAX(length, 0)] = '\0';
	for (size_t i = 0; fds && i < ACCESS_FDS_MAX; i++)
		fds[i] = -1;
	if (fds && length >= 0 && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	return length;
}
