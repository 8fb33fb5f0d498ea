/* SPDX-License-Identifier: Apache-2.0 */
/* Whether the engines that are installed lead to quietus. */

#include "doctor/doctor.h"
#include "setup/engine.h"
#include "sys/child.h"

static void judge_wiring(struct checkup *checkup, const struct engine_config *config,
                         const struct wiring *wiring, const char *title)
{
	const char *name = config->engine->name;
	char path[PATH_MAX], fix[128];

	FORMAT(fix, "quietus setup %s --undo && quietus setup %s", name, name);
	if (!is_shim(wiring->program) && !is_wrapper(wiring->program))
		add_finding(checkup, VERDICT_WARNING, "rename that runtime",
		            "%s: the runtime named " RUNTIME_NAME " is another program (%s)", title,
		            wiring->program);
	else if (find_program(wiring->program, path, sizeof(path)) < 0)
		add_finding(checkup, VERDICT_PROBLEM, fix, "%s is set up with %s, which is missing", title,
		            wiring->program);
	else if (wiring->fault)
		add_finding(checkup, VERDICT_PROBLEM, fix, "%s is set up, but %s", title, wiring->fault);
	else
		add_finding(checkup, VERDICT_OK, NULL, "%s has the %s, %s", title,
		            is_shim(wiring->program) ? "shim" : "wrapper",
		            wiring->is_default ? "as its default runtime" : "for containers that ask for it");
}

/* Returns whether the engine has a runtime named quietus. */
static bool check_engine(struct checkup *checkup, const struct engine *engine)
{
	__attribute__((cleanup(engine_config_done))) struct engine_config config = {};
	int r = engine_config_load(&config, engine, &checkup->host->store, NULL);
	struct wiring wiring = {};
	char title[64], fix[64];

	FORMAT(title, "%s%s%s", engine->title, config.version[0] ? " " : "", config.version);
	FORMAT(fix, "quietus setup %s", engine->name);
	if (r == 0)
		r = engine->inspect(&config, &wiring);
	if (r == -EACCES)
		add_finding(checkup, VERDICT_NOTE, "run it as root", "%s", config.error.text);
	else if (r < 0)
		add_finding(checkup, config.installed ? VERDICT_PROBLEM : VERDICT_WARNING,
		            "correct the file before the engine next reads it", "%s", config.error.text);
	else if (wiring.program)
		judge_wiring(checkup, &config, &wiring, title);
	else if (wiring.is_default)
		add_finding(checkup, VERDICT_PROBLEM, fix,
		            "%s has quietus as its default, but no such runtime", title);
	else if (config.installed)
		add_finding(checkup, VERDICT_NOTE, fix, "%s is not set up", title);
	return wiring.program;
}

void check_engines(struct checkup *checkup)
{
	bool wired = false;

	for (size_t i = 0; i < ENGINE_COUNT; i++)
		wired |= check_engine(checkup, engines[i]);
	if (!wired)
		add_finding(checkup, VERDICT_WARNING, "quietus setup " ENGINE_NAMES,
		            "no engine's config has the runtime; only containers given a door directly are "
		            "watched");
}
