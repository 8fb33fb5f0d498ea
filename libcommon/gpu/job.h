/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The GPUs of a job that has no container: its claim, and the variables that select the granted GPUs. */

#include "gpu/registry/claim.h"

/* A claim of `gpus`, a valid value of that setting. Returns whether it asks for any, and so must be made. */
int gpu_job_claim_new(const struct gpu_context *context, const char *gpus, struct gpu_claim **ret,
                      struct error *error);
/* Adds a line NAME=VALUE for each variable to set, and NAME alone for each to remove. */
void gpu_job_add_environment(struct text *text, const struct gpu_claim *claim);
