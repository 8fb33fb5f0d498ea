/* SPDX-License-Identifier: Apache-2.0 */
/* quietus-hook: the door for hooks.json and hooks.d, and the wrapper's part inside the runtime. */
#include <signal.h>
#include <stdio.h>

#include "format/oci.h"
#include "lifecycle/admit.h"
#include "lifecycle/reconcile.h"
#include "store/runtime_pin.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "watcher/process.h"

/* Long enough for a watcher to record an exit that has already happened. */
#define RECORD_WAIT_MS (2 * SECOND_MS)

static const char usage[] =
	"Usage: quietus-hook prestart|createRuntime|poststop\n"
	"\n"
	"An OCI hook that puts a container under quietus. It reads the container's state on\n"
	"standard input. " PKGDATADIR " has hooks.json and hooks.d, which set it up.\n";

sparse_global struct host host;

static int read_state(struct arena *arena, struct oci_state *ret, struct error *error)
{
	struct json *json = NULL;
	int r = json_read(arena, STDIN_FILENO, "the state on standard input", &json, error);

	return r < 0 ? r : oci_state_parse(json, ret, error);
}

/* Not inlined: the watcher is forked later, and should not carry this memory and stack for its whole life. */
__attribute__((noinline)) static int admit(struct admission *admission, struct watcher **ret,
                                           struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_record struct record *record = record_new();
	struct admission own = *admission; /* the caller's must not point into this frame */
	struct oci_state state = {};
	char bundle[PATH_MAX];
	int r = read_state(&arena, &state, error);

	if (r < 0)
		return r;
	if (state.pid == 0)
		return fail(error, -EINVAL, "the state on standard input has no \"pid\"");
	own.id = state.id;
	own.init = state.pid;
	/* The wrapper's leases are found by the bundle, so both must spell it alike. */
	own.bundle = realpath(state.bundle, bundle) ?: state.bundle;
	r = admit_prepare(&host, &own, record, error);
	if (r == ADMITTED_WATCHED)
		r = admit_attach(&host, &own, record, state.pid, error);
	if (r != ADMITTED_WATCHED)
		return r;
	admission->holds_gpus = own.holds_gpus;
	r = watcher_start(&host, record, false, ret, error);
	return r < 0 ? admit_unwatched(&host, admission, record, r, error) : 0;
}

/* `root` is the runtime's, if the wrapper added this hook; else NULL. */
static int prestart(const char *root, pid_t caller, struct error *error)
{
	struct admission admission = {
		.integration = root ? INTEGRATION_WRAPPER : INTEGRATION_HOOK,
		.namespace_name = root ?: "",
		.creator = getpid(),
		.caller = caller,
	};
	struct watcher *watcher = NULL;
	int r = admit(&admission, &watcher, error);

	if (!watcher || (r = watcher_detach(watcher, &host, true)) == 0)
		return r;
	error_set(error, r, "cannot start its watcher");
	r = admit_unwatched(&host, &admission, watcher_record(watcher), r, error);
	if (r < 0)
		watcher_discard(watcher);
	return r;
}

static int poststop(const char *root, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	const struct gpu_context context = reconcile_gpu_context(&host);
	struct oci_state state = {};
	int r = read_state(&arena, &state, error);
	struct container_key key;
	char bundle[PATH_MAX];
	bool was_known;

	if (r < 0)
		return r;
	key = (struct container_key){ state.id, root ? INTEGRATION_WRAPPER : INTEGRATION_HOOK, root ?: "",
		                      realpath(state.bundle, bundle) ?: state.bundle };
	was_known = reconcile_container(&host, &key, (struct request){ REQUEST_DELETED }) > 0;
	if (root)
		runtime_pin_remove(&host.store, root, state.id);
	if (was_known) {
		reconcile_wait(&host, &key, now_ms() + RECORD_WAIT_MS);
	} else {
		/* It ran unwatched, or its creation failed after the wrapper had claimed GPUs. */
		reconcile_unwatched(&host);
		gpu_sweep(&context);
	}
	return 0;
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
	pid_t caller = starting && !root ? find_caller() : 0;
	struct error error;

	if (streq(stage, "--help") || streq(stage, "--version"))
		return fputs(streq(stage, "--help") ? usage : "quietus-hook " VERSION "\n", stdout) < 0;
	if ((!starting && !streq(stage, "poststop")) || argc > 2 + (root != NULL)) {
		log_line("quietus-hook takes one argument, the stage: prestart, createRuntime or poststop");
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	ensure_stdio();
	host_open(&host);
	host_confine(&host, HOST_NEEDS_WATCHERS | (starting ? HOST_NEEDS_NVML : 0));
	if ((starting ? prestart(root, caller, &error) : poststop(root, &error)) >= 0)
		return 0;
	log_line("%s", error.text);
	return 1;
}
