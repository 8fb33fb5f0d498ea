/* SPDX-License-Identifier: Apache-2.0 */
#include "runtime.h"

#include <limits.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "engine/container.h"
#include "format/toml.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/file.h"
#include "sys/log.h"

#define CONFIG_MAX MIB

/* The names that containerd's config.toml has for the stock shim's options. */
static const struct {
	char key[16], field[16];
} table_keys[] = {
	{ "NoPivotRoot", "no_pivot_root" },
	{ "NoNewKeyring", "no_new_keyring" },
	{ "ShimCgroup", "shim_cgroup" },
	{ "IoUid", "io_uid" },
	{ "IoGid", "io_gid" },
	{ "BinaryName", "binary_name" },
	{ "Root", "root" },
	{ "SystemdCgroup", "systemd_cgroup" },
	{ "CriuWorkPath", "criu_work_path" },
};

static bool set_field(Api__RuncOptions *options, const char *name, const struct json *value)
{
	const ProtobufCFieldDescriptor *field;
	void *place = message_field(options, name, &field);
	int64_t number;

	if (field->type == PROTOBUF_C_TYPE_STRING && value->type == JSON_STRING)
		*(const char **)place = value->text;
	else if (field->type == PROTOBUF_C_TYPE_BOOL && value->type == JSON_BOOL)
		*(protobuf_c_boolean *)place = json_is_true(value);
	else if (field->type == PROTOBUF_C_TYPE_UINT32 && json_integer(value, &number) == 0 && number >= 0 &&
	         number <= UINT32_MAX)
		*(uint32_t *)place = (uint32_t)number;
	else
		return false;
	return true;
}

/* A TOML table, as CRI writes one. Other keys are not the shim's. */
static int parse_table(struct arena *arena, const char *table, struct options *options, struct error *error)
{
	struct toml toml = {};
	int r = toml_parse(arena, table ?: "", "the runtime options", &toml, error);

	json_foreach(value, toml.root)
		for (size_t i = 0; i < ARRAY_SIZE(table_keys); i++) {
			if (strcasecmp(value->key, table_keys[i].key) != 0)
				continue;
			if (!set_field(&options->runc, table_keys[i].field, value))
				return fail(error, -EBADMSG, "the runtime option %s has a bad value: %s",
				            value->key, value->text);
			options->decides_cgroup_driver |= streq(table_keys[i].key, "SystemdCgroup");
		}
	return r;
}

static int from_generic(struct arena *arena, const Api__GenericOptions *generic, struct options *ret,
                        struct error *error)
{
	char *table = NULL;

	if (generic->config_path[0]) {
		int r = file_load_at(arena, AT_FDCWD, generic->config_path, CONFIG_MAX, &table, NULL);

		if (r < 0)
			return fail_because(error, r, "cannot read the runtime options in %s",
			                    generic->config_path);
	} else if (generic->config_body.len > 0) {
		table = arena_copy(arena, (const char *)generic->config_body.data, generic->config_body.len);
		if (!table)
			return fail_because(error, -ENOMEM, "cannot read the runtime options");
	}
	return parse_table(arena, table, ret, error);
}

static void from_legacy(const Api__LegacyOptions *legacy, Api__RuncOptions *ret)
{
	ret->no_pivot_root = legacy->no_pivot_root;
	ret->no_new_keyring = legacy->no_new_keyring;
	ret->shim_cgroup = legacy->shim_cgroup;
	ret->io_uid = legacy->io_uid;
	ret->io_gid = legacy->io_gid;
	ret->criu_work_path = legacy->criu_work_path;
}

int options_decode(struct scratch *scratch, const Api__Any *any, struct options *ret, struct error *error)
{
	const void *message;

	*ret = (struct options){ .runc = API__RUNC_OPTIONS__INIT };
	if (any_is(any, "containerd.runc.v1.Options")) {
		if ((message = message_unpack(scratch, &api__runc_options__descriptor, any->value)))
			*ret = (struct options){ *(const Api__RuncOptions *)message, true };
	} else if (any_is(any, "containerd.linux.runc.CreateOptions")) {
		if ((message = message_unpack(scratch, &api__legacy_options__descriptor, any->value)))
			from_legacy(message, &ret->runc);
	} else if (any_is(any, "runtimeoptions.v1.Options") || any_is(any, "cri.runtimeoptions.v1.Options")) {
		if ((message = message_unpack(scratch, &api__generic_options__descriptor, any->value)))
			return from_generic(&scratch->arena, message, ret, error);
	} else {
		return 0;
	}
	return message ? 0 : fail(error, -EBADMSG, "the options of type %s are malformed", any->type_url);
}

#define GLOBAL_WORDS_MAX 9
#define MESSAGE_END_SIZE (sizeof(struct error) / 2 - 40)
#define ABANDONED_LOCK_MS (10 * SECOND_MS)

