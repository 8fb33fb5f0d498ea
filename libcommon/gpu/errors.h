/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A run's Xids: finds them in the kernel's log, and puts them into words. */

#include "gpu/devices/xid.h"
#include "gpu/registry/settings.h"
#include "kill/watched_run.h"

/* Notes in the record how the kernel's log will name its GPUs. It can block, unless the run has none. */
void gpu_errors_prepare(struct record *record, const struct gpu_settings *settings);

struct xid_monitor {
	struct watched_run *run;
	int log; /* the kernel's log; negative for a run without NVIDIA GPUs, or without CAP_SYSLOG */
};

void xid_monitor_open(struct xid_monitor *monitor, struct watched_run *run);
/* Also once after the run's exit, to read the rest of the log and close it. */
void xid_monitor_poll(struct xid_monitor *monitor);
void xid_monitor_close(struct xid_monitor *monitor);

/* "the driver logged Xid 31 (...) on GPU 0000:0f:00.0 for 'python' (host pid 7)", for either step. */
void report_gpu_error(struct text *text, const struct record *record, enum step_kind kind);
/* The gravest of the two steps that the run has, or STEP_KINDS. */
enum step_kind report_gravest_gpu_step(const struct record *record);
/* For the gravest. */
const char *report_gpu_advice(const struct record *record);
