/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* A ticket lets one container have the GPUs of a job that still runs. It is a secret, and works once. */

#include "gpu/registry/snapshot.h"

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