bool runtime_is_native(const struct runtime *runtime)
{
	return parse_choice("runc|crun|nvidia-container-runtime|quietus-runc", base_name(runtime->path)) >= 0;
}

void command_add(struct command *command, const char *word)
{
	if (command->count < COMMAND_WORDS_MAX)
		command->words[command->count] = word;
	command->count++;
}

void command_add_flag(struct command *command, const char *flag, bool wanted)
{
	if (wanted)
		command_add(command, flag);
}

void command_add_option(struct command *command, const char *option, const char *value)
{
	command_add_flag(command, option, value[0]);
	command_add_flag(command, value, value[0]);
}

int pid_file_read(const char *path, struct error *error)
{
	uint64_t pid = 0;
	int r = file_read_u64(AT_FDCWD, path, &pid);

	if (r == 0 && (pid <= 1 || pid > INT_MAX))
		r = -ERANGE;
	return r < 0 ? fail_because(error, r, "the runtime left no pid in %s", path) : (int)pid;
}

static void prepare_runtime(const void *bundle)
{
	if (!bundle || chdir(bundle) < 0)
		(void)!chdir("/");
	/* With it, runc would take the container for the service that systemd is waiting for. */
	unsetenv("NOTIFY_SOCKET");
	setenv(SUPERVISED_VARIABLE, "1", 1);
}

/* Returns the wait status. */
static int execute(const struct runtime *runtime, const struct command *command, const char *log,
                   const int stdio[3])
{
	struct command line = { 0 };
	const char *argv[GLOBAL_WORDS_MAX + COMMAND_WORDS_MAX] = { 0 };

	if (command->count > COMMAND_WORDS_MAX)
		return -E2BIG;
	command_add(&line, runtime->path);
	command_add_option(&line, "--root", runtime->root);
	command_add_option(&line, "--log", log);
	command_add_option(&line, "--log-format", log[0] ? "json" : "");
	command_add_flag(&line, "--systemd-cgroup", runtime->systemd_cgroup);
	memcpy(argv, line.words, line.count * sizeof(*argv));
	memcpy(argv + line.count, command->words, command->count * sizeof(*argv));
	return program_run(&(struct program){ argv, stdio, CHILD_DIES_WITH_PARENT, .prepare = prepare_runtime,
	                                      .argument = command->bundle });
}

static const char *last_logged_error(struct arena *arena, const char *log)
{
	cleanup_close int fd = file_open(AT_FDCWD, log, O_RDONLY);
	char *lines = program_read_output(arena, fd);
	const char *message = NULL;
	struct json *entry;

	for (const char *line; (line = strsep(&lines, "\n"));)
		if (json_parse(arena, line, strlen(line), log, &entry, NULL) == 0 &&
		    parse_choice("error|fatal", json_get_string(entry, "level")) >= 0)
			message = json_string(json_get(entry, "msg"));
	return message;
}

/* A long message loses its middle: the cause, from which Docker takes the exit code, is at the end. */
static void explain(const char *verb, const char *log, int output, int wait_status, struct error *error)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	const char *raw = last_logged_error(&arena, log) ?: program_read_output(&arena, output) ?: "";
	size_t size = strlen(raw) * strlen("\\xNN") + 1, length;
	char *message = arena_copy(&arena, raw, strlen(raw)), *buffer = arena_alloc(&arena, size);
	struct text printable;

	error_set(error, 0, "OCI runtime %s failed: exit status %d", verb, exit_code_of(wait_status));
	if (!message || !buffer)
		return;
	for (char *newline = message; (newline = strchr(newline, '\n'));)
		*newline = ' ';
	printable = text_over(buffer, size);
	text_add_printable(&printable, string_trim(message));
	length = printable.length;
	if (length > 2 * MESSAGE_END_SIZE)
		error_set(error, 0, "OCI runtime %s failed: %.*s [...] %s", verb, (int)MESSAGE_END_SIZE,
		          buffer, buffer + length - MESSAGE_END_SIZE);
	else if (length > 0)
		error_set(error, 0, "OCI runtime %s failed: %s", verb, buffer);
}

int runtime_run(const struct runtime *runtime, const struct command *command, struct error *error)
{
	cleanup_close int output = command->stdio ? -1 : memory_file("", 0);
	char log[PATH_MAX] = "";
	int wait_status;

	/* Each run has its own log, so that of two execs neither reports the other's error. */
	if (command->bundle)
		FORMAT(log, "%s/log.%d.json", command->bundle, getpid());
	wait_status = execute(runtime, command, log, command->stdio ?: (int[]){ -1, output, output });
	if (wait_status < 0)
		return fail_because(error, wait_status, "cannot run %s", runtime->path);
	if (wait_status != 0)
		explain(command->words[0], log, output, wait_status, error);
	unlink(log);
	return wait_status == 0 ? 0 : -ECHILD;
}

