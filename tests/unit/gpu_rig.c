/* SPDX-License-Identifier: Apache-2.0 */
#undef _FORTIFY_SOURCE /* which would define openat() too */
#include "gpu_rig.h"

#include <ctype.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "sys/child.h"

struct rig rig;

static void count_if_slow(const char *path)
{
	const char *in_proc = skip_prefix(path, "/proc/");
	cleanup_close int leases = -1;

	if (!streq(path, rig.store.lib_path) && !(in_proc && isdigit(in_proc[0])))
		return;
	leases = store_open(&rig.store, STORE_RUN, LEASES_DIR);
	rig.slow_opens++;
	rig.slow_opens_under_lock += leases >= 0 && file_lock(leases, 0) < 0;
}

/* openat() and statx() below take the place of the C library's, and lead these paths into the rig. */
static const char *redirect(const char *path, char buffer[static PATH_MAX])
{
	static const char *const prefixes[] = { "/proc/driver/", "/proc/devices", "/sys/class/",
		                                "/sys/bus/",     "/dev/nvidia",   "/dev/dri/",
		                                "/dev/kfd",      "/etc/nvidia",   "/dev/char" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (skip_prefix(path, prefixes[i]) && string_format(buffer, PATH_MAX, "%s%s", rig.root, path))
			return buffer;
	return path;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int openat(int dir, const char *path, int flags, ...)
{
	char buffer[PATH_MAX];

	count_if_slow(path);
	return (int)syscall(SYS_openat, dir, redirect(path, buffer), flags | O_LARGEFILE, 0600);
}

int statx(int dir, const char *path, int flags, unsigned mask, struct statx *ret)
{
	char buffer[PATH_MAX];

	return (int)syscall(SYS_statx, dir, redirect(path, buffer), flags, mask, ret);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void rig_open(const char *parts)
{
	char command[PATH_MAX];

	rig = (struct rig){
		.root = "/tmp/quietus-gpu.XXXXXX",
		.context = { .store = &rig.store, .settings = &rig.settings },
		.settings.runtime = "none",
		.admission = { .options = &rig.options, .creator = getpid(), .edits_spec = true },
		.arena = JSON_ARENA,
		.record = record_new(),
	};
	assert_non_null(mkdtemp(rig.root));
	FORMAT(rig.store.run_path, "%s/run", rig.root);
	FORMAT(rig.store.lib_path, "%s/lib", rig.root);
	FORMAT(command, "'" GPU_FIXTURES "/gpu-host' %s %s", rig.root, parts);
	assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c): a fixed script of the tree */
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

void rig_remove(const char *path)
{
	char rooted[PATH_MAX];

	FORMAT(rooted, "%s%s", rig.root, path);
	assert_int_equal(nftw(rooted, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
}

int rig_close(void **state)
{
	if (rig.root[0])
		rig_remove("");
	rig.root[0] = '\0';
	arena_done(&rig.arena);
	record_free(&rig.record);
	return 0;
}

void rig_write(const char *path, const char *contents)
{
	char rooted[PATH_MAX];

	FORMAT(rooted, "%s%s", rig.root, path);
	assert_int_equal(make_parents(rooted, 0700), 0);
	assert_int_equal(file_replace(AT_FDCWD, rooted, contents, strlen(contents), 0700, 0), 0);
}

int rig_admit(const char *id, const char *spec)
{
	int r;

	if (spec) {
		char *text;

		arena_done(&rig.arena);
		text = arena_copy(&rig.arena, spec, strlen(spec));
		for (char *quote; (quote = strchr(text, '\''));)
			*quote = '"';
		if (json_parse(&rig.arena, text, strlen(text), "spec", &rig.admission.spec, &rig.error) < 0)
			fail_msg("%s", rig.error.text);
	}
	record_clear(rig.record);
	run_init(&rig.record->run, id);
	FORMAT(rig.record->bundle, "/bundles/%s", id);
	FORMAT(rig.record->engine.directory, "%s/docker", rig.root);
	rig.record->settings.mode = rig.mode;
	rig.error.text[0] = '\0';
	rig.admission.context = &rig.context;
	rig.admission.record = rig.record;
	r = gpu_admission_begin(&rig.admission, &rig.error);
	if (r == 0 && rig.admission.claim)
		while ((r = gpu_claim_step(rig.admission.claim, &rig.error)) > 0)
			continue;
	return gpu_admission_end(&rig.admission, r, &rig.error);
}

int rig_ask(const char *id, const char *gpus)
{
	int r;

	COPY(rig.options.gpus, gpus);
	r = rig_admit(id, "{}");
	rig.options.gpus[0] = '\0';
	return r;
}

void rig_release(void)
{
	gpu_release(&rig.store, &rig.record->run);
}

const struct gpu_status *rig_status(const char *gpu)
{
	static struct gpu_status status;
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	int place;

	assert_int_equal(gpu_inspect(&rig.context, GPU_DEPTH_NVML, &snapshot, NULL), 0);
	place = inventory_find_id(&snapshot->inventory, gpu);
	assert_true(place >= 0);
	status = snapshot->status[place];
	return &status;
}

pid_t start_idler(int *ret_lifeline)
{
	int ends[2];
	pid_t pid;
	char byte;

	assert_int_equal(pipe(ends), 0);
	pid = fork();
	if (pid == 0) {
		close_other_fds(&ends[0], 1);
		_exit((int)read(ends[0], &byte, 1));
	}
	assert_true(pid > 0);
	close(ends[0]);
	*ret_lifeline = ends[1];
	return pid;
}

void end_idler(pid_t pid, int lifeline)
{
	close(lifeline);
	assert_int_equal(waitpid(pid, NULL, 0), pid);
}
