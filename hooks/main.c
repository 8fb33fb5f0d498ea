/* SPDX-License-Identifier: Apache-2.0 */
/* quietus-hook: the door for hooks.json and hooks.d, and the wrapper's part inside the runtime. */
#include <signal.h>
#include <stdio.h>

#include "format/oci.h"
#include "lifecycle/admit.h"
#include "lifecycle/detach.h"
#include "lifecycle/reconcile.h"
#include "store/runtime_pin.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/log.h"

/* Long enough for a watcher to record an exit that has already happened. */
#define RECORD_WAIT_MS (2 * SECOND_MS)

static const char usage[] =
	"Usage: quietus-hook prestart|createRuntime|poststop\n"
	"\n"
	"An OCI hook that puts a container under quietus. It reads the container's state on\n"
	"standard input. " PKGDATADIR " has hooks.json and hooks.d, which set it up.\n";

static struct host host;

/* `root` is the runtime's, if the wrapper added this hook; else NULL. */
static int prestart(const struct oci_state *state, const char *root, struct error *error)
{
	struct admission admission = {
		.door = root ? DOOR_WRAPPER : DOOR_HOOK,
		.id = state->id,
		.bundle = state->bundle,
		.scope = root ?: "",
		.creator = getpid(),
		.init = state->pid,
	};
	static struct record record;
	struct watcher *watcher = NULL;
	int r;

	if (state->pid == 0)
		return fail(error, -EINVAL, "the state on standard input has no \"pid\"");
	r = admit_prepare(&host, &admission, &record, error);
	if (r == ADMITTED_WATCHED)
		r = admit_attach(&host, &admission, &record, state->pid, error);
	if (r != ADMITTED_WATCHED)
		return r;
	r = watcher_start(&host, &record, false, &watcher, error);
	if (r == 0 && (r = watcher_detach(watcher, &host)) < 0)
		error_set(error, r, "cannot start its watcher");
	if (r < 0 && (r = admit_unwatched(&host, &admission, &record, r, error)) < 0 && watcher)
		watcher_discard(watcher);
	return r;
}

static int poststop(const struct oci_state *state, const char *root, struct error *error)
{
	const struct gpu_site site = host_gpu_site(&host);
	bool was_known = reconcile_container(&host, state->id, NULL, (struct request){ REQUEST_DELETED }) > 0;

	if (root)
		runtime_pin_remove(&host.store, root, state->id);
	if (was_known) {
		reconcile_wait(&host, state->id, NULL, now_ms() + RECORD_WAIT_MS);
	} else {
		/* It ran unwatched, or its creation failed after the wrapper had claimed GPUs. */
		reconcile_unwatched(&host);
		gpu_sweep(&site);
	}
	return 0;
}

static int run(bool starting, const char *root, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	char id[ID_SIZE], bundle[PATH_MAX];
	struct json *json = NULL;
	struct oci_state state = {};
	int r;

	host_open(&host);
	host_confine(&host, HOST_NEEDS_WATCHERS | (starting ? HOST_NEEDS_NVML : 0));
	r = json_read(&arena, STDIN_FILENO, "the state on standard input", &json, error);
	if (r == 0)
		r = oci_state_parse(json, &state, error);
	if (r < 0)
		return r;
	/* The watcher is forked from this process, and should not carry the JSON for its whole life. */
	COPY(id, state.id);
	/* The wrapper's leases are found by the bundle, so both must spell it alike. */
	if (!starting || !realpath(state.bundle, bundle))
		COPY(bundle, state.bundle);
	state.id = id;
	state.bundle = bundle;
	arena_done(&arena);
	return (starting ? prestart : poststop)(&state, root, error);
}

int main(int argc, char **argv)
{
	const char *stage = argc > 1 ? argv[1] : "",
		   *root = argc > 2 ? skip_prefix(argv[2], "--root=") : NULL;
	bool starting = streq(stage, "prestart") || streq(stage, "createRuntime");
	struct error error;

	if (streq(stage, "--help") || streq(stage, "--version"))
		return fputs(streq(stage, "--help") ? usage : "quietus-hook " VERSION "\n", stdout) < 0;
	if ((!starting && !streq(stage, "poststop")) || argc > 2 + (root != NULL)) {
		log_line("quietus-hook takes one argument, the stage: prestart, createRuntime or poststop");
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	ensure_stdio();
	if (run(starting, root, &error) >= 0)
		return 0;
	log_line("%s", error.text);
	return 1;
}
