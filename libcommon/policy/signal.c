/* SPDX-License-Identifier: Apache-2.0 */
#include "policy/signal.h"

#include <signal.h>

#include "policy/mode.h"

unsigned signal_actions(const struct signal_request *request)
{
	bool enforced = request->settings && mode_enforces(request->settings);

	if (request->ended)
		return enforced || request->own_pid_namespace ? 0 : SIGNAL_BY_RUNTIME;
	if (request->signal == SIGKILL) {
		/* Without the watcher, it takes the runtime to reach the other processes or to thaw them. */
		bool suffices = request->native_runtime && (enforced || (!request->all && !request->paused));

		return SIGNAL_BY_WATCHER | SIGNAL_INIT | (suffices ? 0 : SIGNAL_BY_RUNTIME);
	}
	if (!request->native_runtime || (request->all && !request->settings))
		return SIGNAL_BY_RUNTIME;
	return request->all ? SIGNAL_CGROUP : SIGNAL_INIT;
}
