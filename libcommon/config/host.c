/* SPDX-License-Identifier: Apache-2.0 */
#include "config/host.h"

#include "config/config_file.h"
#include "run/history.h"
#include "stuck/mount_control.h"
#include "sys/child.h"
#include "sys/confine.h"
#include "sys/log.h"

#define WRAPPER_NAME "quietus-runc"
#define STUCK_PROGRAM_LIMIT_MS MINUTE_MS

/*
 * `cat` keeps the new scope alive until a watcher has joined it. Delegation lets it, and with no controllers
 * it changes nothing for the rest of the host. At shutdown the watchers must outlast their containers.
 */
static const char *const start_scope[] = {
	"systemd-run",
	"--scope",
	"--collect",
	"--slice=system.slice",
	"--unit",
	WATCHERS_SCOPE,
	"--description=quietus container watchers",
	"--property=Delegate=",
	"--property=TasksMax=infinity",
	"--property=DefaultDependencies=no",
	"cat",
	NULL,
};

void host_init(struct host *host)
{
	store_locate(&host->store);
	host->nvml = host->idle_nvml = host->users = host->stuck_program = host->scope = LAUNCHER_NONE;
}

void host_open(struct host *host)
{
	host_init(host);
	settings_load(&host->settings, INSTALLED(CONFIG_PATH));
	host->settings.watcher.keeps_all_history = host->settings.broken;
	/* The broken line may be the one that turns it off. */
	if (host->settings.broken)
		host->settings.watcher.unstick = UNSTICK_OFF;
}

static bool may_have_gpus(const struct host *host)
{
	return host->settings.gpu.devices[0] || access(NVIDIA_PROC_PATH, F_OK) == 0 ||
	       access(KFD_SYS_PATH, F_OK) == 0;
}

void host_open_launchers(struct host *host, unsigned needs)
{
	const char *const nvml[] = { INSTALLED(NVML_HELPER_PATH), NULL };
	const char *const stuck[] = { host->settings.watcher.stuck_program, NULL };
	struct launcher_program programs[LAUNCHER_PROGRAMS_MAX];
	bool root = !host->store.rootless;
	size_t count = 0;

	if (host->confined)
		return;
	if ((needs & HOST_NEEDS_NVML) && host->nvml.fd < 0 && root && gpu_nvml_is_installed())
		programs[count++] = (struct launcher_program){ &host->nvml, nvml, NVML_LIMIT_MS };
	if ((needs & HOST_NEEDS_IDLE_NVML) && host->settings.container.run.gpu_idle_limit_ms > 0 &&
	    host->idle_nvml.fd < 0 && root && gpu_nvml_is_installed())
		programs[count++] = (struct launcher_program){ &host->idle_nvml, nvml, NVML_LIMIT_MS };
	if (host->users.fd < 0 &&
	    ((needs & HOST_NEEDS_USERS) || ((needs & HOST_NEEDS_NVML) && root && may_have_gpus(host))))
		programs[count++] = users_program(&host->users);
	if ((needs & HOST_NEEDS_STUCK_PROGRAM) && host->stuck_program.fd < 0 && stuck[0][0])
		programs[count++] =
			(struct launcher_program){ &host->stuck_program, stuck, STUCK_PROGRAM_LIMIT_MS };
	if ((needs & HOST_NEEDS_SCOPE) && host->scope.fd < 0 && root &&
	    access("/run/systemd/system", F_OK) == 0)
		programs[count++] =
			(struct launcher_program){ &host->scope, start_scope, SCOPE_START_LIMIT_MS };
	launcher_open(programs, count);
}

void host_confine(struct host *host, unsigned needs)
{
	int r;

	host_open_launchers(host, needs);
	if (needs & HOST_NEEDS_FUSECTL)
		fusectl_hold();
	host->confined = true;
	r = confine(CONFINE_ADMITTING);
	if (r < 0)
		log_warning("running without full confinement: %s", strerror(-r));
}

int runtime_resolve(const struct host *host, const char *named, char path[static RUNTIME_SIZE],
                    struct error *error)
{
	/* A shim that is told to use the wrapper has nothing to gain from it. */
	bool engine_chose = named && named[0] && !streq(base_name(named), WRAPPER_NAME);
	const char *name = engine_chose ? named : host->settings.runtime;

	if (find_program(name, path, RUNTIME_SIZE) == 0)
		return 0;
	/* Podman's hosts often have crun alone. */
	if (!engine_chose && streq(name, "runc") && find_program("crun", path, RUNTIME_SIZE) == 0)
		return 0;
	return fail(error, -ENOENT, "cannot find the OCI runtime \"%s\", which %s names", name,
	            engine_chose ? "the engine" : "the setting `runtime` in " CONFIG_PATH);
}

void host_trim_history(const struct host *host)
{
	if (!host->settings.watcher.keeps_all_history)
		history_trim(&host->store, host->settings.watcher.history_limit);
}
