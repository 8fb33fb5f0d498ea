/* SPDX-License-Identifier: Apache-2.0 */
#include "runtime/runtime.h"

#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sys/clock.h"
#include "sys/log.h"
#include "sys/program.h"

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

static _Noreturn void execute(const struct runtime *runtime, const struct command *command, const char *log,
                              const int stdio[3])
{
	struct command line = { 0 };
	const char *argv[GLOBAL_WORDS_MAX + COMMAND_WORDS_MAX] = { 0 };

	command_add(&line, runtime->path);
	command_add_option(&line, "--root", runtime->root);
	command_add_option(&line, "--log", log);
	command_add_option(&line, "--log-format", log[0] ? "json" : "");
	command_add_flag(&line, "--systemd-cgroup", runtime->systemd_cgroup);
	memcpy(argv, line.words, line.count * sizeof(*argv));
	memcpy(argv + line.count, command->words, command->count * sizeof(*argv));

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (!command->bundle || chdir(command->bundle) < 0)
		(void)!chdir("/");
	/* With it, runc would take the container for the service that systemd is waiting for. */
	unsetenv("NOTIFY_SOCKET");
	setenv(SUPERVISED_VARIABLE, "1", 1);
	program_exec(argv, stdio);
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
	int wait_status = 0;
	pid_t pid;

	/* Each run has its own log, so that of two execs neither reports the other's error. */
	if (command->bundle)
		FORMAT(log, "%s/log.%d.json", command->bundle, getpid());
	pid = command->count > COMMAND_WORDS_MAX ? -E2BIG : or_errno(fork());
	if (pid == 0)
		execute(runtime, command, log, command->stdio ?: (int[]){ -1, output, output });
	if (pid < 0 || waitpid(pid, &wait_status, 0) < 0)
		return fail_because(error, pid < 0 ? pid : last_error(), "cannot run %s", runtime->path);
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
	/* crun has no set words for it, but like runc it keeps a directory for each container. */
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