int runtime_run_verb(const struct runtime *runtime, const char *verb, const char *id, const char *bundle,
                     struct error *error)
{
	return runtime_run(runtime, &(struct command){ .bundle = bundle, .words = { verb, id }, .count = 2 },
	                   error);
}

struct json *runtime_features(struct arena *arena, const struct runtime *runtime)
{
	cleanup_close int output = memory_file("", 0);
	struct command command = { .stdio = (int[]){ -1, output, -1 }, .words = { "features" }, .count = 1 };
	struct json *features;

	if (output < 0 || runtime_run(runtime, &command, NULL) < 0 || lseek(output, 0, SEEK_SET) < 0 ||
	    json_read(arena, output, "features", &features, NULL) < 0)
		return NULL;
	return features;
}

int runtime_delete(const struct runtime *runtime, const char *id, const char *bundle, bool force,
                   struct error *error)
{
	struct command command = { .bundle = bundle };
	char state[PATH_MAX];
	int r;

	command_add(&command, "delete");
	command_add_flag(&command, "--force", force);
	command_add(&command, id);
	r = runtime_run(runtime, &command, error);
	if (r != -ECHILD)
		return r;
	/*
	 * crun has no fixed message for a missing container, but like runc it keeps a directory for each one.
	 */
	FORMAT(state, "%s/%s", runtime->root, id);
	if (strstr(error->text, "does not exist") || (runtime_is_native(runtime) && access(state, F_OK) < 0))
		return 0;
	return r;
}

/* runc lists only directories, and crun nothing that starts with a dot. */
static const char *mark_path(const struct runtime *runtime, const char *id, char path[static PATH_MAX])
{
	string_format(path, PATH_MAX, "%s/.%s.abandoned", runtime->root, id);
	return path;
}

void runtime_mark_abandoned(const struct runtime *runtime, const char *id)
{
	char path[PATH_MAX];
	cleanup_close int mark = file_open(AT_FDCWD, mark_path(runtime, id, path), O_WRONLY | O_CREAT);

	if (mark < 0)
		log_line("container %s will stay in %s: cannot create %s: %s", id, runtime->root, path,
		         strerror(-mark));
}

int runtime_delete_abandoned(const struct runtime *runtime, const char *id, struct error *error)
{
	char path[PATH_MAX];
	cleanup_close int mark = file_open(AT_FDCWD, mark_path(runtime, id, path), O_RDONLY);
	int r;

	if (mark < 0)
		return 0;
	r = file_lock(mark, now_ms() + ABANDONED_LOCK_MS);
	if (r < 0)
		return fail_because(error, r, "cannot lock %s", path);
	/* If another process was first, the id may belong to a new container by now. */
	if (access(path, F_OK) < 0)
		return 0;
	r = runtime_delete(runtime, id, NULL, false, error);
	if (r == 0)
		unlink(path);
	return r;
}

/* bind-recursive=writable */
static bool wants_writable_submounts(const struct json *host_config, const char *destination)
{
	json_foreach(mount, json_get(host_config, "Mounts")) {
		const char *rest = skip_prefix(json_get_string(mount, "Target"), destination);

		if (rest && !rest[strspn(rest, "/")])
			return json_is_true(json_path(mount, "BindOptions.ReadOnlyNonRecursive"));
	}
	return false;
}

/* It takes Linux 5.12. A runtime that does not know the option would ignore it, and mount read-write. */
static bool supports_recursive_ro(struct arena *arena, const struct runtime *runtime)
{
	return or_errno(syscall(SYS_mount_setattr, -1, "", 0, NULL, 0)) == -EINVAL &&
	       json_find_string(json_get(runtime_features(arena, runtime), "mountOptions"), "rro");
}

bool docker_restore_recursive_ro(struct json *spec, const char *namespace_name, const char *id,
                                 const struct runtime *runtime)
{
	const struct json *host_config = docker_load_host_config(spec->arena, docker_directory(spec, id));
	bool changed = false;

	if (!host_config && !docker_is_namespace(namespace_name))
		return false;
	json_foreach(mount, json_get(spec, "mounts")) {
		struct json *options = json_get(mount, "options");

		if (!json_find_string(options, "rbind") || !json_find_string(options, "ro") ||
		    wants_writable_submounts(host_config, json_get_string(mount, "destination")))
			continue;
		if (!changed && !supports_recursive_ro(spec->arena, runtime))
			return false;
		/* Not both: the remount for "ro" would drop the source's nosuid, nodev and noexec. */
		json_remove(json_find_string(options, "ro"));
		json_add_string(options, NULL, "rro");
		changed = true;
	}
	return changed;
}
