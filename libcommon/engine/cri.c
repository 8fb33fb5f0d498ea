/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/cri.h"

#include "base/parse.h"
#include "base/text.h"
#include "cgroup/ownership.h"

bool cri_handler_is_sandboxed(const char *handler, const char *sandboxed)
{
	char word[256];

	while (next_word(&sandboxed, ", ", word, sizeof(word)))
		if (strcasestr(handler, word))
			return true;
	return false;
}

bool cri_init_is_native(pid_t init, const char *id)
{
	char path[CGROUP_PATH_SIZE];

	return cgroup_find_named(init, id, path) == 0;
}

/* Init's parent is conmon, which works in the bundle, or a shim, which works in the sandbox's beside it. */
int cri_find_bundle(pid_t init, const char *id, char bundle[static PATH_MAX])
{
	cleanup_close int process = proc_open(init), parent = -1;
	struct task_status status;
	int r = process < 0 ? process : task_status_read(process, ".", &status);
	size_t kept;

	if (r < 0)
		return r;
	parent = proc_open(status.parent);
	r = parent < 0 ? parent : link_read(parent, "cwd", bundle, PATH_MAX);
	if (r < 0 || strstr(bundle, id))
		return MIN(r, 0);
	kept = (size_t)(base_name(bundle) - bundle);
	return string_copy(bundle + kept, PATH_MAX - kept, id) ? or_errno(access(bundle, F_OK))
	                                                       : -ENAMETOOLONG;
}
