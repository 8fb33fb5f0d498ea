/* SPDX-License-Identifier: Apache-2.0 */
#include "command_line.h"

#include "base/parse.h"
#include "run/runtime.h"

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
