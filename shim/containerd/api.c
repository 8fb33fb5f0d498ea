/* SPDX-License-Identifier: Apache-2.0 */
#include "api.h"

#include <time.h>

sparse_global struct shim shim;

static const struct rpc_method methods[METHODS] = {
	[METHOD_CREATE] = { "Create", &api__create_request__descriptor },
	[METHOD_START] = { "Start", &api__task_request__descriptor },
	[METHOD_EXEC] = { "Exec", &api__exec_request__descriptor },
	[METHOD_STATE] = { "State", &api__task_request__descriptor },
	[METHOD_WAIT] = { "Wait", &api__task_request__descriptor },
	[METHOD_KILL] = { "Kill", &api__kill_request__descriptor },
	[METHOD_DELETE] = { "Delete", &api__task_request__descriptor },
	[METHOD_PIDS] = { "Pids", &api__container_request__descriptor },
	[METHOD_PAUSE] = { "Pause", &api__container_request__descriptor },
	[METHOD_RESUME] = { "Resume", &api__container_request__descriptor },
	[METHOD_RESIZE_PTY] = { "ResizePty", &api__resize_request__descriptor },
	[METHOD_CLOSE_IO] = { "CloseIO", &api__close_request__descriptor },
	[METHOD_UPDATE] = { "Update", &api__update_request__descriptor },
	[METHOD_STATS] = { "Stats", &api__container_request__descriptor },
	[METHOD_CHECKPOINT] = { "Checkpoint", &api__checkpoint_request__descriptor },
	[METHOD_CONNECT] = { "Connect", &api__container_request__descriptor },
	[METHOD_SHUTDOWN] = { "Shutdown", &api__container_request__descriptor },
};

const struct rpc_service task_service = { "containerd.task.v2.Task|containerd.task.v3.Task", methods,
	                                  METHODS };

const char *request_string(const struct rpc *rpc, const char *name)
{
	const char **field = message_field(rpc->request, name, NULL);

	return field ? *field : "";
}

bool any_is(const Api__Any *any, const char *type)
{
	return any && streq(base_name(any->type_url), type);
}

Api__Timestamp timestamp_now(void)
{
	Api__Timestamp timestamp = API__TIMESTAMP__INIT;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	timestamp.seconds = now.tv_sec;
	timestamp.nanos = (int32_t)now.tv_nsec;
	return timestamp;
}
