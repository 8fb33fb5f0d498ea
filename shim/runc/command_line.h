/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* As much of runc's and crun's command line as the wrapper must understand. The runtime gets it unchanged. */

#include "base/util.h"

struct command_line {
	const char *runtime;                 /* the runtime that argv[0] names, or NULL */
	const char *root, *log, *log_format; /* "" if not given */
	const char *command;                 /* "" if there is none */
	const char *bundle;
	const char *id, *signal; /* the first and second operands, or NULL */
	bool force, help;
};

void command_line_parse(struct command_line *line, int argc, char **argv);
