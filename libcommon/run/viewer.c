/* SPDX-License-Identifier: Apache-2.0 */
#include "run/viewer.h"

#include <sys/stat.h>

#define DOCKER_SOCKET "/var/run/docker.sock"

/* By the socket and not by the group's name: without Docker, a group named docker has no power. */
static bool may_use_docker(const gid_t *groups, size_t count)
{
	struct stat socket;

	/* A link may lead to a rootless engine, or to a place that its user controls. */
	if (lstat(DOCKER_SOCKET, &socket) < 0 || !S_ISSOCK(socket.st_mode) || socket.st_uid != 0)
		return false;
	for (size_t i = 0; i < count; i++)
		if (groups[i] == socket.st_gid)
			return socket.st_mode & S_IWGRP;
	return socket.st_mode & S_IWOTH;
}

struct viewer viewer_for(uid_t uid, const gid_t *groups, size_t count)
{
	return (struct viewer){ .restricted = uid != 0 && !may_use_docker(groups, count), .uid = uid };
}

uint64_t viewer_person(const struct viewer *viewer)
{
	uint64_t login_uid = viewer->uid == 0 ? process_login_uid(getpid()) : UINT64_MAX;

	return login_uid == UINT64_MAX ? viewer->uid : login_uid;
}

/* A run that has no owner has root's uid, and root is never restricted. */
static bool sees_secrets(const struct viewer *viewer, uint64_t owner_uid)
{
	return !viewer->restricted || viewer->uid == owner_uid;
}

static void cut_at(char *text, const char *clause)
{
	char *start = strstr(text, clause);

	if (start)
		*start = '\0';
}

void viewer_redact_message(const struct viewer *viewer, uint64_t owner_uid, char *message)
{
	if (sees_secrets(viewer, owner_uid))
		return;
	cut_at(message, REASON_MOUNT_CLAUSE);
	cut_at(message, REASON_FILE_CLAUSE);
}

void viewer_redact_tasks(const struct viewer *viewer, const struct record *record, struct survivors *tasks)
{
	if (sees_secrets(viewer, record->person.uid))
		return;
	for (struct survivor *task = tasks->list; task < tasks->list + tasks->count; task++) {
		viewer_redact_message(viewer, record->person.uid, task->reason);
		/* It can name a mount, and only root could follow it. */
		if (task->remedy[0])
			FORMAT(task->remedy, "Run `sudo quietus why %s` for the details and the remedy.",
			       record->run.id);
	}
}

void viewer_redact_record(const struct viewer *viewer, struct record *record)
{
	struct largest_processes *largest = &record->autopsy.processes;

	if (sees_secrets(viewer, record->person.uid))
		return;
	for (unsigned i = 0; i < largest->count; i++)
		largest->list[i].command[0] = '\0';
	record->command[0] = '\0';
	for (unsigned i = 0; i < record->findings.count; i++)
		viewer_redact_message(viewer, record->person.uid, record->findings.list[i].message);
	viewer_redact_tasks(viewer, record, &record->survivors);
}
