/* SPDX-License-Identifier: Apache-2.0 */
#include "runtime_log.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "format/oci.h"
#include "report/container_log.h"
#include "sys/log.h"
#include "sys/procfs.h"

#define APPENDING (O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY)

/* Podman shows the runtime's standard error only if the JSON in its --log file is more than one entry. */
static void append_to_log(struct arena *arena, int runtime, const char *line)
{
	cleanup_close int cmdline = file_open(runtime, "cmdline", O_RDONLY), log = -1;
	struct json *entry = json_new(arena, JSON_OBJECT);
	const char *path = NULL;
	bool as_json = false;
	char *words = NULL;
	size_t length = 0;

	if (cmdline < 0 || file_load(arena, cmdline, MIB, &words, &length) < 0)
		return;
	for (const char *word = words, *previous = ""; word < words + length; word += strlen(word) + 1) {
		path = streq(previous, "--log") ? word : skip_prefix(word, "--log=") ?: path;
		as_json |= streq(word, "--log-format=json") ||
		           (streq(previous, "--log-format") && streq(word, "json"));
		previous = word;
	}
	json_add_string(entry, "level", "error");
	json_add_string(entry, "msg", line);
	if (as_json && path && path[0] == '/' && (log = file_open(AT_FDCWD, path, APPENDING)) >= 0)
		json_write(entry, NULL, log);
}

static bool stderr_is_discarded(void)
{
	struct stat own;

	return fstat(STDERR_FILENO, &own) == 0 && own.st_rdev == makedev(1, 3);
}

void runtime_log_error(const char *reason)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_close int runtime = proc_open(getppid()), fd = -1;
	const char *line = arena_format(&arena, "quietus: %s\n", reason);

	log_line("%s", reason);
	if (!line || runtime < 0 || !stderr_is_discarded())
		return;
	fd = file_open(runtime, "fd/2", APPENDING);
	if (fd >= 0 && write_all(fd, line, strlen(line)) == 0)
		append_to_log(&arena, runtime, line);
}

void runtime_log_to_pod(const char *bundle, const char *reason)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	const char *line = arena_format(&arena, "quietus: %s\n", reason);
	struct termination_log log = {};
	struct json *spec = NULL;

	if (!line || !stderr_is_discarded() || oci_spec_load(&arena, bundle, &spec, NULL) < 0)
		return;
	termination_log_find(spec, &log);
	termination_log_fill(&log, line);
}
