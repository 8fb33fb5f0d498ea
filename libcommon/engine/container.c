/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/container.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/parse.h"
#include "format/oci.h"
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
	const char *hostname = mount_source(spec, "/etc/hostname");
	const char *end = arena_format(spec->arena, "/containers/%s/hostname", id);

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

static struct json *find_in_list(struct arena *arena, const char *path, const char *id)
{
	struct json *list = NULL;

	return path && json_load(arena, path, &list, NULL) == 0 ? json_find(list, "id", id) : NULL;
}

/* `userdata` is DRIVER-containers/ID/userdata, in the graph root or the run root. */
static struct json *find_beside(struct arena *arena, const char *userdata, const char *id)
{
	/* The first file lists the containers of `--rm`, and is the shorter. */
	static const char lists[][32] = { "volatile-containers.json", "containers.json" };
	int length = path_ancestor_length(userdata, 2);
	struct json *container = NULL;

	for (size_t i = 0; !container && length > 0 && i < ARRAY_SIZE(lists); i++)
		container =
			find_in_list(arena, arena_format(arena, "%.*s/%s", length, userdata, lists[i]), id);
	return container;
}

/* The container's entry in containers.json, or NULL. */
static struct json *podman_load_container(const struct json *spec, const char *id, const char *bundle)
{
	const char *marker = mount_source(spec, "/run/.containerenv"), *in_run_root;

	if (!streq(oci_annotation(spec, "io.container.manager") ?: "", "libpod"))
		return NULL;
	/* With --transient-store, the list is in the run root. */
	in_run_root = arena_copy(spec->arena, marker, (size_t)path_ancestor_length(marker, 1));
	return find_beside(spec->arena, bundle, id) ?: find_beside(spec->arena, in_run_root ?: "", id);
}

static const char *podman_name(const struct json *container)
{
	return json_string_or(json_first(json_get(container, "names")), "");
}

/* The metadata is JSON inside a string. */
/* Both give "" if the entry does not say. */
static const char *podman_image(const struct json *container)
{
	const char *text = json_string(json_get(container, "metadata"));
	struct json *metadata = NULL;

	if (!text || json_parse(container->arena, text, strlen(text), "metadata", &metadata, NULL) < 0)
		return "";
	return json_get_string(metadata, "image-name");
}

#define ENGINE_ID_LENGTH 64

static void describe_docker(const struct json *spec, struct record *record)
{
	const char *directory = docker_directory(spec, record->run.id);
	const struct json *container = docker_load_config(spec->arena, directory);
	const struct json *config = json_get(container, "Config"), *labels = json_get(config, "Labels");
	const char *name = json_get_string(container, "Name");
	const char *project = json_string(json_get(labels, "com.docker.compose.project"));
	const char *service = json_string(json_get(labels, "com.docker.compose.service"));
	int stop_signal = parse_signal(json_get_string(config, "StopSignal"));

	if (!container)
		return;
	ABBREVIATE(record->name, "%s", skip_prefix(name, "/") ?: name);
	ABBREVIATE(record->engine.image, "%s", json_get_string(config, "Image"));
	if (project && service)
		ABBREVIATE(record->engine.service, "%s/%s", project, service);
	if (!COPY(record->engine.directory, directory))
		record->engine.directory[0] = '\0';
	if (stop_signal > 0)
		record->stop_signal = stop_signal;
}

static bool describe_podman(const struct json *spec, struct record *record)
{
	const struct json *container = podman_load_container(spec, record->run.id, record->bundle);

	if (!container)
		return false;
	ABBREVIATE(record->name, "%s", podman_name(container));
	ABBREVIATE(record->engine.image, "%s", podman_image(container));
	return true;
}

/* containerd's annotation, else CRI-O's. */
static const char *cri_image(const struct json *spec)
{
	return oci_annotation(spec, "io.kubernetes.cri.image-name")
	               ?: oci_annotation(spec, "io.kubernetes.cri-o.ImageName") ?: "";
}

void engine_describe(const struct json *spec, struct record *record)
{
	oci_names(spec, record->name, sizeof(record->name), record->pod, sizeof(record->pod));
	record->stop_signal = oci_stop_signal(spec);
	if (oci_under_cri(spec))
		ABBREVIATE(record->engine.image, "%s", cri_image(spec));
	else if (spec && strlen(record->run.id) == ENGINE_ID_LENGTH && !describe_podman(spec, record))
		describe_docker(spec, record);
}

/* This names conmon's end of a socket pair, on which the engine waits to hear that the container exists. */
#define SOCKET_VARIABLE "_OCI_SYNCPIPE="

static int socket_number(const struct process *conmon)
{
	cleanup_arena struct arena arena = { .limit = 16 * MIB };
	char *variables = NULL;
	uint64_t number = 0;
	size_t length = 0;

	if (file_load_at(&arena, conmon->proc_dir, "environ", 4 * MIB, &variables, &length) < 0)
		return -ENOENT;
	for (const char *next = variables; next < variables + length; next += strlen(next) + 1)
		if (parse_u64(skip_prefix(next, SOCKET_VARIABLE) ?: "", &number) == 0)
			return (int)MIN(number, INT_MAX);
	return -ENOENT;
}

pid_t conmon_client(pid_t pid)
{
	cleanup_close int fd = -1;
	struct ucred peer = {};
	socklen_t size = sizeof(peer);
	cleanup_process struct process conmon = PROCESS_NONE;
	char comm[COMM_SIZE];

	proc_read_comm(pid, comm);
	if (!streq(comm, "conmon") || process_open_pid(&conmon, pid) < 0)
		return 0;
	fd = (int)syscall(SYS_pidfd_getfd, conmon.pidfd, socket_number(&conmon), 0);
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}
