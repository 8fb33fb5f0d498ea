/* SPDX-License-Identifier: Apache-2.0 */
#include "command_line.h"

#include "base/parse.h"
#include "format/json.h"
#include "report/report.h"
#include "run/runtime.h"
#include "sys/clock.h"
#include "sys/log.h"

/* The options whose value may be the next argument. Any other is taken for a switch. */
#define GLOBAL_VALUES "root log log-format log-level criu rootless cgroup-manager"
#define COMMAND_VALUES                                                                                       \
	"bundle b config console-socket pidfd-socket pid-file preserve-fds image-path work-path "            \
	"parent-path page-server status-fd manage-cgroups-mode empty-ns lsm-profile lsm-mount-context "      \
	"network-lock process cwd env user additional-gids process-label apparmor cap cgroup format "        \
	"resources interval blkio-weight cpu-period cpu-quota cpu-burst cpu-share cpu-idle cpu-rt-period "   \
	"cpu-rt-runtime cpuset-cpus cpuset-mems memory memory-reservation memory-swap kernel-memory "        \
	"kernel-memory-tcp pids-limit l3-cache-schema mem-bw-schema"
#define EXEC_SHORT_VALUES "p e u g c"

struct option {
	char name[32];
	const char *value; /* NULL for a bare switch */
};

static bool is_one_of(const char *name, const char *names)
{
	return has_word(names, " ", name);
}

static bool takes_value(const char *command, const char *name)
{
	if (!command[0])
		return is_one_of(name, GLOBAL_VALUES);
	if (streq(name, "f"))
		return !streq(command, "delete");
	if (streq(name, "r"))
		return streq(command, "update");
	return is_one_of(name, COMMAND_VALUES) ||
	       (streq(command, "exec") && is_one_of(name, EXEC_SHORT_VALUES));
}

static bool is_set(const struct option *option)
{
	bool value = true;

	if (option->value)
		parse_bool(option->value, &value);
	return value;
}

static void apply(struct command_line *line, const struct option *option)
{
	const char *name = option->name, *value = option->value ?: "";
	bool global = !line->command[0];

	if (is_one_of(name, "help h usage"))
		line->help = true;
	else if (global && streq(name, "root"))
		line->root = value;
	else if (global && streq(name, "log"))
		line->log = value;
	else if (global && streq(name, "log-format"))
		line->log_format = value;
	else if (is_one_of(name, "bundle b"))
		line->bundle = value[0] ? value : ".";
	else if (streq(line->command, "delete") && is_one_of(name, "force f"))
		line->force = is_set(option);
}

static void add_operand(struct command_line *line, const char *operand)
{
	if (!line->command[0])
		line->command = operand;
	else if (!line->id)
		line->id = operand;
	else if (!line->signal)
		line->signal = operand;
}

void command_line_parse(struct command_line *line, int argc, char **argv)
{
	bool options_ended = false;

	*line = (struct command_line){
		.root = "", .log = "", .log_format = "", .command = "", .bundle = "."
	};
	line->runtime = argc > 0 ? wrapper_link_runtime(argv[0]) : NULL;
	/* After the id, `exec` has the program's own arguments. */
	for (int i = 1; i < argc && !(line->id && streq(line->command, "exec")); i++) {
		const char *cursor = argv[i];
		struct option option;

		if (options_ended || cursor[0] != '-' || !cursor[1]) {
			add_operand(line, cursor);
		} else if (streq(cursor, "--")) {
			options_ended = line->command[0];
		} else {
			cursor += cursor[1] == '-' ? 2 : 1;
			next_word(&cursor, "=", option.name, sizeof(option.name));
			option.value = *cursor == '=' ? cursor + 1 : NULL;
			if (!option.value && i + 1 < argc && takes_value(line->command, option.name))
				option.value = argv[++i];
			apply(line, &option);
		}
	}
}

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
