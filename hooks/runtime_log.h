/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Says why the hook fails. runc passes a hook's standard error on, but crun discards it. */
void runtime_log_error(const char *reason);
