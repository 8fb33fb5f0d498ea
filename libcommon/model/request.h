/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What one process can ask of a container's watcher. */

#include "base/util.h"

/* These numbers pass between releases, through the FIFO of a watcher that outlived an upgrade. */
enum request_kind {
	REQUEST_CHECK = 0,       /* look at the container now */
	REQUEST_STOP = 1,        /* `quietus kill`: the whole escalation, with `grace_ms` */
	REQUEST_KILL = 2,        /* the engine's SIGKILL or forced delete, which quietus delivers */
	REQUEST_EXPECT_KILL = 3, /* the same, but the runtime is about to deliver it */
	REQUEST_DELETED = 4, /* the runtime has deleted the container; what is left is quietus's to remove */
	REQUEST_ORPHAN = 5,  /* recovery has waited in vain: count that */
	REQUEST_LOST = 6,    /* the shim has died: kill, with the cause `lost` */
	REQUEST_REWRITE = 7, /* a check that also stores the record afresh, in case it was damaged */
	REQUEST_UNSTICK = 8, /* a mount that it waits on is being aborted: note that */
	REQUEST_OUTPUT_UNREAD = 9, /* the engine neither reads its output nor deletes it: note that */
	REQUEST_SIGNAL = 10,       /* the engine is about to send init a signal other than SIGKILL */
};

struct request {
	uint32_t kind;
	union {
		uint32_t grace_ms;
		uint32_t signal;
	};
};
