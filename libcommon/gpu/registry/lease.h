/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Leases: how they are stored, and whether their owners still live. A lease gives one GPU to one run. Its
 * file is named GPU@TOKEN, so even an unreadable one identifies both.
 *
 * A new lease holds while its creator lives, so a failed create frees the GPU. Once bound, it holds until
 * init is dead and the cgroup is empty, and needs no process of quietus. One that is unreadable, from a newer
 * release or from other namespaces holds until its run ends or an operator releases it.
 */

#include "gpu/devices/inventory.h"
#include "gpu/registry/settings.h"
#include "run/record_format.h"

#define LEASES_DIR "gpus"
/* Like a revoked lease's marker, a ticket ends in its run's token, and goes with the run. */
#define TICKET_PREFIX "ticket-"

enum lease_state {
	LEASE_GONE,       /* the owner is provably dead */
	LEASE_STARTING,   /* not bound yet, and its creator lives */
	LEASE_RUNNING,    /* from here on it is bound */
	LEASE_UNREADABLE, /* so nothing can be proved */
	LEASE_STOPPING,
	LEASE_ORPHANED, /* init is dead, processes are left, and no watcher is ending them */
	LEASE_STUCK,
};

struct lease {
	/* In the file's name. */
	char gpu[GPU_ID_SIZE];
	struct run run; /* the id is in the file */

	/* In the file. */
	uint64_t device; /* by which the GPU is still known after `gpu_device` has renamed it */
	char name[NAME_SIZE], bundle[BUNDLE_SIZE], boot_id[BOOT_ID_SIZE];
	enum gpu_mode mode;
	int32_t claim_size; /* how many GPUs were granted together */
	uint64_t since_ms;  /* wall clock */
	struct person person;
	struct time_limit time_limit;
	bool by_ticket;                  /* it duplicates a job's lease; see ticket.h */
	char parent_jobs[JOB_LIST_SIZE]; /* as in the record, the nearest first */
	char warning[GPU_WARNING_SIZE];  /* for the container's log, which only its watcher has */
	bool bound;
	struct process_id process; /* the creator until the lease is bound, and then init */
	struct cgroup_id cgroup;

	/* Worked out by a reader. */
	struct lease *next;
	unsigned place; /* of its GPU in the inventory */
	enum lease_state state;
	bool missing;     /* its file has gone, and it is known from the run's record */
	char detail[512]; /* who survives, or why the file cannot be read */
};

void lease_init(struct lease *lease, const struct record *record);
int lease_print(const struct lease *lease, struct text *text);
/* Parses in place. Gives -EBADMSG for damage and -EPROTONOSUPPORT for a newer format. */
int lease_parse(char *data, struct lease *lease);

/* These need the registry's lock. */
int lease_save(int dir, const struct lease *lease);
int lease_remove(int dir, const struct lease *lease);
/* Leaves a marker in its place, so that it is not restored from the record. */
int lease_revoke(int dir, const struct lease *lease);
/* Removes what crashes and ended runs have left. */
void leases_tidy(const struct store *store, int dir);

/* The files, as a list in the arena, oldest first. It does not check the owners, so it never blocks. */
int leases_load(int dir, struct arena *arena, struct lease **ret);

/* Drops the run's leases, readable or not. It takes no lock and never blocks. Returns how many. */
unsigned gpu_release(const struct store *store, const struct run *run);
/*
 * Gives the record the token and the GPUs of the unbound leases of its id and bundle, and returns how many.
 * Nobody else writes those, so it needs no lock.
 */
unsigned leases_adopt(const struct store *store, struct record *record);

bool lease_covers(const struct lease *lease, pid_t pid, const struct cgroup_id *cgroup_of_pid);
/* Adds it to the record's GPUs, and gives the record its person and its time limit. */
void lease_add_to_record(const struct lease *lease, struct record *record);

/* As engines show it: a long hexadecimal id is cut to 12 digits. The name follows if there is one. */
void text_add_container(struct text *text, const char *id, const char *name);
#define OWNER_LABEL_SIZE (ID_SIZE + NAME_SIZE + USER_NAME_SIZE + 8)
/* The same, and whose it is. */
void text_add_owner(struct text *text, const char *id, const char *name, const struct person *person);

/* Adds the leases that only a live record still knows, and asks the kernel about each owner. It can block. */
int leases_probe(const struct store *store, int dir, struct arena *arena, struct lease **list);
/* Under the lock: carries what leases_probe() found over to a fresh list, and restores missing files. */
void leases_merge(const struct store *store, int dir, struct lease *probed, struct lease **list);
