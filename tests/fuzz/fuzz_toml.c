/* SPDX-License-Identifier: Apache-2.0 */
/* An engine's config file, which `quietus setup` must leave valid and be able to restore. */
#include "fuzz.h"
#include "setup/toml_edit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct config config = { .arena.limit = 256 * MIB };
	struct config_file file = { .path = "config.toml" };
	char *text = terminated(&config.arena, data, size);

	toml_load(&config, &file, text);
	toml_set(&config, &file, "engine/runtimes", "quietus", "\"/bin/q\"", true);
	require(is_printable(config.error.text));
	if (config.status == 0)
		require(streq(json_string_or(toml_get(file.toml.root, "engine/runtimes/quietus"), ""),
		              "/bin/q"));
	/* A file that has setup's comments already is taken back further than where it was. */
	if (config.status == 0 && !strstr(text, "quietus")) {
		toml_revert(&config, &file);
		require(config.status == 0 && streq(file.text, text));
	}
	arena_done(&config.arena);
	return 0;
}
