/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The checks of `quietus doctor`. Each adds findings, and changes nothing. */

#include "lifecycle/host.h"

#define VERDICT_NAMES "ok|note|warning|problem"
enum verdict {
	VERDICT_OK,
	VERDICT_NOTE,
	VERDICT_WARNING,
	VERDICT_PROBLEM, /* only this one shows in the exit status */
};

struct checkup {
	struct host *host;
	const char *check; /* the name that findings are filed under */
	struct json *findings, *dependents;
	unsigned counts[VERDICT_PROBLEM + 1];
};

/* `fix` is NULL where there is nothing to do. */
void add_finding(struct checkup *checkup, enum verdict verdict, const char *fix, const char *format, ...)
	printf_like(4, 5);

void check_kernel(struct checkup *checkup);
void check_cgroups(struct checkup *checkup);
void check_config(struct checkup *checkup);
void check_state(struct checkup *checkup);
/* It runs the engines' programs, so it comes before confinement. */
void check_engines(struct checkup *checkup);
void check_gpus(struct checkup *checkup);
void check_containers(struct checkup *checkup);
