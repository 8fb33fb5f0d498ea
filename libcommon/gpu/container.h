/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A container's GPUs: from its spec and settings to a claim, and from the pick back to the spec. */

#include "format/json.h"
#include "gpu/registry/claim.h"

struct gpu_admission {
	struct json *spec;
	const struct gpu_options *options;
	const char *runtime;   /* the path of the runtime that has yet to edit the spec, or NULL */
	pid_t creator, caller; /* as in struct gpu_claim */
	bool edits_spec;       /* GPUs can be picked and put into `spec`; the caller saves it */

	char chosen_runtime[256]; /* out: the vendor's runtime if it must run the container, else "" */
};

/*
 * Claims what the spec grants, or picks and injects what the options or a ticket ask for. Without
 * `edits_spec` it takes over the unbound leases of the same id and bundle, with their token, and adds the
 * GPUs that the runtime has put into the spec since. Returns how many GPUs `record->gpus` has, or a refusal
 * that leaves no lease.
 */
int gpu_admit(const struct gpu_context *context, struct gpu_admission *admission, struct record *record,
              struct error *error);
