/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Supervision for a pod's container that was started without quietus. */

#include "config/host.h"

/*
 * `state` has its "id", its init's "pid" and its pod's "annotations". With a pid of 0, init is looked for in
 * its "cgroupsPath". The state is freed, with its arena, before the watcher starts. A container that is
 * supervised already, sandboxed or gone is left alone.
 */
int adopt(struct host *host, const struct json *state, struct error *error);
