/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Fills the messages of metrics.proto from a cgroup's files. Each function takes a NULL message, and a
 * negative `dir`. */

#include "proto/metrics.pb-c.h"
#include "sys/dir.h"
#include "ttrpc/message.h"

/* Sets each number whose name is a key in a file of "KEY VALUE" lines. */
void fill_from_keys(void *message, int dir, const char *file);
/* Sets each number for which there is a file PREFIX + NAME. */
void fill_from_files(void *message, int dir, const char *prefix);
/* Sets each number whose name is in a line of "KEY=VALUE" words. */
void fill_from_pairs(void *message, const char *line);

/* Calls `visit` with each line of a file. */
typedef void (*line_fn)(struct arena *arena, void *message, const char *field, const char *line);
void fill_lines(struct arena *arena, void *message, const char *field, int dir, const char *file,
                line_fn visit);
/* Reads "MAJOR:MINOR" at *cursor and moves past it. */
bool parse_device(const char **cursor, uint64_t *ret_major, uint64_t *ret_minor);

/* These two are the same on v1 and v2. `usage` is the name of a file that each page size has. */
void fill_rdma(struct arena *arena, void *metrics, int dir);
void fill_hugetlb(struct arena *arena, void *metrics, int dir, const char *usage);
