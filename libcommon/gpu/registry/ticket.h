/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * How a job that still runs hands its GPUs on: to one container, by a ticket, which is a secret and works
 * once; or to a `quietus run` inside it. Either gets copies of the job's leases.
 */

#include "gpu/registry/claim.h"

#define TICKET_VARIABLE "QUIETUS_TICKET"
#define TICKET_SIZE 33

/* For a run that has a live record. */
int ticket_issue(const struct store *store, const struct run *run, char ret[static TICKET_SIZE]);

struct ticket_claim {
	const char *ticket;
	struct record *record;
	pid_t creator; /* as in struct gpu_claim */
	/* The GPUs that the container has by other means, which must be the ticket's. */
	struct gpu_set given;
	bool only_given; /* it cannot be given more */
};

/* Leases the job's GPUs to the record as well, in the job's name and with its time limit. */
int ticket_redeem(struct gpu_snapshot *snapshot, const struct ticket_claim *claim, struct gpu_set *ret,
                  struct error *error);

struct nested_claim {
	const struct record *outer; /* the job that it runs inside */
	struct record *record;
	const char *gpus; /* as for gpu_request_parse(), but a device's number counts among the job's */
	pid_t creator;    /* these three are as in struct gpu_claim */
	uint64_t wait_ms;
	gpu_wait_fn on_wait;
};

/*
 * Leases some of the outer job's GPUs to the record. It blocks while other runs inside that job have them,
 * and never joins the host's queue, where it would wait for the job itself.
 */
int nested_claim_gpus(struct gpu_snapshot *snapshot, const struct nested_claim *claim, struct gpu_set *ret,
                      struct error *error);
