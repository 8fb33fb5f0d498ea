/* SPDX-License-Identifier: Apache-2.0 */
#include "report/dead_mount.h"

#include <inttypes.h>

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

/* The command comes first, since a long path can push the rest out. */
void report_dead_mount_remedy(struct text *text, const struct dead_mount *mount, const char *id)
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
		text_add(text, ". It lists who else would be hit, and then takes --force");
	text_add(text, ". Or end the server, or write 1 to ");
	text_add_control_path(text, MOUNT_FUSE, mount->wait.device);
	text_add(text, ".");
}
