/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/rules.h"

#include "base/parse.h"
#include "gpu/inventory.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:-"

static bool expect(const char **expected, const char *what)
{
	*expected = what;
	return false;
}

bool gpu_device_line_is_valid(const char *line, const char *earlier_lines, const char **expected)
{
	char name[GPU_ID_SIZE + 1], word[GPU_NODE_PATH_SIZE + 1];
	unsigned paths = 0, lines = 0;

	if (!next_word(&line, " \t", name, sizeof(name)) || name[strspn(name, NAME_CHARACTERS)] ||
	    strchr(".-", name[0]) || strlen(name) >= GPU_ID_SIZE || streq(name, "all"))
		return expect(expected, "NAME PATH..., with a name of up to 63 letters, digits and _.:-");
	while (next_word(&line, " \t", word, sizeof(word)))
		if (word[0] != '/' || strlen(word) >= GPU_NODE_PATH_SIZE || ++paths > GPU_NODES_MAX)
			return expect(expected, "NAME PATH..., with up to 8 absolute paths");
	if (paths == 0)
		return expect(expected, "NAME PATH..., with the path of a device after the name");
	while (next_word(&earlier_lines, "\n", word, sizeof(word))) {
		word[strcspn(word, " \t")] = '\0';
		if (streq(word, name))
			return expect(expected, "a name that no earlier gpu_device has");
		lines++;
	}
	return lines < GPUS_MAX || expect(expected, "at most 256 gpu_device lines");
}

bool gpu_wish_is_valid(const char *gpus, const char **expected)
{
	const char *ids = skip_prefix(gpus, "device=");
	uint64_t count = 0;

	if (!gpus[0] || streq(gpus, "none") || streq(gpus, "all") || (ids && ids[strspn(ids, ", ")]) ||
	    (parse_u64(gpus, &count) == 0 && count > 0))
		return true;
	return expect(expected, "a count from 1, all, or device=ID,...");
}
