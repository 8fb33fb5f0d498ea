/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "base/error.h"
#include "base/memory.h"

/*
 * Runs argv[0], which is a path, and gives its trimmed output. At the time limit it is killed with its
 * children, and not waited for. A failure quotes the last line of its standard error.
 */
int program_output(struct arena *arena, const char *const *argv, uint64_t limit_ms, char **ret,
                   struct error *error);
