/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* One line for a person, filled in where the place and the cause are known. */

#include "base/util.h"

struct error {
	char text[1024]; /* printable, whatever went into it */
};

/* `cause` is a negative errno whose description is appended, or 0. `error` may be NULL. */
void error_set(struct error *error, int cause, const char *format, ...) printf_like(3, 4);

/* `return fail(error, -EINVAL, "no such GPU: %s", id);` The old text may be one of the arguments. */
#define fail(error, code, ...) (error_set(error, 0, __VA_ARGS__), (code))

/* The same, with ": No such file or directory" or the like appended. */
#define fail_because(error, code, ...)                                                                       \
	({                                                                                                   \
		int cause_ = (code);                                                                         \
		error_set(error, cause_, __VA_ARGS__);                                                       \
		cause_;                                                                                      \
	})
