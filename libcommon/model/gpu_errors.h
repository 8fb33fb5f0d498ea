/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What is wrong with a run's GPUs: what NVIDIA's driver has logged, and who else may be using them. */

#include "sys/procfs.h"

#define GPU_WARNING_SIZE 320

struct gpu_error {
	uint64_t count; /* 0 if there has been none */
	/* A fault is logged in several lines, of which the first says most. These are of that one. */
	uint64_t at_ms; /* wall clock */
	int32_t xid, pid;
	uint64_t caused_by; /* an earlier Xid, if the driver names one */
	char address[24];
	char comm[COMM_SIZE];
};

struct gpu_errors {
	char warning[GPU_WARNING_SIZE]; /* from its leases, for its log at the start; not stored */
	struct gpu_error application;   /* the latest that is not fatal, whoever caused it */
	struct gpu_error fatal;         /* the first */
	char watched[8 * KIB]; /* between commas, each GPU's address, and "/GPU-INSTANCE" for a slice */
};
