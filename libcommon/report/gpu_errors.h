/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A run's Xids in words. */

#include "model/record.h"

/* "the driver logged Xid 31 (...) on GPU 0000:0f:00.0 for 'python' (host pid 7)", for either step. */
void report_gpu_error(struct text *text, const struct record *record, enum step_kind kind);
/* The gravest of the two steps that the run has, or STEP_KINDS. */
enum step_kind report_gravest_gpu_step(const struct record *record);
/* For the gravest. */
const char *report_gpu_advice(const struct record *record);
