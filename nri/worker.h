/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* For the plugin's forked workers, which leave every decision to the hook and the command. */

#include "base/util.h"

/*
 * Before whatever starts watchers. One that began in the cgroup of the plugin's pod would be charged to it
 * for good, and could be killed with it.
 */
void worker_leave_cgroup(void);

/* The work of quietus-recover.timer and quietus-metrics.timer, for a node that has neither. */

/* `metrics_file` may be NULL. */
void periodic_start(const char *metrics_file);
/* Removes that file, which a node_exporter would go on serving after an uninstall. */
void periodic_stop(void);
