/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* From a frame to a checked request of the task service. There is no I/O here. */

#include "base/error.h"
#include "proto/task.pb-c.h"
#include "ttrpc/frame.h"
#include "ttrpc/message.h"

/* gRPC's status codes. */
enum status {
	STATUS_OK = 0,
	STATUS_UNKNOWN = 2,
	STATUS_INVALID_ARGUMENT = 3,
	STATUS_DEADLINE_EXCEEDED = 4,
	STATUS_NOT_FOUND = 5,
	STATUS_ALREADY_EXISTS = 6,
	STATUS_RESOURCE_EXHAUSTED = 8,
	STATUS_FAILED_PRECONDITION = 9,
	STATUS_UNIMPLEMENTED = 12,
};

enum method {
	METHOD_CREATE,
	METHOD_START,
	METHOD_EXEC,
	METHOD_STATE,
	METHOD_WAIT,
	METHOD_KILL,
	METHOD_DELETE,
	METHOD_PIDS,
	METHOD_PAUSE,
	METHOD_RESUME,
	METHOD_RESIZE_PTY,
	METHOD_CLOSE_IO,
	METHOD_UPDATE,
	METHOD_STATS,
	METHOD_CHECKPOINT,
	METHOD_CONNECT,
	METHOD_SHUTDOWN,
	METHODS,
};

struct rpc {
	enum method method;
	const void *request;      /* the method's message in task.proto */
	const char *id, *exec_id; /* "" where the request has none */
	uint64_t timeout_ms;      /* or NEVER */
};

/* The result lives in scratch memory. Any status but STATUS_OK is the answer, with `error` as its text. */
enum status rpc_decode(struct scratch *scratch, const struct frame *frame, struct rpc *ret,
                       struct error *error);

/* For a negative errno: out of memory, descriptors or processes; bad input; or anything else. */
enum status status_of(int code);
