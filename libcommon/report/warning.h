/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The warning before an OOM, in words. Each is a phrase of which quietus is the subject. */

#include "model/record.h"

/* The last warning that was sent, or under `observe` would have been. */
void report_warning(struct text *text, const struct record *record);
/* The warning of this step, without figures if the record has none for it. */
void report_past_warning(struct text *text, const struct record *record, const struct step *step);
/* Why none can be sent, and what to change. */
void report_cannot_warn(struct text *text, const struct record *record);
