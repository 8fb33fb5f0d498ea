/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* An operator's stop of one run, waited for. */

#include "config/host.h"
#include "model/record.h"

/*
 * Returns STATE_EXITED or STATE_STUCK. If the watcher does not answer, or cannot record, this process drives
 * the escalation itself. `progress` is called with the record now and then.
 */
int stop_and_wait(struct host *host, struct record *record, uint64_t grace_ms,
                  void (*progress)(const struct record *record, uint64_t waited_ms));
