/* SPDX-License-Identifier: Apache-2.0 */
/* An engine's config file, which `quietus setup` must leave valid and be able to restore. */
#include "../../cli/setup/toml.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	char *text = terminated(&arena, data, size);
	struct error error = {};
	struct toml toml = { .arena = &arena, .error = &error, .name = "config.toml" };

	if (toml_scan(&toml, text) < 0 || toml_set(&toml, "engine.runtimes", "quietus", "\"/bin/q\"") < 0) {
		require(is_printable(error.text));
		return 0;
	}
	require(toml_scan(&toml, toml.text) == 0);
	require(streq(toml_string(&toml, "engine.runtimes", "quietus") ?: "", "/bin/q"));
	/* A file that has setup's comments already is taken back further than where it was. */
	if (!strstr(text, "quietus"))
		require(toml_revert(&toml) == 0 && streq(toml.text, text));
	return 0;
}
