/* SPDX-License-Identifier: Apache-2.0 */
#include "task/launch.h"

#include <limits.h>

#include "format/oci.h"
#include "runtime/docker.h"
#include "runtime/options.h"
#include "shim.h"

#define DEFAULT_ROOT "/run/containerd/runc"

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
	COPY(ret->path, admission->runtime_path);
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
static int create_init(const struct container *container, const Api__CreateRequest *request,
                       const struct options *options, struct launch *launch, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct runtime runtime = { 0 };
	struct json *spec = NULL;
	char pid_file[PATH_MAX];
	int r = oci_spec_load(&arena, container->bundle, &spec, error);

	FORMAT(pid_file, "%s/" INIT_PID_FILE, container->bundle);
	if (r == 0)
		r = choose_runtime(&launch->admission, spec, options, &runtime, error);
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
	if (r == 0)
		return pid_file_read(pid_file, error);
	/* The runtime has cleaned up. If it has a container of this name now, that is somebody else's. */
	launch->runtime.path[0] = '\0';
	runtime_unsave(container->bundle);
	return r;
}

int launch_init(const struct container *container, const Api__CreateRequest *request, struct launch *launch,
                struct outcome *outcome)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct admission admission = {
		.integration = INTEGRATION_SHIM,
		.id = container->id,
		.bundle = container->bundle,
		.namespace_name = shim.namespace_name,
		.creator = getppid(),
		.edits_spec = true,
	};
	struct options options;
	int r = options_decode(&scratch, request->options, &options, &outcome->error);

	if (r < 0)
		return r;
	admission.runtime = options.runc.binary_name[0] ? options.runc.binary_name : NULL;
	r = admit_prepare(&shim.host, &admission, &launch->record, &outcome->error);
	if (r < 0)
		return r;
	launch->admission = admission;
	launch->admission.runtime = NULL; /* it points into this process */
	launch->io_uid = options.runc.io_uid ?: admission.root_uid;
	launch->io_gid = options.runc.io_gid ?: admission.root_gid;
	r = streams_prepare(container->init.streams, &container->init.stdio, container->id, launch->io_uid,
	                    launch->io_gid, outcome);
	if (r >= 0)
		r = create_init(container, request, &options, launch, &outcome->error);
	if (r < 0)
		return r;
	outcome->pid = r;
	r = admit_attach(&shim.host, &launch->admission, &launch->record, outcome->pid, &outcome->error);
	launch->admitted = r;
	return MIN(r, 0);
}
