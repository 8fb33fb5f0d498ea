/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* From a frame to a checked request of a service. There is no I/O here. */

#include "base/error.h"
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
	STATUS_UNAVAILABLE = 14,
};

struct rpc_method {
	char name[32];
	const ProtobufCMessageDescriptor *request;
};

struct rpc_service {
	const char *names; /* "a.v2.Service|a.v3.Service" */
	const struct rpc_method *methods;
	unsigned method_count;
};

struct rpc {
	unsigned method; /* an index into the service's methods */
	const void *request;
	uint64_t timeout_ms; /* or NEVER */
};

/* The result lives in scratch memory. Any status but STATUS_OK is the answer, with `error` as its text. */
enum status rpc_decode(struct scratch *scratch, const struct rpc_service *service, const struct frame *frame,
                       struct rpc *ret, struct error *error);

/* For a negative errno: out of memory, descriptors or processes; bad input; or anything else. */
enum status status_of(int code);
