/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * What the kernel logs when a fault or a seccomp filter kills a task. It names no cgroup.
 *
 * Only the log gives the library and the system call. That needs the host's PID namespace, x86 for the
 * library, and no auditd for the call. Without the log, and before Linux 6.15, a crash shows only until the
 * process is reaped.
 */

#include "base/util.h"

#define TASK_NAME_SIZE 16

struct crash_report {
	int32_t pid; /* in the machine's first PID namespace; for a fault, the thread's */
	int32_t signal;
	char comm[TASK_NAME_SIZE];

	/* Of a fault */
	bool has_address, general_protection;
	uint64_t address;
	char file[64]; /* that holds the instruction, without its directory; or "" */

	/* Of a seccomp kill */
	uint32_t architecture; /* an AUDIT_ARCH_ value, or 0 */
	uint32_t call;
};

/* Takes the text of kernel_log_message(). Returns false for any other line. */
bool crash_report_parse(const char *message, struct crash_report *ret);
