/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The work of quietus-recover.timer and quietus-metrics.timer, for a node that has neither. */

/* `metrics_file` may be NULL. */
void periodic_start(const char *metrics_file);
/* Removes that file, which a node_exporter would go on serving after an uninstall. */
void periodic_stop(void);
