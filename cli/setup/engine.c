/* SPDX-License-Identifier: Apache-2.0 */
#include "setup/engine.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "sys/child.h"
#include "sys/clock.h"

#define ENGINE_CONFIG_SIZE_MAX MIB
#define PROBE_LIMIT_MS (20 * SECOND_MS)

const struct engine *const engines[ENGINE_COUNT] = { &docker_engine, &containerd_engine, &podman_engine,
	                                             &crio_engine };

bool is_wrapper(const char *program)
{
	return program && streq(base_name(program), base_name(WRAPPER_PATH));
}

bool is_shim(const char *program)
{
	return program && streq(base_name(program), base_name(SHIM_PATH));
}

/* Returns false if the deadline comes before the end. */
static bool read_answer(int fd, struct text *answer, uint64_t deadline_ms)
{
	struct pollfd output = { .fd = fd, .events = POLLIN };
	char part[256];

	while (now_ms() < deadline_ms && poll(&output, 1, timeout_until(deadline_ms)) > 0) {
		ssize_t length = read(fd, part, sizeof(part));

		if (length <= 0)
			return true;
		text_add_bytes(answer, part, (size_t)length);
	}
	return false;
}

static void ask_version(const char *program, struct text *answer)
{
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	pid = fork();
	if (pid == 0) {
		detach_stdio();
		reset_signals();
		if (dup2(ends[1], STDOUT_FILENO) == STDOUT_FILENO)
			execl(program, program, "--version", NULL);
		_exit(127);
	}
	close(ends[1]);
	if (pid > 0 && !read_answer(ends[0], answer, now_ms() + PROBE_LIMIT_MS))
		kill(pid, SIGKILL);
	close(ends[0]);
	if (pid > 0)
		waitpid(pid, NULL, 0);
}

static void probe(struct engine_config *config)
{
	char program[PATH_MAX], answer[256], word[sizeof(config->version)];
	struct text output = TEXT(answer);
	const char *cursor = answer;

	config->installed = find_program(config->engine->program, program, sizeof(program)) == 0;
	if (config->installed)
		ask_version(program, &output);
	while (!config->version[0] && next_word(&cursor, " \n", word, sizeof(word))) {
		char *number = word + (word[0] == 'v');

		number[strspn(number, "0123456789.")] = '\0';
		if (strchr(number, '.'))
			COPY(config->version, number);
	}
}

/* A config that is a link stays one: the file behind it is what changes. */
static int resolve(struct engine_config *config, const char *path)
{
	struct stat status;

	if (realpath(path, config->path))
		return 0;
	if (errno != ENOENT)
		return fail_because(&config->error, last_error(), "cannot read %s", path);
	if (lstat(path, &status) == 0)
		return fail(&config->error, -ENOENT, "%s is a link to a file that does not exist", path);
	return COPY(config->path, path) ? 0 : fail_because(&config->error, -ENAMETOOLONG, "%s", path);
}

static int read_config(struct engine_config *config)
{
	cleanup_close int fd = file_open(AT_FDCWD, config->path, O_RDONLY | O_NONBLOCK);
	struct stat status;
	size_t length = 0;
	char *text = NULL;
	int r = fd;

	if (fd == -ENOENT)
		return 0;
	if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
		return fail(&config->error, -EINVAL, "%s is not a regular file", config->path);
	if (fd >= 0)
		r = file_load(&config->arena, fd, ENGINE_CONFIG_SIZE_MAX, &text, &length);
	if (r < 0)
		return fail_because(&config->error, r, "cannot read %s", config->path);
	if (memchr(text, '\0', length))
		return fail(&config->error, -EINVAL, "%s is not UTF-8 text: it holds a NUL byte",
		            config->path);
	config->text = text;
	return 0;
}

int engine_config_load(struct engine_config *config, const struct engine *engine, const struct store *store,
                       const char *path)
{
	int r;

	*config = (struct engine_config){ .engine = engine, .store = store, .arena.limit = 256 * MIB };
	probe(config);
	r = resolve(config, path ?: engine->config_path);
	return r < 0 ? r : read_config(config);
}

int engine_config_save(struct engine_config *config)
{
	int r;

	if (!config->text) {
		r = or_errno(unlink(config->path));
		return r < 0 ? fail_because(&config->error, r, "cannot remove %s", config->path) : 0;
	}
	r = make_parents(config->path, 0755);
	if (r >= 0)
		r = file_replace(AT_FDCWD, config->path, config->text, strlen(config->text), 0644,
		                 REPLACE_SYNC | REPLACE_KEEP_OWNER);
	return r < 0 ? fail_because(&config->error, r, "cannot write %s", config->path) : 0;
}

void engine_config_done(struct engine_config *config)
{
	arena_done(&config->arena);
}
