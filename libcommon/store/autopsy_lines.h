/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The lines of a record that hold its autopsy. Without one, there are none. */

#include "format/fields.h"
#include "model/autopsy.h"

void autopsy_lines_print(struct text *text, const struct autopsy *autopsy,
                         const struct unknown_fields *unknown);
/* Gives -ENOMSG for a line that is not an autopsy's, or that does not fit into one. */
int autopsy_line_parse(const char *tag, char *pairs, struct autopsy *autopsy, struct unknown_fields *unknown);
