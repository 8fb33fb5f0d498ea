/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* crun runs no hooks when it restores a container. So the wrapper stays, and runs quietus-hook itself. */

#include "base/error.h"
#include "command_line.h"

bool restore_needs_supervision(const struct command_line *line, const char *runtime);
/* Returns the runtime's exit code. If the hook refuses the container, it is deleted again. */
int restore_supervised(const struct command_line *line, char **argv, struct error *error);
