/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/ticket.h"

#include <inttypes.h>
#include <sys/random.h>

#define FILE_NAME_SIZE (sizeof(TICKET_PREFIX) + TICKET_SIZE + TOKEN_SIZE)

static const char *file_name(const char *ticket, const struct run *run, char name[static FILE_NAME_SIZE])
{
	string_format(name, FILE_NAME_SIZE, TICKET_PREFIX "%s-%s", ticket, run->token);
	return name;
}

int ticket_issue(const struct store *store, const struct run *run, char ret[static TICKET_SIZE])
{
	cleanup_close int dir = store_open(store, STORE_RUN, LEASES_DIR), file = -1;
	char name[FILE_NAME_SIZE];
	uint64_t secret[2];

	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
		return last_error();
	string_format(ret, TICKET_SIZE, "%016" PRIx64 "%016" PRIx64, secret[0], secret[1]);
	file = dir < 0 ? dir : file_open(dir, file_name(ret, run, name), O_WRONLY | O_CREAT | O_EXCL);
	return MIN(file, 0);
}

/* The first lease of the job whose ticket this is. */
static const struct lease *find_job(const struct gpu_snapshot *snapshot, const char *ticket)
{
	char name[FILE_NAME_SIZE];

	if (strspn(ticket, "0123456789abcdef") != TICKET_SIZE - 1 || ticket[TICKET_SIZE - 1])
		return NULL;
	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next)
		if (lease->state == LEASE_RUNNING &&
		    faccessat(snapshot->dir, file_name(ticket, &lease->run, name), F_OK, 0) == 0)
			return lease;
	return NULL;
}

static int choose_gpus(const struct gpu_snapshot *snapshot, const struct ticket_claim *claim,
                       const struct lease *job, struct gpu_set *ret, struct error *error)
{
	char buffer[sizeof(error->text)];
	struct text ids = TEXT(buffer);

	*ret = (struct gpu_set){ 0 };
	for (const struct lease *lease = job; lease; lease = lease->next)
		ret->has[lease->place] |= streq(lease->run.token, job->run.token);
	text_add_gpu_ids(&ids, &snapshot->inventory, ret, ", ");
	gpu_set_foreach(i, &claim->given)
		if (!ret->has[i])
			return fail(
				error, -EINVAL,
				TICKET_VARIABLE
				": the container is given GPU %s, but the ticket is for %s; %s",
				snapshot->inventory.gpus[i].id, buffer,
				claim->only_given
					? "a hook cannot take GPUs away, so name only the ticket's in --gpus "
					  "or --device"
					: "leave out --gpus and --device, since the ticket brings its GPUs");
	if (claim->only_given && gpu_set_count(&claim->given) == 0)
		return fail(error, -EOPNOTSUPP,
		            TICKET_VARIABLE
		            ": a hook cannot add GPUs to a container; run it with quietus-runc "
		            "or the shim, or give it the devices of %s",
		            buffer);
	if (claim->only_given)
		*ret = claim->given;
	return 0;
}

static int copy_leases(const struct gpu_snapshot *snapshot, const struct ticket_claim *claim,
                       const struct lease *job, const struct gpu_set *gpus)
{
	struct lease copy;
	int r;

	lease_init(&copy, claim->record);
	copy.person = job->person;
	copy.time_limit = job->time_limit;
	copy.since_ms = job->since_ms;
	copy.mode = job->mode;
	copy.by_ticket = true;
	copy.claim_size = (int32_t)gpu_set_count(gpus);
	r = process_identify(claim->creator, &copy.process);
	for (const struct lease *lease = job; r == 0 && lease; lease = lease->next) {
		if (!streq(lease->run.token, job->run.token) || !gpus->has[lease->place])
			continue;
		COPY(copy.gpu, lease->gpu);
		copy.device = lease->device;
		r = lease_save(snapshot->dir, &copy);
		lease_add_to_record(&copy, claim->record);
	}
	return r;
}

/* The job keeps its own leases until it ends, since its processes may have the GPUs open too. */
static int redeem(struct gpu_snapshot *snapshot, const struct ticket_claim *claim, struct gpu_set *ret,
                  struct error *error)
{
	const struct lease *job = find_job(snapshot, claim->ticket);
	char name[FILE_NAME_SIZE];
	int r;

	if (!job)
		return fail(error, -EPERM,
		            TICKET_VARIABLE ": this ticket has been used, or its `quietus run` has ended; "
		                            "create the container anew under `quietus run`");
	r = choose_gpus(snapshot, claim, job, ret, error);
	if (r < 0)
		return r;
	r = or_errno(unlinkat(snapshot->dir, file_name(claim->ticket, &job->run, name), 0));
	if (r == 0)
		r = copy_leases(snapshot, claim, job, ret);
	return r < 0 ? fail_because(error, r, "cannot take over the leases of %s", job->run.id) : 0;
}

int ticket_redeem(struct gpu_snapshot *snapshot, const struct ticket_claim *claim, struct gpu_set *ret,
                  struct error *error)
{
	int r = gpu_snapshot_lock(snapshot, REGISTRY_LOCK_LIMIT_MS, error);

	if (r == 0)
		r = redeem(snapshot, claim, ret, error);
	gpu_snapshot_unlock(snapshot);
	return r;
}
