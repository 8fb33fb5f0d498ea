/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The termination message of a Kubernetes container, which `kubectl describe` shows. These calls can block.
 */

#include "format/json.h"
#include "model/record.h"

/* Leaves `ret` alone unless the spec mounts such a file, and its pod can do with a message. */
void termination_log_find(const struct json *spec, struct termination_log *ret);
/* For a container that has run for a while, and may have changed the path: drops a file that it has not
 * mounted. */
void termination_log_confirm(struct termination_log *log, pid_t init);
/* Writes only to that very file, and only if the workload has left it empty. */
void termination_log_fill(const struct termination_log *log, const char *message);
