/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Sends a container its oom_signal before an OOM, and throttles it meanwhile. warning_step() decides when. */

#include "oom/sampler.h"

struct oom_warning;

/* Arms it before the workload runs. `ret` stays NULL without oom_signal; otherwise close it, even on failure.
 */
int oom_warning_open(struct watched_run *run, struct memory_sampler *sampler, struct oom_warning **ret);
void oom_warning_poll(struct oom_warning *warning, bool periodic);
/* Takes NULL too. */
void oom_warning_close(struct oom_warning *warning);
/* The process that removes the throttle if the watcher dies, or 0. */
pid_t oom_warning_guard_pid(const struct oom_warning *warning);
