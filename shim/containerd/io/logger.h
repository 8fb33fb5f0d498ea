/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The process behind an output that is not a FIFO: the program of a binary:// address, or a copier that
 * appends to files, where a write can block. It reads standard output on descriptor 3 and errors on 4.
 */

#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"

#define LOGGER_ARGUMENTS_MAX 128

enum log_scheme {
	LOG_PATH, /* a bare path */
	LOG_FILE,
	LOG_BINARY,
	LOG_BINARY_V2, /* must write a byte when it is ready; closing the descriptor is not enough */
	LOG_UNKNOWN,
};

enum log_scheme log_scheme_of(const char *address);
/* The decoded path of a URI and then its query's keys and values, ended by NULL. */
int log_uri_split(struct arena *arena, const char *uri, char *words[static LOGGER_ARGUMENTS_MAX]);

/* For a worker: returns once the logger is ready. `inputs` are pipes or -1. A failure too can set the pid. */
int logger_start(const char *const addresses[2], const int inputs[2], const char *id, pid_t *ret_pid,
                 struct error *error);
