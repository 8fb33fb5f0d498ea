/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A record in words and in JSON, for `why`, the events and stuck_program. Escape the text to print it. */

#include "format/json.h"
#include "run/record_format.h"

#define REPORT_SIZE (sizeof(struct survivor) + GPU_LIST_SIZE) /* enough for any of these texts */

/* One sentence: how the container stands, or how it ended. */
void report_message(struct text *text, const struct record *record);
/* What happened at a step, in a few words. */
void report_step(struct text *text, const struct record *record, enum step_kind kind);
/* An OOM, thrashing or a timeout, and what quietus did about it. `ongoing` is for the container's log. */
void report_cause(struct text *text, const struct record *record, enum cause cause, bool ongoing);
/* "2h (max_runtime)" */
void report_time_limit(struct text *text, const struct time_limit *limit);
/* What the operator can do next; nothing if there is nothing to do. */
void report_advice(struct text *text, const struct record *record);

/* The object of `quietus why --json`. NULL without memory. */
struct json *report_json(struct arena *arena, const struct record *record);
void report_add_run(struct json *object, const struct record *record);
/* Its members that describe the container in a list, as `quietus ps --json` does. */
void report_add_summary(struct json *object, const struct record *record);
void report_add_task(struct json *object, const struct survivor *survivor);
/* oom_idle_ms(), or null unless it is running after an OOM kill. */
void report_add_idle(struct json *object, const char *key, const struct record *record);
/* A time of 0 is null. */
void report_add_time(struct json *object, const char *key, uint64_t wall_time_ms);
