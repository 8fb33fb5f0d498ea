/* SPDX-License-Identifier: Apache-2.0 */
/* Checks that each installed engine uses quietus, by its config and by its running daemon. */

#include <limits.h>
#include <sys/stat.h>
#include <time.h>

#include "doctor/checkup.h"
#include "run/store.h"
#include "setup/docker.h"
#include "sys/child.h"
#include "sys/clock.h"

#define ASK_TIMEOUT_MS (15 * SECOND_MS)
#define RECOVERY_TIMER "quietus-recover.timer"

/* The daemon's own socket. The user's DOCKER_HOST or context may lead to another machine. */
static const char *docker_socket(struct config *config, const struct host_process *daemon)
{
	for (const char *word = daemon->arguments.first, *previous = ""; word < daemon->arguments.end;
	     previous = word, word += strlen(word) + 1) {
		const char *socket = strstr(word, "unix://");

		if (socket && (skip_prefix(word, "-H") || skip_prefix(word, "--host=") ||
		               streq(previous, "-H") || streq(previous, "--host")))
			return socket;
	}
	json_foreach(host, json_get(docker_settings(config), "hosts"))
		if (skip_prefix(host->text, "unix://"))
			return host->text;
	return config->host->store.rootless
	               ? config_format(config, "unix://%s/docker.sock", getenv("XDG_RUNTIME_DIR") ?: "")
	               : "unix:///var/run/docker.sock";
}

/* Returns whether the running daemon agrees with the file. */
static bool check_dockerd(struct checkup *checkup, struct config *config, const struct host_process *daemon,
                          const struct runtimes *now, const char *title)
{
	char client[PATH_MAX];
	const char *argv[] = { client, "--host", docker_socket(config, daemon), "info", "--format={{json .}}",
		               NULL };
	const char *complaint = "the program docker is not installed", *name, *answer = NULL;
	struct json *info = NULL, *own;

	if (find_program("docker", client, sizeof(client)) == 0)
		answer = run_program(config, argv, &complaint);
	if (answer && json_parse(&config->files->arena, answer, strlen(answer), "", &info, NULL) == 0)
		complaint = json_string(json_first(json_get(info, "ServerErrors")));
	if (complaint) {
		add_finding(checkup, SEVERITY_WARNING, "check that `docker info` works", "cannot ask %s: %s",
		            title, complaint);
		return false;
	}
	own = json_path(info, "Runtimes." RUNTIME_NAME);
	name = json_get_string(info, "DefaultRuntime");
	/* A reload keeps whatever the file no longer mentions. */
	if ((!now->program && own) || (!now->is_default && streq(name, RUNTIME_NAME))) {
		add_finding(checkup, SEVERITY_WARNING, DOCKER_RESTART,
		            "%s still has quietus as %s, though %s does not; a reload may not be enough",
		            title, streq(name, RUNTIME_NAME) ? "its default" : "a runtime",
		            config->main->path);
		return false;
	}
	if (now->program &&
	    (!own || now->is_default != streq(name, RUNTIME_NAME) ||
	     !streq(json_get_string(own, "path"), is_shim(now->program) ? "" : now->program))) {
		add_finding(checkup, SEVERITY_WARNING, config->engine->reload,
		            "%s needs a reload: it has not read %s, and its default runtime is %s", title,
		            config->main->path, name);
		return false;
	}
	if (now->is_default && !process_has_variable(&config->files->arena, daemon, BUILDKIT_VARIABLE))
		add_finding(checkup, SEVERITY_NOTE, "set that in docker.service, and restart it",
		            BUILDKIT_NOTE);
	return true;
}

static uint64_t age_ms(pid_t pid)
{
	cleanup_close int dir = proc_open(pid);
	struct task_stat task = {};
	struct timespec uptime;

	if (dir < 0 || task_stat_read(dir, &task) < 0 || clock_gettime(CLOCK_BOOTTIME, &uptime) < 0)
		return 0;
	return (uint64_t)uptime.tv_sec * SECOND_MS + (uint64_t)uptime.tv_nsec / 1000000 -
	       task.start_ticks * SECOND_MS / (uint64_t)sysconf(_SC_CLK_TCK);
}

