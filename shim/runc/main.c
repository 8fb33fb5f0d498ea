/* SPDX-License-Identifier: Apache-2.0 */
/*
 * quietus-runc: an engine calls it in place of runc. It tells libcommon of a create, kill or delete, and then
 * execs the real runtime, with the same arguments, descriptors, signal state and privileges.
 */
#include <limits.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/text.h"
#include "command_line.h"
#include "engine/container.h"
#include "format/oci.h"
#include "lifecycle/admit.h"
#include "lifecycle/reconcile.h"
#include "report/container_log.h"
#include "run/live.h"
#include "run/runtime.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "sys/process.h"

#define POLL_MAX_MS 200

static const struct integration wrapper = { INTEGRATION_WRAPPER, .edits_spec = true, .needs_hooks = true };
static struct host host;
static const char *log_path; /* of --log, or "" */
static bool log_as_json;

static void log_warning_to_file(const char *message)
{
	runtime_log_append(log_path, log_as_json, "warning", message);
}

static void open_log(const struct command_line *line)
{
	/* crun also takes "file:PATH", "journald:ID" and "syslog:ID". */
	log_path = skip_prefix(line->log, "file:") ?: line->log;
	if (skip_prefix(log_path, "journald:") || skip_prefix(log_path, "syslog:"))
		log_path = "";
	log_as_json = streq(line->log_format, "json");
	/* Under an engine, standard error is the container's own. */
	if (log_path[0])
		log_divert_warnings(log_warning_to_file);
}

/* The process whose exit cancels a wait for GPUs, or 0. */
static pid_t find_caller(const struct command_line *line)
{
	pid_t client = conmon_client(getppid());

	if (client)
		return client;
	/* `run` may outlive its parent on purpose, but only the parent can start what `create` makes. */
	return streq(line->command, "create") ? getppid() : 0;
}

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
		.caller = find_caller(line),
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
	/* A delete removes the cgroup. If the watcher has died, its counters must be read first. */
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

	/* The shim, or this wrapper by way of a vendor's runtime, supervises the container already. */
	if (getenv(SUPERVISED_VARIABLE))
		return runtime_resolve(&host, line->runtime, runtime->path, error);
	return creating && line->id && !line->help ? prepare(line, runtime, error)
	                                           : pass_on(line, runtime, error);
}

/* `option` may be NULL. */
static bool ask_runtime(const struct command_line *line, const char *runtime, const char *command,
                        const char *option, int output)
{
	const char *argv[7] = { runtime, "--root", line->root }, **next = argv + (line->root[0] ? 3 : 1);

	*next++ = command;
	if (option)
		*next++ = option;
	next[0] = line->id;
	next[1] = NULL;
	return program_run(&(struct program){ argv, (int[]){ -1, output, -1 } }) == 0;
}

/*
 * crun runs no hooks when it restores a container, so the wrapper stays and runs quietus-hook itself. Not if
 * the id is in use: that is another container, and the runtime will refuse the restore.
 */
static bool restore_needs_supervision(const struct command_line *line, const char *runtime)
{
	return streq(line->command, "restore") && line->id && !line->help && !getenv(SUPERVISED_VARIABLE) &&
	       !streq(base_name(runtime), "runc") && !ask_runtime(line, runtime, "state", NULL, -1);
}

/* Gives -EAGAIN while the runtime has no such container. */
static int supervise(const struct command_line *line, const char *runtime, struct error *error)
{
	cleanup_close int state = memory_file("", 0), refusal = memory_file("", 0);
	char root[PATH_MAX], text[sizeof(error->text)] = "";

	if (state < 0 || refusal < 0 || !ask_runtime(line, runtime, "state", NULL, state) ||
	    lseek(state, 0, SEEK_SET) < 0)
		return -EAGAIN;
	FORMAT(root, "--root=%s", line->root);
	if (program_run(&(struct program){ (const char *[]){ HOOK_PATH, "prestart", root, NULL },
	                                   (int[]){ state, -1, refusal } }) == 0)
		return 0;
	ask_runtime(line, runtime, "delete", "--force", -1);
	file_reread(refusal, text, sizeof(text));
	return fail(error, -EPERM, "%s",
	            skip_prefix(string_trim(text), "quietus: ") ?: "quietus-hook failed");
}

/* Returns the runtime's exit code. If the hook refuses the container, it is deleted again. */
static int restore_supervised(const struct command_line *line, char **argv, struct error *error)
{
	int status = 0, r = -EAGAIN;
	bool ended = false;
	pid_t runtime;

	signal(SIGCHLD, SIG_DFL);
	/* Not program_spawn(): the runtime must inherit the engine's descriptors and signal mask. */
	runtime = child_fork(CHILD_DIES_WITH_PARENT);
	if (runtime == 0) {
		execv(argv[0], argv);
		_exit(127);
	}
	if (runtime < 0)
		return fail_because(error, runtime, "cannot run %s", argv[0]);
	/* Without --detach, the runtime lasts as long as the container. */
	for (uint64_t began = now_ms(); r == -EAGAIN && !ended;) {
		sleep_ms(backoff_ms(now_ms() - began, POLL_MAX_MS));
		ended = waitpid(runtime, &status, WNOHANG) != 0;
		if (status == 0)
			r = supervise(line, argv[0], error);
	}
	if (!ended)
		waitpid(runtime, &status, 0);
	return r < 0 && r != -EAGAIN ? r : exit_code_of(status);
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
	open_log(&line);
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
	/* To the --log file and to standard error, as runc does. */
	if (log_path[0])
		runtime_log_append(log_path, log_as_json, "error", error.text);
	log_line("%s", error.text);
	return 1;
}
