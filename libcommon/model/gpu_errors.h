/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What NVIDIA's driver has logged about a run's GPUs. */

#include "sys/procfs.h"

struct gpu_error {
	uint64_t count; /* 0 if there has been none */
	/* A fault is logged in several lines, of which the first says most. These are of that one. */
	uint64_t at_ms; /* wall clock */
	int32_t xid, pid;
	char address[24];
	char comm[COMM_SIZE];
};

struct gpu_errors {
	struct gpu_error application; /* the latest */
	struct gpu_error fatal;       /* the first */
	char watched[8 * KIB]; /* between commas, each GPU's address, and "/GPU-INSTANCE" for a slice */
};
