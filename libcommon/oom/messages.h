/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* All that quietus says about OOMs, thrashing and warnings. Escape the text to print it. */

#include "format/json.h"
#include "run/record.h"

/* "the kernel's OOM killer took 'a' (pid 7) at the container's memory limit of 64 MiB", for the last OOM. */
void report_oom(struct text *text, const struct record *record);
/* The same as the start of a sentence. */
void report_out_of_memory(struct text *text, const struct record *record);
/* The same as the end of a sentence, for an OOM that did not end the run. */
void report_outlived_oom(struct text *text, const struct record *record);
/* For a container at its limit, before the victim is known. */
void report_at_limit(struct text *text, const struct record *record);
/* For a container that has outlived an OOM kill. Nothing, where oom_policy would not have ended it. */
void report_runs_on(struct text *text, const struct record *record);
/* "Thrashing: it was stalled on memory for 30s". `in_full` names the container and its limit. */
void report_thrashing(struct text *text, const struct record *record, bool in_full);

/* "Largest: 'python3' (pid 7) 1.2 GiB, ...", or nothing. */
void report_largest(struct text *text, const struct largest_processes *largest, unsigned most);
/* "processes 5 MiB, shared memory and tmpfs 26 MiB, page cache 12 KiB, kernel 300 KiB" */
void report_memory_use(struct text *text, const struct memory_use *use);
/* "rose steadily by 20 MiB in the last 3m (processes +20 MiB); 'a' (pid 7) grew by ...", or nothing. */
void report_growth(struct text *text, const struct autopsy *autopsy);
/* The last two as sentences, or nothing. */
void report_memory_summary(struct text *text, const struct autopsy *autopsy);
/* Adds the autopsy's members to the JSON object `oom`. */
void report_add_autopsy(struct json *object, const struct autopsy *autopsy);

/* How to avoid the next OOM. Returns false if the run has had no trouble with memory. */
bool report_oom_advice(struct text *text, const struct record *record);
/* The same for an OOM at the container's own limit. */
void report_memory_advice(struct text *text, const struct autopsy *autopsy, const char *limit);
/* For a run that may have been harmed by an OOM kill that it outlived: sentences and a space, or nothing. */
void report_outlived_oom_advice(struct text *text, const struct record *record);

/* "sent SIGUSR1 to init with ...": the last warning that was sent, or under `observe` would have been. */
void report_warning(struct text *text, const struct record *record);
/* The warning of this step, without figures if the record has none for it. */
void report_past_warning(struct text *text, const struct record *record, const struct step *step);
/* Why no warning can be sent, and what to change. */
void report_cannot_warn(struct text *text, const struct record *record);
