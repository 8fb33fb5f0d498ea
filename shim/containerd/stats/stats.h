/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A container's resource use, in the messages that the stock shim sends. */

#include "api.h"
#include "cgroup/cgroup.h"

/* A controller that is missing, or a cgroup that has gone, leaves its numbers at zero. */
int stats_collect(struct scratch *scratch, const struct cgroup_id *cgroup, Api__Any *ret);
