/* SPDX-License-Identifier: Apache-2.0 */
/*
 * quietus-runc: stands where an engine expects runc. It tells libcommon what is about to happen and then
 * becomes the real runtime, with the same arguments, descriptors, signal state and privileges.
 */
#include <signal.h>

#include "command_line.h"
#include "engine/container.h"
#include "lifecycle/admit.h"
#include "lifecycle/reconcile.h"
#include "restore.h"
#include "run/live.h"
#include "run/runtime.h"

static const struct integration wrapper = { INTEGRATION_WRAPPER, .edits_spec = true, .needs_hooks = true };
static struct host host;

static int prepare(const struct command_line *line, struct runtime *runtime, struct error *error)
{
	static struct record record;
	char bundle[PATH_MAX];
	struct admission admission = {
		.integration = &wrapper,
		.id = line->id,
		.bundle = bundle,
		.namespace_name = line->root,
		.runtime_name = line->runtime,
		.creator = getpid(),
		/* `run` may have been left in the background, but `create` is of use only to its parent. */
		.caller = conmon_client(getppid())
		                  ?: streq(line->command, "create") ? getppid()
		                                                    : 0,
	};
	int r;

	if (!realpath(line->bundle, bundle))
		return fail_because(error, last_error(), "cannot find the bundle %s", line->bundle);
	r = admit(&host, &admission, &record, error);
	if (r < 0)
		return r;
	*runtime = admission.runtime;
	runtime_pin_set(&host.store, line->root, line->id, runtime, bundle);
	return 0;
}

static int pass_on(const struct command_line *line, struct runtime *runtime, struct error *error)
{
	bool deleting = streq(line->command, "delete");
	int signal = streq(line->command, "kill") ? parse_signal(line->signal ?: "TERM") : 0;
	struct request request = { REQUEST_CHECK };

	if (!line->id || line->help || !id_is_valid(line->id))
		return runtime_resolve(&host, line->runtime, runtime->path, error);
	if (signal == SIGKILL || (deleting && line->force))
		request.kind = REQUEST_EXPECT_KILL;
	else if (signal > 0)
		request = (struct request){ REQUEST_SIGNAL, .signal = (uint32_t)signal };
	/* A delete takes the cgroup, and with it the last evidence for a container whose watcher has died. */
	if (signal > 0 || deleting)
		reconcile_container(
			&host, &(struct container_key){ line->id, INTEGRATION_WRAPPER, line->root }, request);
	if (runtime_pin_get(&host.store, line->root, line->id, runtime) < 0 ||
	    access(runtime->path, X_OK) < 0)
		return runtime_resolve(&host, line->runtime, runtime->path, error);
	/* A creation that failed early ran no poststop hook to do this. */
	if (deleting && !live_has_container(&host.store, line->id))
		runtime_pin_remove(&host.store, line->root, line->id);
	return 0;
}

static int choose_runtime(const struct command_line *line, struct runtime *runtime, struct error *error)
{
	bool creating = streq(line->command, "create") || streq(line->command, "run") ||
	                streq(line->command, "restore");

	/* A vendor's runtime that was told to use this wrapper has come back to it. */
	if (getenv(SUPERVISED_VARIABLE))
		return runtime_resolve(&host, line->runtime, runtime->path, error);
	return creating && line->id && !line->help ? prepare(line, runtime, error)
	                                           : pass_on(line, runtime, error);
}

int main(int argc, char **argv)
{
	struct runtime runtime;
	char directory[PATH_MAX], root[PATH_MAX];
	struct command_line line;
	struct error error;
	int status;

	command_line_parse(&line, argc, argv);
	/* The same relative path is another root for a caller in another directory. */
	if (line.root[0] && line.root[0] != '/' && getcwd(directory, sizeof(directory)) &&
	    FORMAT(root, "%s/%s", directory, line.root))
		line.root = root;
	engine_log_open(&line);
	host_open(&host);
	if (choose_runtime(&line, &runtime, &error) == 0) {
		bool stays = restore_needs_supervision(&line, runtime.path);

		setenv(SUPERVISED_VARIABLE, "1", true);
		argv[0] = runtime.path;
		if (!stays)
			error_set(&error, or_errno(execv(runtime.path, argv)), "cannot run %s", runtime.path);
		else if ((status = restore_supervised(&line, argv, &error)) >= 0)
			return status;
	}
	engine_log_error(error.text);
	return 1;
}
