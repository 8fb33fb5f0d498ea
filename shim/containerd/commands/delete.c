/* SPDX-License-Identifier: Apache-2.0 */
#include <limits.h>

#include "commands/commands.h"
#include "lifecycle/reconcile.h"
#include "rootfs/rootfs.h"
#include "runtime/runtime.h"
#include "shim.h"
#include "sys/child.h"
#include "sys/log.h"
#include "task/task.h"

/* containerd allows five seconds in all, of which the kill can take two. */
#define RUNTIME_WAIT_MS 1500
#define UNMOUNT_WAIT_MS 1000
#define HISTORY_WAIT_MS 1000

struct lost_container {
	struct container_key key;
	const char *bundle;
	struct runtime runtime;
};

static void delete_in_runtime(void *argument)
{
	const struct lost_container *lost = argument;
	struct error error;

	runtime_delete(&lost->runtime, lost->key.id, lost->bundle, true, &error);
}

static void unmount(void *argument)
{
	const struct lost_container *lost = argument;

	rootfs_unmount(lost->bundle, true, NULL);
}

static void archive_unwatched(void *unused)
{
	reconcile_unwatched(&shim.host);
}

static void run_bounded(void (*job)(void *), struct lost_container *lost, uint64_t limit_ms, const char *what)
{
	struct helper helper;

	if (helper_start(&helper, limit_ms, job, lost, NULL, 0) < 0 || !helper_wait(&helper))
		log_line("container %s: %s did not finish in time", lost->key.id, what);
}

/* The runtime can delete it only when its processes have gone, and a watcher may run no program. */
static void delete_when_gone(const struct lost_container *lost)
{
	struct error error;

	log_line("container %s still has processes; see `quietus why %s`", lost->key.id, lost->key.id);
	runtime_mark_abandoned(&lost->runtime, lost->key.id);
	if (fork_detached() != 0)
		return;
	detach_stdio();
	close_other_fds(NULL, 0);
	reconcile_await_end(&shim.host, &lost->key);
	runtime_delete_abandoned(&lost->runtime, lost->key.id, &error);
	_exit(EXIT_SUCCESS);
}

static void finish_lost(struct lost_container *lost)
{
	host_open(&shim.host);
	if (reconcile_lost(&shim.host, &lost->key))
		run_bounded(delete_in_runtime, lost, RUNTIME_WAIT_MS, "the runtime's delete");
	else
		delete_when_gone(lost);
	run_bounded(unmount, lost, UNMOUNT_WAIT_MS, "the unmount");
	runtime_unsave(lost->bundle);
	run_bounded(archive_unwatched, lost, HISTORY_WAIT_MS, "the history");
}

/* A socket that siblings still use is left alone. */
static void remove_stale_socket(void)
{
	char address[sizeof(SOCKET_SCHEME) + SOCKET_PATH_SIZE];

	if (file_read(AT_FDCWD, ADDRESS_FILE, address, sizeof(address)) > 0 &&
	    skip_prefix(address, SOCKET_SCHEME))
		socket_remove_stale(address + strlen(SOCKET_SCHEME));
}

int command_delete(const struct flags *flags, struct error *error)
{
	char bundle[PATH_MAX];
	struct lost_container lost = { { flags->id, INTEGRATION_SHIM, flags->namespace_name }, bundle };
	Api__DeleteResponse response = API__DELETE_RESPONSE__INIT;
	Api__Timestamp now;
	int r;

	if (!id_is_valid(flags->id))
		return fail(error, -EINVAL, "delete needs a valid -id");
	if ((flags->bundle[0] && chdir(flags->bundle) < 0) || !getcwd(bundle, sizeof(bundle)))
		return fail_because(error, last_error(), "cannot enter the bundle %s", flags->bundle);
	/* Docker 20.10 knows init by its pid. */
	r = pid_file_read(INIT_PID_FILE, NULL);
	response.pid = (uint32_t)MAX(r, 0);
	r = runtime_load(&lost.runtime, bundle);
	if (r == 0)
		finish_lost(&lost);
	else if (r != -ENOENT)
		return fail_because(error, r, "cannot tell which runtime has the container in %s", bundle);
	remove_stale_socket();
	now = timestamp_now();
	response.exit_status = EXIT_KILLED;
	response.exited_at = &now;
	r = message_write(STDOUT_FILENO, &response);
	return r < 0 ? fail_because(error, r, "cannot write the response") : 0;
}
