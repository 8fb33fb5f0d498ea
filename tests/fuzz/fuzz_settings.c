/* SPDX-License-Identifier: Apache-2.0 */
/* The host's config file, and the values that commands take. */
#include <signal.h>

#include "config/config_file.h"
#include "fuzz.h"
#include "sys/clock.h"

static void parse_values(const char *string)
{
	uint64_t ms = 0, again = 0;

	require(parse_signal(string) < NSIG);
	parse_time(string, &ms);
	if (parse_duration(string, &ms) == 0)
		require(parse_duration(FORMAT_DURATION(ms), &again) == 0 && again == ms);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct settings settings;
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	char *file = terminated(&arena, data, size);
	const struct run_settings *run = &settings.container.run;

	parse_values(file);
	settings_parse(&settings, file, size, "quietus.conf");
	if (settings.broken)
		require(skip_prefix(settings.problem.text, "quietus.conf") &&
		        is_printable(settings.problem.text));
	/* Whatever the file says, a watcher must be able to work with the result. */
	require(run->check_interval_ms > 0 && run->stuck_timeout_ms > 0 && run->mode <= MODE_OBSERVE);
	require(settings.runtime[0] && is_terminated(settings.runtime) &&
	        is_terminated(settings.watcher.stuck_program));
	require(is_terminated(settings.gpu.devices) && is_terminated(settings.gpu.ignored_holders));
	return 0;
}
