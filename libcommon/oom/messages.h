/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* An autopsy in words and in JSON. The words are not printable. */

#include "format/json.h"
#include "run/record.h"

/* Whether shared memory held so much that a larger limit would only put the OOM off. */
bool report_blames_shared_memory(const struct autopsy *autopsy);

/* "processes 5 MiB, /dev/shm and other shared memory 26 MiB, page cache 12 KiB, kernel 300 KiB" */
void report_memory_use(struct text *text, const struct memory_use *use);
/* "'python3' (pid 7) 1.2 GiB" */
void report_process(struct text *text, const struct process_use *process);
/* "rose steadily by 20 MiB in the last 3m (processes +20 MiB); 'a' (pid 7) grew by ...", or nothing. */
void report_growth(struct text *text, const struct autopsy *autopsy);
/* What follows from the autopsy of an OOM at the container's own limit. */
void report_memory_advice(struct text *text, const struct autopsy *autopsy);

/* Adds its members to the object `oom`. */
void report_add_autopsy(struct json *object, const struct autopsy *autopsy);

/* The warning before an OOM, in words. Each is a phrase of which quietus is the subject. */

/* The last warning that was sent, or under `observe` would have been. */
void report_warning(struct text *text, const struct record *record);
/* The warning of this step, without figures if the record has none for it. */
void report_past_warning(struct text *text, const struct record *record, const struct step *step);
/* Why none can be sent, and what to change. */
void report_cannot_warn(struct text *text, const struct record *record);