/* containerd and CRI-O tell their config only over gRPC, but they read their runtimes only as they start. */
static bool check_restarted(struct checkup *checkup, struct config *config, const struct host_process *daemon,
                            const char *title)
{
	struct stat status;

	file_set_foreach(file, config->files) {
		/* A process's start is rounded down to a clock tick. */
		if (!file->text || !strstr(file->text, RUNTIME_NAME) || stat(file->path, &status) < 0 ||
		    wall_age_ms((uint64_t)status.st_ctim.tv_sec * SECOND_MS +
		                (uint64_t)status.st_ctim.tv_nsec / 1000000) +
		                    20 >=
		            age_ms(daemon->pid))
			continue;
		add_finding(checkup, SEVERITY_WARNING, config->engine->reload,
		            "%s needs a restart to reload its config: %s has changed since it started", title,
		            file->path);
		return false;
	}
	return true;
}

static const struct host_process *find_daemon(struct config *config)
{
	const struct host_process *daemon = find_processes(&config->files->arena, config->engine->program);

	if (config->engine == &docker_engine)
		return docker_daemon(config);
	while (daemon && config->engine == &containerd_engine &&
	       !streq(process_option(daemon, "--config") ?: process_option(daemon, "-c") ?: config->main->path, config->main->path))
		daemon = daemon->next;
	return config->engine->reload ? daemon : NULL;
}

/* Returns whether the entry can work. */
static bool check_entry(struct checkup *checkup, struct config *config, const struct runtimes *now,
                        const char *title)
{
	const char *fix = config_format(config, "quietus setup %s --undo && quietus setup %s%s", config->name,
	                                config->name, now->is_default ? " --default" : "");
	char path[PATH_MAX];

	if (!is_shim(now->program) && !is_wrapper(now->program))
		add_finding(checkup, SEVERITY_WARNING, "rename that runtime",
		            "%s: the runtime named " RUNTIME_NAME " is another program (%s)", title,
		            now->program);
	else if (find_program(now->program, path, sizeof(path)) < 0)
		add_finding(checkup, SEVERITY_PROBLEM, fix, "%s is set up with %s, which is missing", title,
		            now->program);
	else if (now->behind && runtime_resolve(checkup->host, now->behind, path, NULL) < 0)
		add_finding(checkup, SEVERITY_PROBLEM, fix, "%s has %s behind quietus, which is missing",
		            title, now->behind);
	else if (now->fault)
		add_finding(checkup, SEVERITY_PROBLEM, fix, "%s is set up, but %s", title, now->fault);
	else
		return true;
	return false;
}

/* Detects a file that overrides what setup wrote. */
static bool check_overridden(struct checkup *checkup, struct config *config, const struct runtimes *now,
                             const char *title)
{
	file_set_foreach(file, config->files) {
		bool names_default = false, names_runtime = false;

		for (const struct toml_statement *line = file->toml.last; line; line = line->previous) {
			names_default |= streq(json_string_or(line->node, ""), RUNTIME_NAME);
			names_runtime |= streq(line->node->key ?: "", RUNTIME_NAME);
		}
		if ((!names_default || now->is_default) && (!names_runtime || now->program))
			continue;
		add_finding(checkup, SEVERITY_WARNING,
		            config_format(config, "quietus setup %s%s", config->name,
		                          names_default ? " --default" : ""),
		            "%s overrides what %s says of quietus; its default runtime is %s", title,
		            file->path, now->default_name);
		return true;
	}
	return false;
}

static void report_use(struct checkup *checkup, struct config *config, const struct runtimes *now,
                       const char *title, bool lacks_daemon)
{
	/* A user sees only their own daemons. */
	const char *caveat = geteuid() == 0
	                             ? "; that is by its config, as it is not running"
	                             : "; that is by its config, as only root can check the host's daemon";

	add_finding(checkup, SEVERITY_OK, NULL, "%s has the %s, %s%s%s%s", title,
	            is_shim(now->program) ? "shim" : "wrapper",
	            now->is_default ? "as its default runtime" : "for containers that ask for it",
	            now->behind ? ", in front of " : "", now->behind ?: "", lacks_daemon ? caveat : "");
	if (now->remark)
		add_finding(checkup, SEVERITY_NOTE, NULL, "%s: %s", title, now->remark);
}

