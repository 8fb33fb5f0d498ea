/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/caller_limits.h"

#include <inttypes.h>

#include "base/parse.h"

#define VALUE_SIZE (4 * KIB)

static const struct limit {
	char file[16], property[20];
} limits[] = {
	{ "memory.max", "MemoryMax" },
	{ "memory.high", "MemoryHigh" },
	{ "memory.swap.max", "MemorySwapMax" },
	{ "pids.max", "TasksMax" },
	{ "cpuset.cpus", "AllowedCPUs" },
	{ "cpuset.mems", "AllowedMemoryNodes" },
	{ "cpu.max", "CPUQuota" },
	{ "io.max" }, /* a property for each device and direction */
};

/* NULL if the limit is not set. */
static const char *read_limit(int dir, const struct limit *limit, char buffer[static VALUE_SIZE])
{
	const char *value = file_read(dir, limit->file, buffer, VALUE_SIZE) > 0 ? string_trim(buffer) : "";

	return value[0] && !skip_prefix(value, "max") ? value : NULL;
}

bool limits_are_copied(int original, int copy)
{
	char buffers[2][VALUE_SIZE];

	for (const struct limit *limit = limits; limit < limits + ARRAY_SIZE(limits); limit++) {
		const char *value = read_limit(original, limit, buffers[0]);

		if (value && !streq(value, read_limit(copy, limit, buffers[1]) ?: ""))
			return false;
	}
	return true;
}

static bool has_limits(int dir)
{
	return !limits_are_copied(dir, -1);
}

int limit_levels_open(struct limit_levels *levels, const char *path, size_t base_length, struct error *error)
{
	char prefix[CGROUP_PATH_SIZE];
	bool any = false;
	uint64_t inode;

	levels->count = 0;
	for (const char *end = path + base_length; end[0] && end[1];) {
		cleanup_close int dir = -1;
		struct limit_level *level;
		bool limited;

		end = strchrnul(end + 1, '/');
		FORMAT(prefix, "%.*s", (int)(end - path), path);
		dir = cgroup_path_open("", prefix, &inode);
		if (dir < 0)
			return fail_because(error, dir, "cannot read the limits of the cgroup %s", prefix);
		limited = has_limits(dir);
		any |= limited;
		/* The outermost always has a copy. A user can name those below it, and so their copies. */
		if (!limited && levels->count > 0)
			continue;
		if (levels->count == LIMIT_LEVELS_MAX)
			return fail(error, -ELOOP, "the cgroup %s is below too many others with limits",
			            path);
		level = &levels->list[levels->count++];
		level->dir = take_fd(&dir);
		FORMAT(level->copy_name, CGROUP_COPY_PREFIX "%016" PRIx64, string_hash(HASH_SEED, prefix));
	}
	if (!any)
		limit_levels_close(levels);
	return 0;
}

void limit_levels_close(struct limit_levels *levels)
{
	while (levels->count > 0)
		close_fd(&levels->list[--levels->count].dir);
}

int limits_copy(int original, int copy)
{
	char buffer[VALUE_SIZE], line[VALUE_SIZE];
	int r = 0;

	for (const struct limit *limit = limits; limit < limits + ARRAY_SIZE(limits); limit++) {
		const char *value = read_limit(original, limit, buffer) ?: "";

		while (r == 0 && next_word(&value, "\n", line, sizeof(line)))
			r = file_write(copy, limit->file, line);
	}
	return r;
}

/* "8:0 rbps=1048576 wbps=max riops=max wiops=100", for each device. */
static void add_io_properties(struct text *text, const char *value)
{
	static const char properties[][2][24] = {
		{ "rbps=", "IOReadBandwidthMax" },
		{ "wbps=", "IOWriteBandwidthMax" },
		{ "riops=", "IOReadIOPSMax" },
		{ "wiops=", "IOWriteIOPSMax" },
	};
	char word[32], device[32] = "";

	while (next_word(&value, " \n", word, sizeof(word))) {
		if (!strchr(word, '='))
			COPY(device, word);
		for (size_t i = 0; i < ARRAY_SIZE(properties); i++) {
			const char *most = skip_prefix(word, properties[i][0]);

			if (most && !streq(most, "max"))
				text_addf(text, "%s=/dev/block/%s %s\n", properties[i][1], device, most);
		}
	}
}

/* Of "QUOTA PERIOD". */
static uint64_t cpu_percentage(const char *value)
{
	uint64_t quota = next_number(&value, 10), period = next_number(&value, 10);

	return MAX(quota * 100 / MAX(period, 1), 1);
}

void limits_add_properties(struct text *text, int original)
{
	char buffer[VALUE_SIZE];

	for (const struct limit *limit = limits; limit < limits + ARRAY_SIZE(limits); limit++) {
		const char *value = read_limit(original, limit, buffer);

		if (!value)
			continue;
		if (streq(limit->file, "io.max"))
			add_io_properties(text, value);
		else if (streq(limit->file, "cpu.max"))
			text_addf(text, "%s=%" PRIu64 "%%\n", limit->property, cpu_percentage(value));
		else
			text_addf(text, "%s=%s\n", limit->property, value);
	}
}
