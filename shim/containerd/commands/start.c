/* SPDX-License-Identifier: Apache-2.0 */
#include <limits.h>
#include <sha2.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "cgroup/cgroup.h"
#include "commands/commands.h"
#include "format/oci.h"
#include "runtime/options.h"
#include "service.h"
#include "shim.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/log.h"

#define SOCKET_DIRECTORY "/run/containerd/s"
#define LOCK_WAIT_MS (10 * SECOND_MS)

/* What the daemon has said, by flags, environment and standard input. */
struct bootstrap {
	const char *namespace_name, *id, *address, *event_address, *socket_directory;
	const Api__Any *options;
};

static const char *first_of(const char *preferred, const char *fallback)
{
	return preferred && preferred[0] ? preferred : fallback;
}

/* Up to containerd 2.2 the input is an Any with options. The forms decode alike, but only one has the id. */
static void read_bootstrap(struct scratch *scratch, struct bootstrap *bootstrap)
{
	ProtobufCBinaryData input = read_standard_input(&scratch->arena);
	const Api__BootstrapParams *params =
		message_unpack(scratch, &api__bootstrap_params__descriptor, input);

	if (!params || (bootstrap->id[0] && !streq(params->instance_id, bootstrap->id))) {
		bootstrap->options = message_unpack(scratch, &api__any__descriptor, input);
		return;
	}
	bootstrap->id = params->instance_id;
	bootstrap->namespace_name = first_of(params->namespace_name, bootstrap->namespace_name);
	bootstrap->address = first_of(params->grpc_address, bootstrap->address);
	bootstrap->event_address = first_of(params->ttrpc_address, bootstrap->event_address);
	bootstrap->socket_directory = first_of(params->socket_dir, bootstrap->socket_directory);
	for (size_t i = 0; i < params->n_extensions; i++)
		if (params->extensions[i]->value &&
		    has_suffix(params->extensions[i]->value->type_url, "Options"))
			bootstrap->options = params->extensions[i]->value;
}

/* The containers of one pod get the same name, and so the same server. A bad spec is for Create to refuse. */
static int name_socket(const struct bootstrap *bootstrap, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	char hash[SHA256_DIGEST_STRING_LENGTH];
	struct json *spec = NULL;
	const char *group, *name;

	json_load(&arena, "config.json", &spec, NULL);
	group = first_of(oci_annotation(spec, "io.containerd.runc.v2.group"),
	                 first_of(oci_annotation(spec, "io.kubernetes.cri.sandbox-id"), bootstrap->id));
	name = arena_format(&arena, "%s/%s/%s", bootstrap->address, bootstrap->namespace_name, group);
	if (!name)
		return fail_because(error, -ENOMEM, "cannot name the socket");
	SHA256Data((const uint8_t *)name, strlen(name), hash);
	if (!FORMAT(shim.socket_path, "%s/%s", bootstrap->socket_directory, hash))
		return fail_because(error, -ENAMETOOLONG, "cannot have a socket in %s",
		                    bootstrap->socket_directory);
	return 0;
}

