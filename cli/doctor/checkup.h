/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What `quietus doctor` has found. */

#include "config/host.h"

#define SEVERITY_NAMES "ok|note|warning|problem"
enum severity {
	SEVERITY_OK,
	SEVERITY_NOTE,
	SEVERITY_WARNING,
	SEVERITY_PROBLEM, /* only this one shows in the exit status */
};

struct checkup {
	struct host *host;
	const char *check; /* the name that findings are filed under */
	struct json *findings, *dependents;
	unsigned counts[SEVERITY_PROBLEM + 1];
	bool is_a_default; /* of any engine */
};

/* `fix` is NULL where there is nothing to do. */
void add_finding(struct checkup *checkup, enum severity severity, const char *fix, const char *format, ...)
	printf_like(4, 5);

/* The checks of `quietus doctor`. Each adds findings, and changes nothing. */

void check_kernel(struct checkup *checkup);
void check_cgroups(struct checkup *checkup);
void check_config(struct checkup *checkup);
void check_state(struct checkup *checkup);
/* These two run the engines' programs and look at their processes, so they come before confinement. */
void check_engines(struct checkup *checkup);
void check_processes(struct checkup *checkup);
void check_gpus(struct checkup *checkup);
void check_containers(struct checkup *checkup);
