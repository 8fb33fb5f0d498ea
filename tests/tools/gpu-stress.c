/* SPDX-License-Identifier: Apache-2.0 */
/*
 * gpu-stress DIRECTORY CLAIMS SEED: 32 processes claim and release 8 GPUs while they are killed at random.
 *
 * The check does not trust the registry. Whoever is granted a GPU takes a flock() on a file for it, which the
 * kernel drops at a death and refuses to a second taker.
 */
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "gpu/registry/claim.h"
#include "sys/child.h"
#include "sys/clock.h"

#define WORKERS 32
#define GPUS 8
#define UNUSED_MAJOR 60 /* set aside for local use */

static struct tally {
	atomic_uint granted, refused, double_grants, failures;
} * tally;

static struct store store;
static struct gpu_settings settings;
static const struct gpu_context context = { .store = &store, .settings = &settings };
static unsigned seed;

static unsigned draw(unsigned below)
{
	return (unsigned)rand_r(&seed) % below;
}

/* As a job without a spec would. Returns how many GPUs it has. */
static int claim(const struct gpu_options *options, struct record *record, struct error *error)
{
	cleanup_gpu_claim struct gpu_claim *claim = NULL;
	int r = gpu_claim_new(&context, GPU_DEPTH_INVENTORY, &claim, error);

	if (r < 0)
		return r;
	record_clear(record);
	run_init(&record->run, "worker");
	claim->record = record;
	claim->creator_pid = getpid();
	claim->wait_ms = options->wait_ms;
	claim->request.mode = options->mode;
	r = gpu_request_parse(&claim->request, options->gpus, &claim->snapshot->inventory, error);
	if (r == 0)
		while ((r = gpu_claim_step(claim, error)) > 0)
			continue;
	return r < 0 ? r : (int)gpu_set_count(&claim->granted);
}

static void use(const struct record *record, enum gpu_mode mode)
{
	const char *cursor = record->gpus;
	char id[32], path[48];

	while (next_word(&cursor, ",", id, sizeof(id))) {
		FORMAT(path, "%s.witness", id);
		if (flock(file_open(AT_FDCWD, path, O_RDONLY | O_CREAT),
		          (mode == GPU_MODE_SHARED ? LOCK_SH : LOCK_EX) | LOCK_NB) < 0)
			tally->double_grants++;
	}
	sleep_ms(draw(4));
	close_other_fds(NULL, 0);
}

static void work(struct record *record)
{
	struct gpu_options options = {
		.mode = draw(8) ? GPU_MODE_EXCLUSIVE : GPU_MODE_SHARED,
		.wait_ms = draw(4) ? 0 : draw(60),
	};
	struct error error;
	int r;

	if (draw(4) == 0)
		FORMAT(options.gpus, "%u", 1 + draw(4));
	else
		FORMAT(options.gpus, "device=%u,%u", draw(GPUS), draw(GPUS));
	r = claim(&options, record, &error);
	if (r > 0 && draw(2))
		r = process_identify(getpid(), &record->init) ?: gpu_bind(&context, record, &error);
	if (r == -EBUSY) {
		tally->refused++;
		sleep_ms(draw(40));
	} else if (r < 0) {
		warnx("%s", error.text);
		tally->failures++;
	} else {
		use(record, options.mode);
		tally->granted++;
	}
	gpu_release(&store, &record->run);
}

static pid_t start_worker(struct record *record)
{
	unsigned own_seed = draw(RAND_MAX);
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid > 0)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (seed = own_seed;;)
		work(record);
}

static void end_worker(pid_t pid)
{
	int status = 0;

	kill(pid, SIGKILL);
	if (waitpid(pid, &status, 0) != pid || !WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		tally->failures++;
}

static void make_host(const char *directory)
{
	struct text devices = TEXT(settings.devices);

	if (mkdir(directory, 0700) < 0 || chdir(directory) < 0)
		err(1, "%s", directory);
	FORMAT(store.run_path, "%s/run", directory);
	FORMAT(store.lib_path, "%s/lib", directory);
	for (unsigned i = 0; i < GPUS; i++) {
		char name[16];

		FORMAT(name, "gpu%u", i);
		if (mknod(name, S_IFCHR | 0600, makedev(UNUSED_MAJOR, i)) < 0)
			err(1, "%s", name);
		text_addf(&devices, "%s %s/%s\n", name, directory, name);
	}
}

int main(int argc, char **argv)
{
	static const struct gpu_options everything = { .gpus = "all" };
	cleanup_record struct record *record = record_new();
	uint64_t claims = 0, first_seed = 0;
	pid_t workers[WORKERS];
	struct error error = { "" };
	unsigned kills = 0;
	int left;

	tally = pages_new_shared(sizeof(*tally));
	if (argc != 4 || argv[1][0] != '/' || parse_u64(argv[2], &claims) < 0 ||
	    parse_u64(argv[3], &first_seed) < 0 || !tally || !record)
		errx(2, "usage: gpu-stress /NEW-DIRECTORY CLAIMS SEED");
	seed = (unsigned)first_seed;
	make_host(argv[1]);
	for (size_t i = 0; i < WORKERS; i++)
		workers[i] = start_worker(record);
	for (uint64_t progress_ms = now_ms(), seen = 0; seen < claims && !tally->failures; kills++) {
		unsigned victim = draw(WORKERS);

		sleep_ms(draw(40));
		end_worker(workers[victim]);
		workers[victim] = start_worker(record);
		if (tally->granted > seen)
			progress_ms = now_ms();
		seen = tally->granted;
		if (now_ms() - progress_ms > MINUTE_MS)
			errx(1, "nothing was granted for a minute");
	}
	for (size_t i = 0; i < WORKERS; i++)
		end_worker(workers[i]);
	left = claim(&everything, record, &error);
	gpu_release(&store, &record->run);
	printf("%u granted, %u refused, %u kills, %u double grants, %u failures, %d of %d GPUs left%s%s\n",
	       tally->granted, tally->refused, kills, tally->double_grants, tally->failures, MAX(left, 0),
	       GPUS, left < 0 ? ": " : "", error.text);
	return tally->double_grants > 0 || tally->failures > 0 || left != GPUS;
}
