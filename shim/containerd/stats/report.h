/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Writes a cgroup's numbers straight into a protobuf message.
 *
 * Metrics are the one message that protobuf-c does not encode. Its descriptors for their 150 fields would
 * be relocated into every shim, and make a tenth of its memory.
 *
 * A list such as "low|high|max" gives the kernel's name for each field, from field 1; "-" skips a number.
 */

#include "cgroup/cgroup.h"
#include "sys/file.h"

struct report {
	uint8_t *bytes;
	size_t size, length;
	bool truncated;
};

/* Zero is left out, as proto3 has it, except from a repeated field. */
void report_number(struct report *report, unsigned field, uint64_t number);
void report_repeated_number(struct report *report, unsigned field, uint64_t number);
void report_string(struct report *report, unsigned field, const char *string, size_t length);
/* What is written between these two is a message in that field. */
size_t report_open(struct report *report, unsigned field);
void report_close(struct report *report, size_t opened);

/* From a file of "KEY VALUE" lines; from files named PREFIX + NAME; and from a line of "KEY=VALUE" words. */
void report_keys(struct report *report, int dir, const char *file, const char *names);
void report_files(struct report *report, int dir, const char *prefix, const char *names);
void report_pairs(struct report *report, const char *line, const char *names);
/* Calls `visit` for each line of a file. */
typedef void (*report_line_fn)(struct report *report, unsigned field, const char *line);
void report_lines(struct report *report, unsigned field, int dir, const char *file, report_line_fn visit);

/* "" opens the v2 directory. */
int open_controller(const struct cgroup_id *cgroup, const char *controller);
/* Reads "MAJOR:MINOR" at *cursor and moves past it. */
bool parse_device(const char **cursor, uint64_t *ret_major, uint64_t *ret_minor);
void report_rdma(struct report *report, unsigned field, int dir);
/* Calls `visit` with "hugetlb.2MB." and "2MB", and so on for each size that has a file called `usage`. */
typedef void (*page_size_fn)(struct report *report, int dir, const char *prefix, const char *size);
void report_page_sizes(struct report *report, unsigned field, int dir, const char *usage, page_size_fn visit);

/* io.containerd.cgroups.v1.Metrics and io.containerd.cgroups.v2.Metrics */
void report_v1(struct report *report, const struct cgroup_id *cgroup);
void report_v2(struct report *report, const struct cgroup_id *cgroup);
