/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The GPUs of a job that has no container: a claim, and the variables that lead its programs to them. */

#include "gpu/registry/claim.h"

/*
 * Claims `gpus`, a valid value of that setting. `environment` gets a line NAME=VALUE for each variable to
 * set, and NAME alone for each to remove.
 */
int gpu_claim_for_job(const struct gpu_context *context, struct gpu_claim *claim, const char *gpus,
                      struct text *environment, struct error *error);
