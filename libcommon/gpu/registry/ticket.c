/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/ticket.h"

#include <inttypes.h>
#include <sys/file.h>
#include <sys/random.h>

#include "sys/clock.h"

#define FILE_NAME_SIZE (sizeof(TICKET_PREFIX) + TICKET_SIZE + TOKEN_SIZE)
#define NESTED_RETRY_MS 200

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

static int copy_leases(const struct gpu_snapshot *snapshot, struct record *record, pid_t creator,
                       const struct lease *job, const struct gpu_set *gpus)
{
	struct lease copy;
	int r;

	lease_init(&copy, record);
	if (!FORMAT(copy.parent_jobs, "%s%s%s", job->run.id, job->parent_jobs[0] ? "," : "",
	            job->parent_jobs))
		return -ELOOP;
	copy.person = job->person;
	copy.time_limit = job->time_limit;
	copy.since_ms = job->since_ms;
	copy.mode = job->mode;
	copy.by_ticket = true;
	copy.claim_size = (int32_t)gpu_set_count(gpus);
	r = process_identify(creator, &copy.process);
	for (const struct lease *lease = job; r == 0 && lease; lease = lease->next) {
		if (!streq(lease->run.token, job->run.token) || !gpus->has[lease->place])
			continue;
		COPY(copy.gpu, lease->gpu);
		copy.device = lease->device;
		r = lease_save(snapshot->dir, &copy);
		lease_add_to_record(&copy, record);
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
		r = copy_leases(snapshot, claim->record, claim->creator, job, ret);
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

/* What a run inside a job asks for: `count` of the candidates. */
struct nested_request {
	struct gpu_set candidates;
	unsigned count;
};

/* Inside a job, CUDA and nvidia-smi count its GPUs from 0. */
static int resolve_in_job(const struct inventory *inventory, const struct gpu_set *jobs, const char *name)
{
	uint64_t number = 0;
	int r;

	if (parse_u64(name, &number) == 0) {
		gpu_set_foreach(i, jobs)
			if (number-- == 0)
				return (int)i;
		return -ENOENT;
	}
	r = inventory_resolve(inventory, name, GPU_VENDOR_NONE, &(struct error){});
	return r < 0 || jobs->has[r] ? r : -ENOENT;
}

static int parse_nested(const struct inventory *inventory, const struct nested_claim *claim,
                        struct nested_request *ret, struct error *error)
{
	const char *names = skip_prefix(claim->gpus, "device="), *outer = claim->outer->run.id;
	char name[GPU_NAME_SIZE];
	struct gpu_set jobs;
	uint64_t count;

	inventory_parse_ids(inventory, claim->outer->gpus, &jobs);
	ret->candidates = names ? (struct gpu_set){ 0 } : jobs;
	while (names && next_word(&names, ", ", name, sizeof(name))) {
		int r = resolve_in_job(inventory, &jobs, name);

		if (r < 0)
			return fail(error, -EPERM,
			            "this runs inside %s, which has no GPU '%s'; it has %s, counted from 0",
			            outer, name, claim->outer->gpus[0] ? claim->outer->gpus : "none");
		ret->candidates.has[r] = true;
	}
	if (parse_u64(claim->gpus, &count) < 0)
		count = MAX(gpu_set_count(&ret->candidates), 1);
	if (count > gpu_set_count(&jobs))
		return fail(error, -EPERM,
		            "%" PRIu64 " GPU%s asked for, but this runs inside %s, which has %u", count,
		            count == 1 ? "" : "s", outer, gpu_set_count(&jobs));
	ret->count = (unsigned)count;
	return 0;
}

/* The container with the job's own ticket shares the GPUs with all of the job, so it does not count. */
static bool is_of_nested_run(const struct lease *lease, const char *outer)
{
	return has_word(lease->parent_jobs, ",", outer) &&
	       (id_is_of_job(lease->run.id) || !skip_prefix(lease->parent_jobs, outer));
}

/* Under the lock. Gives -EBUSY while other runs inside the job are in the way. */
static int try_nested(struct gpu_snapshot *snapshot, const struct nested_claim *claim,
                      const struct nested_request *request, struct gpu_set *ret, struct error *error)
{
	const struct run *outer = &claim->outer->run;
	unsigned users[GPUS_MAX] = { 0 }, most_users = 0;
	const struct lease *job = NULL;
	struct gpu_set held = { 0 };
	int r;

	for (const struct lease *lease = snapshot->leases; lease; lease = lease->next) {
		if (streq(lease->run.token, outer->token) && lease->state == LEASE_RUNNING) {
			job = job ?: lease;
			held.has[lease->place] = request->candidates.has[lease->place];
		}
		users[lease->place] += is_of_nested_run(lease, outer->id);
		most_users = MAX(most_users, users[lease->place]);
	}
	if (!job || gpu_set_count(&held) < request->count)
		return fail(error, -ESRCH, "this runs inside %s, which is ending or has lost its GPUs",
		            outer->id);
	*ret = (struct gpu_set){ 0 };
	for (unsigned load = 0; load <= (job->mode == GPU_MODE_SHARED ? most_users : 0); load++)
		gpu_set_foreach(i, &held)
			ret->has[i] |= users[i] == load && gpu_set_count(ret) < request->count;
	if (gpu_set_count(ret) < request->count)
		return fail(error, -EBUSY, "other runs inside %s have the GPUs", outer->id);
	r = copy_leases(snapshot, claim->record, claim->creator, job, ret);
	if (r == -ELOOP)
		return fail(error, r, "this runs inside too many jobs");
	return r < 0 ? fail_because(error, r, "cannot share the leases of %s", outer->id) : 0;
}

static int lock_and_try_nested(struct gpu_snapshot *snapshot, const struct nested_claim *claim,
                               const struct nested_request *request, struct gpu_set *ret, struct error *error)
{
	int r = gpu_snapshot_lock(snapshot, REGISTRY_LOCK_LIMIT_MS, error);

	if (r == 0)
		r = try_nested(snapshot, claim, request, ret, error);
	gpu_snapshot_unlock(snapshot);
	return r;
}

int nested_claim_gpus(struct gpu_snapshot *snapshot, const struct nested_claim *claim, struct gpu_set *ret,
                      struct error *error)
{
	cleanup_close int runs = store_open(snapshot->context->store, STORE_RUN, CONTAINERS_DIR);
	cleanup_close int turn = subdir_open(runs, claim->outer->run.id);
	char line[sizeof(error->text)];
	struct nested_request request;
	uint64_t began = now_ms();
	int r = parse_nested(&snapshot->inventory, claim, &request, error);

	if (r == 0)
		r = lock_and_try_nested(snapshot, claim, &request, ret, error);
	if (r != -EBUSY || claim->wait_ms == 0)
		return r;
	ABBREVIATE(line, "waiting: %s", error->text);
	claim->on_wait(line);
	while (r == -EBUSY && now_ms() - began < claim->wait_ms) {
		sleep_ms(backoff_ms(now_ms() - began, NESTED_RETRY_MS));
		if (claim->on_wait(NULL) < 0)
			return fail(error, -ECANCELED, "the job's process ended during the wait for a GPU");
		/* Of a job's waiters only one reads the registry, so a sweep costs no more than one run. */
		if (flock(turn, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
			r = lock_and_try_nested(snapshot, claim, &request, ret, error);
	}
	return r;
}
