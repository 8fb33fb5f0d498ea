/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A container's standard error, held so that quietus can add lines to it. No write blocks. */

#include <sys/types.h>

#include "format/json.h"

#define LOG_LINES_PER_MINUTE 20

struct container_log {
	int fd;
	mode_t type;                              /* S_IFIFO and so on; S_IFDIR for a terminal's devpts */
	uint32_t written_s[LOG_LINES_PER_MINUTE]; /* when each of the latest lines was, or 0 */
};
