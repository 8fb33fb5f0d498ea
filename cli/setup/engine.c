/* SPDX-License-Identifier: Apache-2.0 */
#include "setup/engine.h"

#include <limits.h>

#include "format/wrapper_link.h"
#include "sys/child.h"
#include "sys/program.h"

char *run_program(struct config *config, const char *const *argv, const char **ret_complaint)
{
	struct error error;
	char *output = NULL;
	int r = program_output(&config->files->arena, argv, config->patience_ms, &output, &error);

	if (r < 0)
		*ret_complaint = config_format(config, "%s", error.text);
	if (r == -ETIMEDOUT)
		config->patience_ms = SECOND_MS; /* so that waits do not add up */
	return output;
}

struct json *run_for_toml(struct config *config, const char *const *argv, const char **ret_complaint)
{
	const char *answer = run_program(config, argv, ret_complaint);
	const char *name = config_format(config, "%s config", config->engine->program);
	struct toml toml = {};
	struct error error;

	if (answer && toml_parse(&config->files->arena, answer, name, &toml, &error) < 0)
		*ret_complaint = config_format(config, "%s", error.text);
	return toml.root;
}

void engine_open(struct config *config, const struct engine *engine)
{
	const char *answer = NULL, *complaint;
	char program[PATH_MAX];

	config->engine = engine;
	config->client = config->name = engine->name;
	config->reload = engine->reload;
	if (find_program(engine->program, program, sizeof(program)) == 0) {
		config->program = config_format(config, "%s", program);
		answer = run_program(config, (const char *[]){ program, "--version", NULL }, &complaint);
	}
	/* The first number with a dot in it. */
	while (answer && (answer = strpbrk(answer, "0123456789")) &&
	       answer[strspn(answer, "0123456789")] != '.')
		answer++;
	config->version =
		answer ? config_format(config, "%.*s", (int)strspn(answer, "0123456789."), answer) : "";
	config->title = config_format(config, "%s%s%s", engine->title, answer ? " " : "", config->version);
	config->unasked =
		config->program ? NULL : config_format(config, "%s is not installed", engine->program);
	engine->open(config);
}

bool engine_is_at_least(const struct config *config, unsigned long major, unsigned long minor)
{
	char *rest;
	unsigned long first = strtoul(config->version, &rest, 10);

	return first > major || (first == major && strtoul(rest + (*rest == '.'), NULL, 10) >= minor);
}

struct runtimes engine_read(struct config *config, bool ask)
{
	struct runtimes now = { .default_name = "" };

	if (config->files->status == 0)
		config->engine->read(config, ask && !config->unasked, &now);
	now.is_default = streq(now.default_name, RUNTIME_NAME);
	now.behind = is_wrapper(now.program) ? wrapper_link_runtime(now.program) : now.behind;
	if (is_wrapper(now.default_program))
		now.default_program = wrapper_link_runtime(now.default_program);
	if (now.is_default) {
		now.default_program = now.behind;
		now.obstacle = NULL;
	}
	return now;
}

bool is_wrapper(const char *program)
{
	return program &&
	       (streq(base_name(program), base_name(WRAPPER_PATH)) || wrapper_link_runtime(program));
}

bool is_shim(const char *program)
{
	return program && streq(base_name(program), base_name(SHIM_PATH));
}

bool is_same_runtime(const struct config *config, const char *a, const char *b)
{
	char paths[2][RUNTIME_SIZE], real[2][PATH_MAX];

	return streq(a ?: "", b ?: "") ||
	       (runtime_resolve(config->host, a, paths[0], NULL) == 0 && realpath(paths[0], real[0]) &&
	        runtime_resolve(config->host, b, paths[1], NULL) == 0 && realpath(paths[1], real[1]) &&
	        streq(real[0], real[1]));
}

const char *link_for(struct config *config, const char *runtime)
{
	const struct store *store = &config->host->store;

	if (strlen(runtime) >= RUNTIME_SIZE || strstr(runtime, "../") ||
	    (runtime[0] != '/' && strchr(runtime, '/')))
		config_fail(config, -EINVAL, "the runtime %s needs a plain absolute path of under %d bytes",
		            runtime, RUNTIME_SIZE);
	return config_format(config, "%s" WRAPPER_LINKS "/%s",
	                     store->rootless ? store->lib_path : SYSCONFDIR "/quietus",
	                     runtime + (runtime[0] == '/'));
}

const char *wrapper_for(struct config *config, const char *runtime)
{
	/* Only runc may go unnamed: the setting means crun only until runc is installed. */
	if (!runtime || (streq(base_name(runtime), "runc") && is_same_runtime(config, runtime, NULL)))
		return WRAPPER_PATH;
	return config->link = link_for(config, runtime);
}
