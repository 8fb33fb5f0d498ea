/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The plugin's replies to the engine's NRI requests. An error would fail a pod's start, so none is ever sent.
 */

#include "nri/api.pb-c.h"
#include "ttrpc/message.h"

struct service {
	const char *hook;      /* its path on the node */
	const char *sandboxed; /* for cri_handler_is_sandboxed() */
};

/* It lives in scratch memory. */
struct answer {
	ProtobufCBinaryData packets;
	const Nri__SynchronizeRequest *running; /* containers that may have no watcher, or NULL */
	bool synchronized;                      /* those were the last that ran before the connection */
};

/* Both fail only for lack of memory. */
int service_register(struct scratch *scratch, ProtobufCBinaryData *ret_packets);
int service_answer(const struct service *service, struct scratch *scratch, const struct frame *request,
                   struct answer *ret);

/* What `quietus-hook adopt` needs to know, or NULL if the container is not one to adopt. */
struct json *service_describe(const struct service *service, struct arena *arena,
                              const Nri__SynchronizeRequest *running, const Nri__Container *container);
