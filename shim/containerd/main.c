/* SPDX-License-Identifier: Apache-2.0 */
/*
 * containerd-shim-quietus-v2: the commands that containerd runs, which are -info, start and delete. Each
 * prints its answer on standard output. docs/shim.md describes the shim.
 */

#include <getopt.h>
#include <limits.h>
#include <sha2.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "api.h"
#include "base/error.h"
#include "cgroup/cgroup.h"
#include "format/oci.h"
#include "lifecycle/reconcile.h"
#include "rootfs.h"
#include "runtime.h"
#include "service.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/file.h"
#include "sys/log.h"
#include "task/task.h"

#define PROGRAM "containerd-shim-quietus-v2"
#define EXIT_USAGE 2

#define ADDRESS_FILE "address"
#define SOCKET_DIRECTORY "/run/containerd/s"
#define LOCK_WAIT_MS (10 * SECOND_MS)

/* containerd gives `delete` five seconds, of which the kill can take two. */
#define RUNTIME_WAIT_MS 1500
#define UNMOUNT_WAIT_MS 1000
#define HISTORY_WAIT_MS 1000

struct flags {
	const char *namespace_name, *id, *address, *bundle;
};

/* Empty if standard input is a terminal or cannot be read. */
static ProtobufCBinaryData read_standard_input(struct arena *arena)
{
	size_t length;
	char *data;

	if (isatty(STDIN_FILENO) || file_load(arena, STDIN_FILENO, 4 * MIB, &data, &length) < 0)
		return (ProtobufCBinaryData){ 0 };
	return (ProtobufCBinaryData){ length, (uint8_t *)data };
}

static int command_info(struct error *error)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	ProtobufCBinaryData input = read_standard_input(&scratch.arena);
	Api__RuntimeInfo info = API__RUNTIME_INFO__INIT;
	Api__OneString version = API__ONE_STRING__INIT;
	Api__Any features = API__ANY__INIT;
	struct runtime runtime = { 0 };
	struct options options;
	const char *text;
	int r;

	info.options = input.len ? message_unpack(&scratch, &api__any__descriptor, input) : NULL;
	r = options_decode(&scratch, info.options, &options, error);
	if (r < 0)
		return r;
	host_open(&shim.host);
	r = runtime_resolve(&shim.host, options.runc.binary_name, runtime.path, error);
	if (r < 0)
		return r;
	features.type_url = "types.containerd.io/opencontainers/runtime-spec/1/features/Features";
	text = json_print(runtime_features(&scratch.arena, &runtime), NULL) ?: "";
	features.value = (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
	version.value = PACKAGE_VERSION;
	info.name = "io.containerd.quietus.v2";
	info.version = &version;
	info.features = features.value.len ? &features : NULL;
	r = message_write(STDOUT_FILENO, &info);
	return r < 0 ? fail_because(error, r, "cannot write the response") : 0;
}

/* containerd's parameters, from flags, the environment and standard input. */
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
		return fail_because(error, -ENAMETOOLONG, "cannot create a socket in %s",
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

	/* One above containerd's, so that the OOM killer takes a shim before the daemon. */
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

/* Returns the listener, or -EADDRINUSE. */
static int prepare_server(const struct flags *flags, struct error *error)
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

/* Starts a server for the bundle in the current directory, or finds its pod's. */
static int command_start(const struct flags *flags, struct error *error)
{
	char address[sizeof(SOCKET_SCHEME) + SOCKET_PATH_SIZE];
	int listener = prepare_server(flags, error), r;

	if (listener < 0 && listener != -EADDRINUSE)
		return listener;
	/* A plain address, with no newline, is the one answer that every containerd takes. */
	FORMAT(address, SOCKET_SCHEME "%s", shim.socket_path);
	r = file_replace(AT_FDCWD, ADDRESS_FILE, address, strlen(address), 0644, 0);
	if (r == 0 && listener >= 0 && (r = child_fork(0)) == 0)
		become_server(listener);
	if (r < 0 && listener >= 0)
		unlink(shim.socket_path);
	if (r >= 0)
		r = write_all(STDOUT_FILENO, address, strlen(address));
	return r < 0 ? fail_because(error, r, "cannot start a server at %s", address) : 0;
}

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

static void run_bounded(void (*function)(void *), struct lost_container *lost, uint64_t limit_ms,
                        const char *what)
{
	struct helper helper = HELPER_NONE;

	if (helper_start(&helper, limit_ms, function, lost, NULL, 0) < 0 || !helper_wait(&helper))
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

/*
 * Cleans up after a shim that has died. containerd also runs it after every ordinary Delete. Inlined into
 * main(), its buffers would stay on every server's stack.
 */
__attribute__((noinline)) static int command_delete(const struct flags *flags, struct error *error)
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

static const char usage[] = "Usage: " PROGRAM " -namespace NAME -id ID [-address SOCKET] start\n"
			    "       " PROGRAM " -namespace NAME -id ID [-bundle DIRECTORY] delete\n"
			    "       " PROGRAM " -info | -v\n"
			    "containerd runs this program for the runtime io.containerd.quietus.v2.\n";
static const char version[] = PROGRAM " " PACKAGE_VERSION "\n";

static const struct option known_flags[] = {
	/* In the order of `strings` in main(). */
	{ "namespace", required_argument, NULL, 's' },
	{ "id", required_argument, NULL, 's' },
	{ "address", required_argument, NULL, 's' },
	{ "bundle", required_argument, NULL, 's' },
	{ "info", no_argument, NULL, 'I' },
	{ "v", no_argument, NULL, 'v' },
	{ "version", no_argument, NULL, 'v' },
	{ "help", no_argument, NULL, 'h' },
	/* Flags of the stock shim, which are accepted and ignored. */
	{ "publish-binary", required_argument, NULL, 0 },
	{ "socket", required_argument, NULL, 0 },
	{ "debug-socket", required_argument, NULL, 0 },
	{ "debug", optional_argument, NULL, 0 },
	{ 0 },
};

static int print(int fd, const char *text, int status)
{
	return write_all(fd, text, strlen(text)) < 0 ? EXIT_FAILURE : status;
}

static int exit_status_of(int r, const struct error *error)
{
	if (r < 0)
		log_line("%s", error->text);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	struct flags flags = { .namespace_name = "", .id = "", .address = "", .bundle = "" };
	const char **strings[] = { &flags.namespace_name, &flags.id, &flags.address, &flags.bundle };
	struct error error;

	ensure_stdio();
	for (int flag, index = 0; (flag = getopt_long_only(argc, argv, "+", known_flags, &index)) != -1;) {
		switch (flag) {
		case 's':
			*strings[index] = optarg;
			break;
		case 'I':
			return exit_status_of(command_info(&error), &error);
		case 'v':
			return print(STDOUT_FILENO, version, EXIT_SUCCESS);
		case 'h':
			return print(STDOUT_FILENO, usage, EXIT_SUCCESS);
		case 0:
			break;
		default:
			return EXIT_USAGE;
		}
	}
	if (optind == argc - 1 && streq(argv[optind], "start"))
		return exit_status_of(command_start(&flags, &error), &error);
	if (optind == argc - 1 && streq(argv[optind], "delete"))
		return exit_status_of(command_delete(&flags, &error), &error);
	return print(STDERR_FILENO, usage, EXIT_USAGE);
}
