/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The fault to inject. Every process that is linked with inject.c maps this file, and `plan` writes it. */

#include <sys/mman.h>

#include "sys/file.h"

#define PLAN_PATH "/run/fault-plan"
#define SITES_MAX 8192

#define FAULT_NAMES "none|memory|no-space|io-error|descriptors|fork|sigkill"
enum fault {
	FAULT_NONE,
	FAULT_MEMORY,
	FAULT_NO_SPACE,
	FAULT_IO_ERROR,
	FAULT_DESCRIPTORS,
	FAULT_FORK,
	FAULT_SIGKILL,
};

struct plan {
	enum fault fault;
	bool paused;
	bool lasting; /* after the first failure, all later calls of the kind fail too */
	bool fired;
	uint64_t nth;   /* the call to fail, or 0 for the first one whose stack is not in `sites` */
	uint64_t calls; /* so far */
	int64_t wall_clock_shift_s;
	char failed[512]; /* the program, the call and its stack, for addr2line */
	unsigned site_count;
	uint64_t sites[SITES_MAX]; /* a hash of each stack that has had its turn */
};

/* NULL if there is no plan. */
static inline struct plan *plan_map(int flags)
{
	cleanup_close int fd = file_open(AT_FDCWD, PLAN_PATH, O_RDWR | flags);
	void *plan = MAP_FAILED;

	if (fd >= 0 && (!(flags & O_CREAT) || posix_fallocate(fd, 0, sizeof(struct plan)) == 0))
		plan = mmap(NULL, sizeof(struct plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return plan == MAP_FAILED ? NULL : plan;
}
