/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The wrapper's own messages, put where the engine reads the runtime's. */

#include "command_line.h"

void engine_log_open(const struct command_line *line);
/* To the --log file and to standard error, as runc does. */
void engine_log_error(const char *message);
