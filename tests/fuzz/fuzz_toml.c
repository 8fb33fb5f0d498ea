/* SPDX-License-Identifier: Apache-2.0 */
/* An engine's config file, which `quietus setup` must leave valid and be able to restore. */
#include "format/file_set.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct file_set set = { .arena.limit = 256 * MIB };
	struct config_file file = { .set = &set, .path = "config.toml" };
	char *text = terminated(&set.arena, data, size);

	toml_load(&file, text);
	toml_set(&file, "engine/runtimes", "quietus", "\"/bin/q\"", true);
	require(is_printable(set.error.text));
	if (set.status == 0)
		require(streq(json_string_or(toml_get(file.toml.root, "engine/runtimes/quietus"), ""),
		              "/bin/q"));
	/* A file that has setup's comments already is taken back further than where it was. */
	if (set.status == 0 && !strstr(text, "quietus")) {
		toml_revert(&file);
		require(set.status == 0 && streq(file.text, text));
	}
	arena_done(&set.arena);
	return 0;
}
