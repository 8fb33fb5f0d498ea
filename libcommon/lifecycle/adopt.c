/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/adopt.h"

#include "engine/cri.h"
#include "lifecycle/admit.h"
#include "oom/detect.h"
#include "report/container_log.h"
#include "run/iterator.h"
#include "sys/clock.h"

/* One that started unwatched has been counted as such, and must end in the history only once. */
static bool is_known(const struct store *store, const char *id)
{
	cleanup_runs struct runs runs = RUNS(store, RUNS_UNRECORDED, id);

	if (live_has_container(store, id))
		return true;
	while (runs_next(&runs))
		if (runs.marker.alive)
			return true;
	return false;
}

/* A kill that the container has lived with so far is recorded, and sets off no policy. */
static void note_earlier_ooms(struct record *record)
{
	struct oom_watch watch;
	struct cgroup cgroup;

	if (cgroup_open(&cgroup, &record->cgroup) < 0)
		return;
	if (oom_watch_open(&watch, &cgroup, record->init.pid, &record->oom) == 0)
		oom_watch_read_earlier(&watch, &record->oom, now_ms());
	oom_watch_close(&watch);
	cgroup_close(&cgroup);
}

int adopt(struct host *host, const struct json *state, struct error *error)
{
	static const struct integration hook = { INTEGRATION_HOOK };
	cleanup_record struct record *record = record_new();
	const char *cgroup = json_get_string(state, "cgroupsPath");
	char bundle[PATH_MAX];
	struct admission admission = {
		.integration = &hook,
		.id = json_get_string(state, "id"),
		.bundle = bundle,
		.namespace_name = "",
		.creator = getpid(),
		.started = true,
		.adopted = true,
		.annotations = json_get(state, "annotations"),
	};
	int64_t pid = 0;
	int r;

	if (!id_is_valid(admission.id) || json_integer(json_get(state, "pid"), &pid) < 0 || pid < 0 ||
	    pid > INT_MAX)
		return fail(error, -EINVAL, "the state on standard input needs a valid \"id\" and \"pid\"");
	if (is_known(&host->store, admission.id))
		return 0;
	admission.init = (pid_t)pid ?: cri_find_init(cgroup, admission.id);
	if (admission.init < 0)
		return fail(error, admission.init,
		            "the engine gave no pid for container %s, and its init is not in its cgroup '%s'",
		            admission.id, cgroup);
	if (!cri_init_is_native(admission.init, admission.id))
		return 0;
	r = record ? cri_find_bundle(admission.init, admission.id, bundle) : -ENOMEM;
	if (r < 0)
		return fail_because(error, r, "cannot find the bundle of container %s", admission.id);
	r = admit(host, &admission, record, error);
	arena_done(state->arena);
	if (r != ADMITTED)
		return r;
	note_earlier_ooms(record);
	termination_log_confirm(&record->termination_log, admission.init);
	if (record->settings.announce)
		admission.log = container_log_find_late(&record->init);
	return admit_watch(host, &admission, record, NULL, error);
}
