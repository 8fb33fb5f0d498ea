/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The lines for a container's own log: whole, printable lines that start with "quietus: ". */

#include "run/record.h"

/* It fits into one write to a pipe, also with a terminal's longer line breaks. */
#define LOG_LINES_SIZE (PIPE_BUF - 64)

/* What happened at a step that is in the record. Nothing, for a step that is not logged there. */
void report_log_headline(struct text *lines, const struct record *record, enum step_kind kind);
/* For a container that has outlived an OOM kill. Nothing, where oom_policy would not have ended it. */
void report_log_runs_on(struct text *lines, const struct record *record);
/* What held the memory, and what to do. */
void report_log_details(struct text *lines, const struct record *record, enum step_kind kind);
/* Its message and its advice, as one line. */
void report_log_finding(struct text *lines, const struct finding *finding);
/* One sentence, of any origin, as a line. */
void report_log_sentence(struct text *lines, const char *sentence);
/* For a container at its limit, whose log may be closed by the time that the victim is known. */
void report_log_limit(struct text *lines, const struct record *record);
