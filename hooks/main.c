/* SPDX-License-Identifier: Apache-2.0 */
/* quietus-hook: the OCI hook. hooks.json, hooks.d, the wrapper or the NRI plugin adds it to a container. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "engine/container.h"
#include "engine/cri.h"
#include "format/oci.h"
#include "lifecycle/admit.h"
#include "lifecycle/adopt.h"
#include "lifecycle/reconcile.h"
#include "report/container_log.h"
#include "run/runtime.h"
#include "sys/child.h"
#include "sys/log.h"
#include "sys/procfs.h"

static const char usage[] =
	"Usage: quietus-hook prestart|createRuntime|poststop\n"
	"\n"
	"An OCI hook that puts a container under quietus. It reads the container's state on\n"
	"standard input. " PKGDATADIR " has hooks.json and hooks.d, which set it up.\n";

sparse_global struct host host;

static const struct integration alone = { INTEGRATION_HOOK }, under_wrapper = { INTEGRATION_WRAPPER };

/* runc passes a hook's standard error on, but crun discards it. */
static bool stderr_is_discarded(void)
{
	struct stat own;

	return fstat(STDERR_FILENO, &own) == 0 && own.st_rdev == makedev(1, 3);
}

/* The runtime's --log file, if that takes JSON and its path is absolute; else NULL. */
static const char *find_json_log(struct arena *arena, int runtime)
{
	struct proc_words words;
	const char *path, *format;

	if (proc_load_words(arena, runtime, "cmdline", &words) < 0)
		return NULL;
	path = proc_words_option(&words, "--log");
	format = proc_words_option(&words, "--log-format");
	return path && path[0] == '/' && format && streq(format, "json") ? path : NULL;
}

/* Says why the hook fails, under crun through crun's own standard error. */
static void report_to_runtime(const char *reason)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_close int runtime = proc_open(getppid()), fd = -1;
	const char *line = arena_format(&arena, "quietus: %s\n", reason), *log;

	log_line("%s", reason);
	if (!line || runtime < 0 || !stderr_is_discarded())
		return;
	fd = file_open(runtime, "fd/2", O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || write_all(fd, line, strlen(line)) < 0)
		return;
	/* Podman shows the runtime's standard error only if the JSON log has more than one entry. */
	log = find_json_log(&arena, runtime);
	if (log)
		runtime_log_append(log, true, "error", reason);
}

/* containerd shows only crun's own last error, so the reason also becomes the termination message. */
static void report_to_pod(const char *bundle, const char *reason)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	const char *line = arena_format(&arena, "quietus: %s\n", reason);
	struct termination_log log = {};
	struct json *spec = NULL;

	if (!line || !stderr_is_discarded() || oci_spec_load(&arena, bundle, &spec, NULL) < 0)
		return;
	termination_log_find(spec, &log);
	termination_log_fill(&log, line);
}

static int read_state(struct arena *arena, struct oci_state *ret, bool *ret_started, struct error *error)
{
	char *bundle = arena_alloc(arena, PATH_MAX);
	struct json *json = NULL;
	int r = json_read(arena, STDIN_FILENO, "the state on standard input", &json, error);
	const char *status = json_get_string(json, "status");

	if (r == 0)
		r = oci_state_parse(json, ret, error);
	*ret_started = streq(status, "running") || streq(status, "paused");
	/* A run is found by its bundle, so the path must be canonical. */
	if (r == 0 && bundle && realpath(ret->bundle, bundle))
		ret->bundle = bundle;
	return r;
}

/* `root` is the runtime's, if the wrapper added this hook; else NULL. */
static int prestart(const char *root, bool for_pod, pid_t caller, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_record struct record *record = record_new();
	struct oci_state state = {};
	bool started;
	int r = read_state(&arena, &state, &started, error);
	struct admission admission = {
		.integration = root ? &under_wrapper : &alone,
		.id = state.id,
		.bundle = state.bundle,
		.namespace_name = root ?: "",
		.creator = getpid(),
		.caller = caller,
		.init = state.pid,
		.started = started,
	};

	/* The plugin cannot tell every sandboxed runtime by its name. */
	if (r == 0 && for_pod && !cri_init_is_native(state.pid, state.id))
		return 0;
	if (r == 0 && state.pid == 0)
		return fail(error, -EINVAL, "the state on standard input has no \"pid\"");
	if (r == 0)
		r = admit(&host, &admission, record, error);
	if (r < 0 && for_pod && state.bundle)
		report_to_pod(state.bundle, error->text);
	/* The watcher should not carry this memory for its whole life. */
	arena_done(&arena);
	return r == ADMITTED ? admit_watch(&host, &admission, record, NULL, error) : r;
}

static int poststop(const char *root, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct oci_state state = {};
	int r = read_state(&arena, &state, &(bool){ false }, error);

	if (r < 0)
		return r;
	if (root)
		runtime_pin_remove(&host.store, root, state.id);
	reconcile_deleted(&host,
	                  root ? &(struct container_key){ state.id, INTEGRATION_WRAPPER, root }
	                       : &(struct container_key){ state.id, INTEGRATION_HOOK, "", state.bundle });
	return 0;
}

/* For the NRI plugin, which is then this program's parent. */
static int adopt_running(void)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	struct json *state = NULL;
	struct error error;

	if (json_read(&arena, STDIN_FILENO, "the state on standard input", &state, &error) == 0 &&
	    adopt(&host, state, &error) >= 0)
		return 0;
	log_line("%s", error.text);
	return 1;
}

/* The hook's parent is the runtime. Under the wrapper, any wait for GPUs is over by now. */
static pid_t find_caller(void)
{
	cleanup_close int runtime = proc_open(getppid());
	struct task_status status;

	return task_status_read(runtime, ".", &status) == 0 ? conmon_client(status.parent) : 0;
}

int main(int argc, char **argv)
{
	const char *stage = argc > 1 ? argv[1] : "",
		   *root = argc > 2 ? skip_prefix(argv[2], "--root=") : NULL;
	bool starting = streq(stage, "prestart") || streq(stage, "createRuntime");
	bool adopting = streq(stage, "adopt"), for_pod = argc > 2 && streq(argv[2], HOOK_POD_OPTION);
	pid_t caller = starting && !root ? find_caller() : 0;
	struct error error;

	if (streq(stage, "--help") || streq(stage, "--version"))
		return fputs(streq(stage, "--help") ? usage : "quietus-hook " VERSION "\n", stdout) < 0;
	if ((!starting && !adopting && !streq(stage, "poststop")) || argc > 2 + (root || for_pod)) {
		log_line("quietus-hook takes one argument, the stage: prestart, createRuntime or poststop");
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	ensure_stdio();
	host_open(&host);
	host_confine(&host, HOST_NEEDS_WATCHERS | (starting || adopting ? HOST_NEEDS_NVML : 0));
	if (adopting)
		return adopt_running();
	if ((starting ? prestart(root, for_pod, caller, &error) : poststop(root, &error)) >= 0)
		return 0;
	report_to_runtime(error.text);
	return 1;
}
