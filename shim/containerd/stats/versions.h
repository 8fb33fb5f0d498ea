/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* io.containerd.cgroups.v1.Metrics and io.containerd.cgroups.v2.Metrics, and the parts that they share. */

#include "cgroup/cgroup.h"
#include "stats/report.h"

void report_v1(struct report *report, const struct cgroup_id *cgroup);
void report_v2(struct report *report, const struct cgroup_id *cgroup);

/* "" opens the v2 directory. */
int open_controller(const struct cgroup_id *cgroup, const char *controller);
/* Reads "MAJOR:MINOR" at *cursor and moves past it. */
bool parse_device(const char **cursor, uint64_t *ret_major, uint64_t *ret_minor);
void report_rdma(struct report *report, unsigned field, int dir);
/* Calls `visit` with "hugetlb.2MB." and "2MB", and so on for each size that has a file called `usage`. */
typedef void (*page_size_fn)(struct report *report, int dir, const char *prefix, const char *size);
void report_page_sizes(struct report *report, unsigned field, int dir, const char *usage, page_size_fn visit);
