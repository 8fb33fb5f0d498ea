/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/docker.h"

#include "base/parse.h"
#include "engine/paths.h"
#include "sys/process.h"

/* How long dockerd may take to get to its containers. */
#define DAEMON_START_S 300

/* Every storage driver has its root file systems three levels below the data root. */
static const char *directory_by_rootfs(const struct json *spec, const char *id)
{
	const char *rootfs = json_string_or(json_path(spec, "root.path"), "");
	int length = path_ancestor_length(rootfs, 3);

	return length > 0 ? arena_format(spec->arena, "%.*s/containers/%s", length, rootfs, id) : NULL;
}

const char *docker_directory(const struct json *spec, const char *id)
{
	const char *hostname = mount_source(spec, "/etc/hostname"), *end;

	if (!spec)
		return NULL;
	end = arena_format(spec->arena, "/containers/%s/hostname", id);
	if (end && has_suffix(hostname, end))
		return arena_copy(spec->arena, hostname, (size_t)path_ancestor_length(hostname, 1));
	return directory_by_rootfs(spec, id);
}

static struct json *load(struct arena *arena, const char *directory, const char *name)
{
	const char *path = directory ? arena_format(arena, "%s/%s", directory, name) : NULL;
	struct json *json = NULL;

	return path && json_load(arena, path, &json, NULL) == 0 ? json : NULL;
}

struct json *docker_load_config(struct arena *arena, const char *directory)
{
	return load(arena, directory, "config.v2.json");
}

struct json *docker_load_host_config(struct arena *arena, const char *directory)
{
	return load(arena, directory, "hostconfig.json");
}

static bool dockerd_is_young(void)
{
	cleanup_dir struct dir proc;
	struct process_id id, self;
	char comm[COMM_SIZE];

	dir_open(&proc, AT_FDCWD, "/proc");
	if (process_identify(getpid(), &self) < 0)
		return false;
	for (pid_t pid; (pid = dir_next_pid(&proc));) {
		proc_read_comm(pid, comm);
		if (streq(comm, "dockerd") && process_identify(pid, &id) == 0 &&
		    id.start_ticks + DAEMON_START_S * (uint64_t)sysconf(_SC_CLK_TCK) > self.start_ticks)
			return true;
	}
	return false;
}

bool docker_may_be_restoring(const char *directory)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	const char *policy = json_string_or(
		json_path(docker_load_host_config(&arena, directory), "RestartPolicy.Name"), "");

	return parse_choice(DOCKER_RESTART_NAMES, policy) > DOCKER_RESTART_NO &&
	       json_is_true(json_get(docker_load_config(&arena, directory), "HasBeenStartedBefore")) &&
	       dockerd_is_young();
}

enum docker_restart docker_restart_policy(const char *directory)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	const struct json *config = docker_load_config(&arena, directory);
	const struct json *policy = json_get(docker_load_host_config(&arena, directory), "RestartPolicy");
	int choice = parse_choice(DOCKER_RESTART_NAMES, json_string_or(json_get(policy, "Name"), "no"));
	int64_t most = 0, restarts = 0;

	json_integer(json_get(policy, "MaximumRetryCount"), &most);
	json_integer(json_get(config, "RestartCount"), &restarts);
	/* It also counts as running while it waits for a restart. */
	if (choice < 0 || !json_is_true(json_path(config, "State.Running")) ||
	    (choice == DOCKER_RESTART_ON_FAILURE && most > 0 && restarts >= most))
		return DOCKER_RESTART_NO;
	return (enum docker_restart)choice;
}
