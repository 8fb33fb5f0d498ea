/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Says why the hook fails. runc passes a hook's standard error on, but crun discards it. */
void runtime_log_error(const char *reason);
/* containerd shows only crun's own last words, so there the reason also becomes the termination message. */
void runtime_log_to_pod(const char *bundle, const char *reason);
