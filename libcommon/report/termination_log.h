/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The termination message of a Kubernetes container, which `kubectl describe` shows. Both calls can block. */

#include "format/json.h"
#include "model/record.h"

/* Leaves `ret` alone unless the spec mounts such a file, and its pod can do with a message. */
void termination_log_find(const struct json *spec, struct termination_log *ret);
/* Writes only to that very file, and only if the workload has left it empty. */
void termination_log_fill(const struct termination_log *log, const char *message);
