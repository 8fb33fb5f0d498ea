/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * What all of the shim shares: the process's identity, and the methods and common types of containerd's task
 * service.
 */

#include "config/host.h"
#include "proto/task.pb-c.h"
#include "sys/unix_socket.h"
#include "ttrpc/message.h"

struct shim {
	const char *namespace_name;
	const char *event_address; /* containerd's ttrpc socket */
	char socket_path[SOCKET_PATH_SIZE];
	struct host host;
};

extern struct shim shim;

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

extern const struct rpc_service task_service;

/* The request's "id" or "exec_id", or "" if it has no such field. */
const char *request_string(const struct rpc *rpc, const char *name);

/* Whether an Any holds this type, with or without a prefix such as type.googleapis.com/. */
bool any_is(const Api__Any *any, const char *type);
Api__Timestamp timestamp_now(void);
