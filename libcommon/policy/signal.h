/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Who delivers a signal that an engine asks init's parent to send. No I/O. */

#include "model/record.h"

struct signal_request {
	int signal;
	bool all;   /* it is for every process, not init alone */
	bool ended; /* only what init left behind can be meant */
	bool paused, own_pid_namespace;
	bool native_runtime; /* the processes are this kernel's, so kill(2) means what the runtime's kill does
	                      */
	const struct run_settings *settings; /* NULL without a watcher */
};

/* To be carried out in this order: the watcher must know whose kill it was before it sees init die. */
enum signal_action {
	SIGNAL_BY_WATCHER = 1 << 0,
	SIGNAL_INIT = 1 << 1,
	SIGNAL_CGROUP = 1 << 2,
	SIGNAL_BY_RUNTIME = 1 << 3,
};

unsigned signal_actions(const struct signal_request *request);
