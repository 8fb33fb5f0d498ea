/* SPDX-License-Identifier: Apache-2.0 */
#include "engine_log.h"

#include "format/json.h"
#include "report/report.h"
#include "sys/clock.h"
#include "sys/log.h"

static const char *log_path = "";
static bool as_json;

static void append(const char *level, const char *message)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	cleanup_close int fd = file_open(AT_FDCWD, log_path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK);
	struct json *entry = as_json ? json_new(&arena, JSON_OBJECT) : NULL;
	char line[2 * sizeof(struct error)];

	if (fd < 0)
		return;
	FORMAT(line, "quietus: %s%s", message, as_json ? "" : "\n");
	if (!as_json) {
		write_all(fd, line, strlen(line));
		return;
	}
	json_add_string(entry, "level", level);
	json_add_string(entry, "msg", line);
	report_add_time(entry, "time", wall_ms());
	json_write(entry, NULL, fd);
}

static void append_warning(const char *message)
{
	append("warning", message);
}

void engine_log_open(const struct command_line *line)
{
	/* crun also takes "file:PATH", "journald:ID" and "syslog:ID". */
	log_path = skip_prefix(line->log, "file:") ?: line->log;
	if (skip_prefix(log_path, "journald:") || skip_prefix(log_path, "syslog:"))
		log_path = "";
	as_json = streq(line->log_format, "json");
	/* Under an engine, standard error is the container's own. */
	if (log_path[0])
		log_divert_warnings(append_warning);
}

void engine_log_error(const char *message)
{
	if (log_path[0])
		append("error", message);
	log_line("%s", message);
}
