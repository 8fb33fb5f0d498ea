/* SPDX-License-Identifier: Apache-2.0 */
#include "config/host.h"

#include "sys/confine.h"
#include "sys/log.h"

#define STUCK_PROGRAM_LIMIT_MS MINUTE_MS

void host_open(struct host *host)
{
	if (!host->store.run_path[0]) {
		store_locate(&host->store);
		host->nvml = host->stuck_program = LAUNCHER_NONE;
	}
	settings_load(&host->settings, CONFIG_PATH);
}

void host_open_launchers(struct host *host, unsigned needs)
{
	const char *stuck_program = host->settings.stuck_program;

	if (host->confined)
		return;
	if ((needs & HOST_NEEDS_NVML) && host->nvml.fd < 0 && !host->store.rootless &&
	    gpu_nvml_is_installed())
		launcher_open(&host->nvml, NVML_HELPER_PATH, NVML_LIMIT_MS);
	if ((needs & HOST_NEEDS_WATCHERS) && host->stuck_program.fd < 0 && stuck_program[0])
		launcher_open(&host->stuck_program, stuck_program, STUCK_PROGRAM_LIMIT_MS);
}

void host_confine(struct host *host, unsigned needs)
{
	int r;

	host_open_launchers(host, needs);
	host->confined = true;
	r = confine(CONFINE_ADMITTING);
	if (r < 0)
		log_warning("running without full confinement: %s", strerror(-r));
}