/* Gives -EADDRINUSE if the pod has a server already. */
static int claim_socket(const char *directory)
{
	cleanup_close int lock = -1;
	int r = make_parents(directory, 0711);

	if (r < 0)
		return r;
	mkdir(directory, 0700);
	/* Between its bind() and its listen(), a sibling's socket looks stale. */
	lock = file_open(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
	r = lock < 0 ? lock : file_lock(lock, now_ms() + LOCK_WAIT_MS);
	if (r < 0)
		return r;
	return socket_remove_stale(shim.socket_path) ? socket_listen(shim.socket_path) : -EADDRINUSE;
}

static int join_cgroup(const char *path, struct error *error)
{
	struct cgroup_id own;
	char procs[PATH_MAX];
	bool joined = false;
	int r = cgroup_id_of(getpid(), &own);

	if (!FORMAT(procs, "./%s/cgroup.procs", path))
		r = -ENAMETOOLONG;
	/* As with the stock shim, it need not exist in every v1 hierarchy. */
	for (unsigned i = 0; r >= 0 && i < own.count; i++) {
		cleanup_close int root = cgroup_mount_open(cgroup_dir_controllers(&own, &own.dirs[i]));
		int written = root < 0 ? -ENOENT : file_write(root, procs, "0");

		joined |= written == 0;
		r = written == -ENOENT ? 0 : written;
	}
	return r >= 0 && joined ? 0
	                        : fail_because(error, r < 0 ? r : -ENOENT, "cannot join the cgroup %s", path);
}

/* The server inherits all of this. */
static int set_up_process(struct scratch *scratch, const struct bootstrap *bootstrap, struct error *error)
{
	char score[16];
	struct options options;

	/* One above containerd's: the daemon matters more. */
	if (file_read(AT_FDCWD, "/proc/self/oom_score_adj", score, sizeof(score)) > 0) {
		FORMAT(score, "%ld", MIN(strtol(score, NULL, 10) + 1, 1000));
		file_write(AT_FDCWD, "/proc/self/oom_score_adj", score);
	}
	if (first_of(getenv("SCHED_CORE"), NULL) &&
	    prctl(PR_SCHED_CORE, PR_SCHED_CORE_CREATE, 0, PR_SCHED_CORE_SCOPE_PROCESS_GROUP, 0) < 0)
		return fail_because(error, last_error(), "cannot enable core scheduling");
	if (options_decode(scratch, bootstrap->options, &options, NULL) == 0 && options.runc.shim_cgroup[0])
		return join_cgroup(options.runc.shim_cgroup, error);
	return 0;
}

/* Returns the listener, or -EADDRINUSE. Inlined, its buffers would stay on the server's stack for good. */
__attribute__((noinline)) static int prepare(const struct flags *flags, struct error *error)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	struct bootstrap bootstrap = { flags->namespace_name, flags->id, flags->address,
		                       first_of(getenv("TTRPC_ADDRESS"), ""), SOCKET_DIRECTORY };
	int r;

	read_bootstrap(&scratch, &bootstrap);
	if (!bootstrap.id[0] || !bootstrap.namespace_name[0])
		return fail(error, -EINVAL, "start needs -namespace and -id");
	shim.namespace_name = strdup(bootstrap.namespace_name);
	shim.event_address = strdup(bootstrap.event_address);
	if (!shim.namespace_name || !shim.event_address)
		return fail_because(error, -ENOMEM, "cannot start");
	r = name_socket(&bootstrap, error);
	if (r == 0)
		r = set_up_process(&scratch, &bootstrap, error);
	if (r < 0)
		return r;
	r = claim_socket(bootstrap.socket_directory);
	return r < 0 ? fail_because(error, r, "cannot listen on %s", shim.socket_path) : r;
}

/* There is no second exec: the child of this process is the server. */
static _Noreturn void become_server(int listener)
{
	/* Read and write, so that the FIFO can be opened, and takes lines, while containerd is away. */
	int log = file_open(AT_FDCWD, "log", O_RDWR | O_NONBLOCK | O_APPEND), r;

	setsid();
	detach_stdio();
	if (log >= 0)
		dup2(log, STDERR_FILENO);
	close_other_fds(&listener, 1);
	r = chdir("/") < 0 ? last_error() : service_open(listener);
	if (r == 0)
		service_run();
	log_line("cannot serve: %s", strerror(-r));
	unlink(shim.socket_path);
	_exit(EXIT_FAILURE);
}

int command_start(const struct flags *flags, struct error *error)
{
	char address[sizeof(SOCKET_SCHEME) + SOCKET_PATH_SIZE];
	int listener = prepare(flags, error), r;

	if (listener < 0 && listener != -EADDRINUSE)
		return listener;
	/* A plain address, with no newline, is the one answer that every containerd takes. */
	FORMAT(address, SOCKET_SCHEME "%s", shim.socket_path);
	r = file_replace(AT_FDCWD, ADDRESS_FILE, address, strlen(address), 0644, 0);
	if (r == 0 && listener >= 0 && (r = or_errno(fork())) == 0)
		become_server(listener);
	if (r < 0 && listener >= 0)
		unlink(shim.socket_path);
	if (r >= 0)
		r = write_all(STDOUT_FILENO, address, strlen(address));
	return r < 0 ? fail_because(error, r, "cannot start a server at %s", address) : 0;
}
