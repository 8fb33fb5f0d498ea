/* SPDX-License-Identifier: Apache-2.0 */
#include "stuck/unstick.h"

#include <inttypes.h>

#include "run/live.h"
#include "sys/mounts.h"

void report_dead_mount(struct text *text, const struct dead_mount *mount)
{
	const struct mount_users *users = &mount->users;
	uint64_t device = mount->wait.device;

	if (mount->wait.kind == MOUNT_FUSE)
		text_addf(text, "FUSE connection %" PRIu64, device);
	else
		text_addf(text, "NFS mount %u:%u", device_major(device), device_minor(device));
	if (users->server)
		text_addf(text, ", %sserved by process %d (%s)", users->server_is_guess ? "probably " : "",
		          users->server, users->server_comm);
	if (users->host_path[0])
		text_addf(text, ", mounted at %s on the host", users->host_path);
	else
		text_add(text, ", not mounted on the host");
}

static void add_shell_word(struct text *text, const char *word)
{
	text_add(text, "'");
	for (; *word; word++)
		if (*word == '\'')
			text_add(text, "'\\''");
		else
			text_add_bytes(text, word, 1);
	text_add(text, "'");
}

void report_abort_command(struct text *text, const struct dead_mount *mount)
{
	if (mount->wait.kind == MOUNT_NFS && !mount->has_control) {
		text_add(text, "umount -f ");
		add_shell_word(text, mount->users.host_path[0] ? mount->users.host_path : "MOUNT");
		return;
	}
	if (mount->wait.kind == MOUNT_FUSE)
		text_add(text, "mount -t fusectl none " FUSECTL_PATH "; ");
	text_add(text, "echo 1 >");
	text_add_control_path(text, mount->wait.kind, mount->wait.device);
}

/* The command comes first, since a long path can truncate the rest. */
static void report_dead_mount_remedy(struct text *text, const struct dead_mount *mount, const char *id)
{
	if (mount->wait.kind == MOUNT_NFS && !mount->has_control) {
		text_add(text, "Bring the NFS server back, or fail its requests with `");
		report_abort_command(text, mount);
		text_add(text, "`.");
		return;
	}
	text_addf(text, "Run `quietus unstick %s` to abort ", id);
	report_dead_mount(text, mount);
	if (mount->wait.kind == MOUNT_NFS) {
		text_add(text,
		         ". That takes --force, and loses unwritten data. Or bring the NFS server back, "
		         "or try `umount -f`.");
		return;
	}
	if (!dead_mount_is_own(mount))
		text_add(text, ". Other processes may use this mount, so --force is needed");
	text_add(text, ". Or end the server, or write 1 to ");
	text_add_control_path(text, MOUNT_FUSE, mount->wait.device);
	text_add(text, ".");
}

static void advise(const struct record *record, struct survivors *survivors, const struct dead_mount *mount)
{
	for (unsigned i = 0; i < survivors->count && dead_mount_is_proven(mount); i++)
		if (mount->wait.survivors >> i & 1) {
			struct text remedy = TEXT(survivors->list[i].remedy);

			report_dead_mount_remedy(&remedy, mount, record->run.id);
			text_mark_cut(&remedy);
		}
}

static bool is_in_scope(const struct dead_mount *mount, enum abort_scope scope)
{
	return scope == ABORT_SHARED ? dead_mount_is_proven(mount)
	                             : scope == ABORT_OWN && dead_mount_is_own(mount);
}

static bool still_waits(const struct record *record, const struct survivors *survivors,
                        const struct dead_mount *mount)
{
	struct mount_waits waits;

	mount_waits_find(record, survivors, &waits);
	for (const struct mount_wait *wait = waits.list; wait < waits.list + waits.count; wait++)
		if (wait->device == mount->wait.device && (wait->survivors & mount->wait.survivors))
			return wait->proof == PROOF_CERTAIN || !mount_is_shared(&mount->users);
	return false;
}

void unstick(const struct store *store, const struct record *record, struct survivors *survivors,
             struct unsticking *unsticking)
{
	struct run_processes container;
	const struct user_search search = { &container, survivors, record->own_pid_namespace,
		                            unsticking->lists_users, unsticking->deadline_ms };
	struct mount_waits waits = {};

	if (run_processes_open(&container, store, &record->run, record->boot_id, &record->init,
	                       &record->cgroup) == 0)
		mount_waits_find(record, survivors, &waits);
	for (unsigned i = 0; i < waits.count; i++) {
		struct dead_mount *mount = &unsticking->mounts[i];
		/* Opened first, so that the checks below concern the same mount that it would abort. */
		cleanup_close int control = mount_control_open(waits.list[i].kind, waits.list[i].device);

		mount->wait = waits.list[i];
		mount->has_control = control >= 0;
		unsticking->count = i + 1;
		mount_users_find(&search, mount->wait.device, mount->wait.kind == MOUNT_FUSE, &mount->users);
		advise(record, survivors, mount);
		if (control < 0 || !is_in_scope(mount, unsticking->scope) ||
		    !still_waits(record, survivors, mount))
			continue;
		/* Sent first, or the watcher could record the exit and end before it arrives. */
		live_send(store, &record->run, (struct request){ REQUEST_UNSTICK });
		mount->error = write_all(control, "1", 1);
		mount->aborted = mount->error == 0;
	}
	run_processes_close(&container);
}

bool unstick_has_aborted(const struct unsticking *unsticking)
{
	for (unsigned i = 0; i < MIN(unsticking->count, DEAD_MOUNTS_MAX); i++)
		if (unsticking->mounts[i].aborted)
			return true;
	return false;
}
