/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Why a container ended. No I/O. */

#include "run/record.h"

/* The cause of a run whose init is dead. `oom_was_recent`: a kill was counted moments before that. */
enum cause exit_cause(const struct record *record, bool oom_was_recent);

/* Whether this signal from the engine asks the container to stop. */
bool is_stop_signal(const struct record *record, int signal);
/* Whether an exit, whose cause is otherwise settled, was the answer to a stop signal of that long ago. */
bool exit_answers_stop(const struct record *record, uint64_t signal_age_ms);

/* Init ended by itself within seconds of an OOM kill, and with code 0 or one that quietus did not see. */
bool exit_may_hide_oom(const struct record *record);
/* For how long a running container has used no processor time, since its last OOM kill. */
uint64_t oom_idle_ms(const struct record *record);
/* Whether that looks like a wait for the victim, and not like a service between requests. A guess. */
bool stands_still_after_oom(const struct record *record);

/* It is stuck, or has ended in a way that nobody asked for and that may be a failure. */
bool ended_badly(const struct record *record);
/* When it exited, else when it became stuck, else 0. By the wall clock. */
uint64_t record_end_ms(const struct record *record);
