/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu_rig.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>

#include "sys/child.h"

struct rig rig;

void rig_open(const char *parts)
{
	char command[PATH_MAX];

	rig = (struct rig){
		.root = "/tmp/quietus-gpu.XXXXXX",
		.site = { .store = &rig.store, .rules = &rig.rules, .root = rig.root },
		.rules.runtime = "none",
		.admission = { .wishes = &rig.wishes, .creator = getpid(), .edits_spec = true },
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
	rig.record->terms.mode = rig.mode;
	rig.error.text[0] = '\0';
	return gpu_admit(&rig.site, &rig.admission, rig.record, &rig.error);
}

int rig_wish(const char *id, const char *gpus)
{
	int r;

	COPY(rig.wishes.gpus, gpus);
	r = rig_admit(id, "{}");
	rig.wishes.gpus[0] = '\0';
	return r;
}

void rig_release(void)
{
	gpu_release(&rig.store, &rig.record->run);
}

const struct gpu_status *rig_status(const char *gpu)
{
	static struct gpu_status status;
	cleanup_gpu_view struct gpu_view *view = NULL;
	int place;

	assert_int_equal(gpu_view_inspect(&rig.site, false, &view, NULL), 0);
	place = inventory_find_id(&view->inventory, gpu);
	assert_true(place >= 0);
	status = view->status[place];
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
