/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A container's GPUs: from its spec and settings to a claim, and from the pick back to the spec. */

#include "format/json.h"
#include "gpu/registry/claim.h"
#include "gpu/requests.h"

struct gpu_admission {
	const struct gpu_context *context;
	struct record *record;
	struct json *spec;
	const struct gpu_options *options;
	const char *runtime;   /* the path of the runtime that has yet to edit the spec, or NULL */
	pid_t creator, caller; /* as in struct gpu_claim */
	bool edits_spec;       /* GPUs can be picked and put into `spec`; the caller saves it */

	struct gpu_claim *claim;  /* out: what remains to be claimed, or NULL */
	char chosen_runtime[256]; /* out: the vendor's runtime if it must run the container, else "" */

	/* Private. */
	struct spec_requests requests;
	bool picks;      /* quietus chooses the GPUs and injects them */
	unsigned leased; /* how many GPUs it has without the claim */
};

/*
 * Redeems a ticket, or makes `claim` of what the spec grants or the options ask for. Without `edits_spec` it
 * takes over the unbound leases of the same id and bundle, with their token, and claims only the GPUs that
 * the runtime has put into the spec since.
 */
int gpu_admission_begin(struct gpu_admission *admission, struct error *error);
/*
 * Must follow, with the result of the beginning or else of the claim. Injects picked GPUs and frees the
 * claim. Returns how many GPUs `record->gpus` has, or a refusal that leaves no lease.
 */
int gpu_admission_end(struct gpu_admission *admission, int result, struct error *error);
