/* SPDX-License-Identifier: Apache-2.0 */
#include "task/launch.h"

#include <limits.h>

#include "api.h"
#include "format/oci.h"
#include "runtime.h"

#define DEFAULT_ROOT "/run/containerd/runc"

static const struct integration shim_integration = {
	INTEGRATION_SHIM,     .edits_spec = true,     .hosts_watcher = true,
	.reports_exit = true, .reports_delete = true,
};

/* The worker's state, for admission's callbacks. */
struct launch_context {
	struct admission admission;
	const struct container *container;
	struct options options;
	struct outcome *outcome;
};

int creation_begin(struct container *container, const Api__CreateRequest *request)
{
	struct creation *creation = pages_new(sizeof(*creation));

	if (!creation)
		return -ENOMEM;
	*creation = (struct creation){
		.container = container,
		.launch = pages_new_shared(sizeof(struct launch)),
		.scratch = SCRATCH_INIT,
	};
	creation->request = message_clone(&creation->scratch, request);
	container->creation = creation;
	return creation->request && creation->launch ? 0 : -ENOMEM;
}

void creation_end(struct container *container)
{
	struct creation *creation = container->creation;

	if (!creation)
		return;
	timer_set(&creation->caller_check, NEVER);
	scratch_done(&creation->scratch);
	pages_free(creation->launch, sizeof(*creation->launch));
	pages_free(creation, sizeof(*creation));
	container->creation = NULL;
}

/*
 * Docker, nerdctl and ctr have no way to tell another shim that they use systemd's driver, but the form of
 * the path shows it. CRI has one, and writes such paths under either driver.
 */
static bool implies_systemd_driver(const struct json *spec)
{
	return oci_uses_systemd_cgroup(spec) && !oci_under_cri(spec) &&
	       access("/run/systemd/system", F_OK) == 0;
}

static int choose_runtime(const struct admission *admission, const struct json *spec,
                          const struct options *options, struct runtime *ret, struct error *error)
{
	const char *root = options->runc.root[0] ? options->runc.root : DEFAULT_ROOT;

	if (!FORMAT(ret->root, "%s/%s", root, shim.namespace_name))
		return fail_because(error, -ENAMETOOLONG, "the runtime's root %s/%s", root,
		                    shim.namespace_name);
	COPY(ret->path, admission->runtime.path);
	ret->systemd_cgroup =
		options->decides_cgroup_driver ? options->runc.systemd_cgroup : implies_systemd_driver(spec);
	return 0;
}

static int run_runtime(const struct container *container, const Api__CreateRequest *request,
                       const Api__RuncOptions *options, const struct runtime *runtime, const char *pid_file,
                       struct error *error)
{
	const struct streams *streams = container->init.streams;
	struct command command = { .bundle = container->bundle, .stdio = streams->worker_fds };
	char work[PATH_MAX];

	command_add(&command, request->checkpoint[0] ? "restore" : "create");
	if (request->checkpoint[0]) {
		FORMAT(work, "%s/work", container->bundle);
		command_add_option(&command, "--image-path", request->checkpoint);
		command_add_option(&command, "--work-path",
		                   options->criu_work_path[0] ? options->criu_work_path : work);
		command_add_option(&command, "--parent-path", request->parent_checkpoint);
		command_add(&command, "--detach");
		command_add(&command, "--no-subreaper");
	} else {
		command_add_flag(&command, "--no-new-keyring", options->no_new_keyring);
	}
	command_add_option(&command, "--bundle", container->bundle);
	command_add_option(&command, "--pid-file", pid_file);
	command_add_option(&command, "--console-socket", streams->console.path);
	command_add_flag(&command, "--no-pivot", options->no_pivot_root);
	command_add(&command, container->id);
	return runtime_run(runtime, &command, error);
}

/* Returns the pid of init. */
static int create_init(struct admission *admission, struct json *spec, struct error *error)
{
	const struct launch_context *launching = container_of(admission, struct launch_context, admission);
	const struct container *container = launching->container;
	const Api__CreateRequest *request = container->creation->request;
	const struct options *options = &launching->options;
	struct launch *launch = container->creation->launch;
	struct runtime runtime = { 0 };
	char pid_file[PATH_MAX];
	int r;

	FORMAT(pid_file, "%s/" INIT_PID_FILE, container->bundle);
	launch->io_uid = options->runc.io_uid ?: oci_root_id(spec, "uidMappings");
	launch->io_gid = options->runc.io_gid ?: oci_root_id(spec, "gidMappings");
	r = streams_prepare(container->init.streams, &container->init.stdio, container->id, launch->io_uid,
	                    launch->io_gid, launching->outcome);
	if (r >= 0)
		r = choose_runtime(admission, spec, options, &runtime, error);
	if (r == 0)
		r = runtime_delete_abandoned(&runtime, container->id, error);
	if (r == 0 && docker_restore_recursive_ro(spec, shim.namespace_name, container->id, &runtime))
		r = oci_spec_save(spec, container->bundle, error);
	if (r < 0)
		return r;
	launch->runtime = runtime;
	launch->making_cgroup =
		cgroup_path_is_unused(json_string_or(json_path(spec, "linux.cgroupsPath"), ""));
	if ((r = runtime_save(&launch->runtime, container->bundle)) < 0)
		error_set(error, r, "cannot write in %s", container->bundle);
	if (r == 0)
		r = run_runtime(container, request, &options->runc, &launch->runtime, pid_file, error);
	launch->making_cgroup = false;
	if (r == 0) {
		r = pid_file_read(pid_file, error);
		launching->outcome->pid = MAX(r, 0);
		return r;
	}
	/* The runtime has cleaned up. If it has a container of this name now, that is somebody else's. */
	launch->runtime.path[0] = '\0';
	runtime_unsave(container->bundle);
	return r;
}

int launch_init(const struct container *container, struct outcome *outcome)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct launch *launch = container->creation->launch;
	struct launch_context launching = {
		.admission = { .integration = &shim_integration,
		               .id = container->id,
		               .bundle = container->bundle,
		               .namespace_name = shim.namespace_name,
		               .creator = getppid(),
		               .create = create_init },
		.container = container,
		.outcome = outcome,
	};
	int r = options_decode(&scratch, container->creation->request->options, &launching.options,
	                       &outcome->error);

	if (r < 0)
		return r;
	launching.admission.runtime_name = launching.options.runc.binary_name;
	host_open(&shim.host);
	r = admit(&shim.host, &launching.admission, &launch->record, &outcome->error);
	launch->admitted = r;
	launch->admission = launching.admission;
	launch->watcher_settings = shim.host.settings.watcher;
	return MIN(r, 0);
}