/* Returns whether the engine has a runtime named quietus. */
static bool check_engine(struct checkup *checkup, struct config *config, bool has_plugin)
{
	const struct engine *engine = config->engine;
	const struct host_process *daemon = find_daemon(config);
	/* Asking an unused Podman or CRI-O would create its storage. */
	bool ask = engine == &podman_engine ? geteuid() == 0 && access("/run/libpod/alive", F_OK) == 0
	                                    : engine != &crio_engine || daemon;
	const struct runtimes now = engine_read(config, ask);
	const char *title = config->title;
	const char *fix = config_format(config, "quietus setup %s", engine->name);
	bool in_effect = !now.complaint;

	if (config->files->status == -EACCES)
		add_finding(checkup, SEVERITY_NOTE, "run it as root", "%s", config->files->error.text);
	else if (config->files->status < 0)
		add_finding(checkup, config->program ? SEVERITY_PROBLEM : SEVERITY_WARNING,
		            "correct the file before the engine next reads it", "%s",
		            config->files->error.text);
	if (config->files->status < 0)
		return false;
	if (now.complaint)
		add_finding(checkup, SEVERITY_WARNING, "correct that, and run this again",
		            "cannot ask %s: %s", title, now.complaint);
	if (daemon)
		in_effect &= engine == &docker_engine ? check_dockerd(checkup, config, daemon, &now, title)
		                                      : check_restarted(checkup, config, daemon, title);
	in_effect &= !check_overridden(checkup, config, &now, title);
	if (now.program && check_entry(checkup, config, &now, title) && in_effect)
		report_use(checkup, config, &now, title, engine->reload && !daemon);
	if (!now.program && now.is_default)
		add_finding(checkup, SEVERITY_PROBLEM, fix,
		            "%s has quietus as its default, but no such runtime", title);
	else if (!now.program && config->program &&
	         !(has_plugin && (engine == &containerd_engine || engine == &crio_engine)))
		add_finding(checkup, SEVERITY_NOTE, fix, "%s is not set up", title);
	checkup->is_a_default |= now.is_default;
	return now.program;
}

/* Returns whether the NRI plugin is connected. */
static bool check_plugin(struct checkup *checkup)
{
	char message[PLUGIN_STATUS_SIZE];
	int r = plugin_status_read(&checkup->host->store, message);

	if (r == -ETIMEDOUT)
		add_finding(checkup, SEVERITY_PROBLEM, "restart quietus-nri, or delete its pod",
		            "the NRI plugin: %s", message);
	else if (r >= 0)
		add_finding(checkup, r ? SEVERITY_OK : SEVERITY_PROBLEM,
		            r ? NULL : "check that the engine runs, with NRI on", "the NRI plugin: %s",
		            message);
	return r > 0;
}

/* The timer gives a new watcher to a container that has lost its own. */
static void check_recovery_timer(struct checkup *checkup)
{
	cleanup_arena struct arena arena = JSON_ARENA;
	char systemctl[PATH_MAX], *state = NULL;
	const char *argv[] = { systemctl, "show", "--property=ActiveState,UnitFileState", RECOVERY_TIMER,
		               NULL };
	struct error error;

	if (checkup->host->store.rootless || access("/run/systemd/system", F_OK) < 0 ||
	    find_program("systemctl", systemctl, sizeof(systemctl)) < 0)
		return;
	if (program_output(&arena, argv, ASK_TIMEOUT_MS, &state, &error) < 0)
		add_finding(checkup, SEVERITY_WARNING, "check that `systemctl status` works",
		            "cannot ask systemd about " RECOVERY_TIMER ": %s", error.text);
	else if (has_word(state, "\n", "ActiveState=active") &&
	         has_word(state, "\n", "UnitFileState=enabled"))
		add_finding(checkup, SEVERITY_OK, NULL, RECOVERY_TIMER " is enabled and active");
	else
		add_finding(checkup, SEVERITY_WARNING,
		            "systemctl enable --now quietus-recover.service " RECOVERY_TIMER,
		            RECOVERY_TIMER
		            " is not %s, so a container that loses its watcher may stay unwatched",
		            has_word(state, "\n", "ActiveState=active") ? "enabled" : "active");
}

void check_engines(struct checkup *checkup)
{
	bool has_plugin = check_plugin(checkup), any = has_plugin;

	for (size_t i = 0; i < ARRAY_SIZE(engines); i++) {
		cleanup_file_set struct file_set files = FILE_SET;
		struct config config = { .host = checkup->host,
			                 .files = &files,
			                 .timeout_ms = ASK_TIMEOUT_MS };

		engine_open(&config, engines[i]);
		any |= check_engine(checkup, &config, has_plugin);
	}
	/* The plugin runs the recovery itself. */
	if (!has_plugin)
		check_recovery_timer(checkup);
	if (!any)
		add_finding(checkup, SEVERITY_WARNING, "quietus setup " ENGINE_NAMES,
		            "no engine's config has the runtime; only containers that are given the shim, "
		            "the wrapper or the hooks directly are watched");
}
