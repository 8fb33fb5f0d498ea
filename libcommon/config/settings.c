/* SPDX-License-Identifier: Apache-2.0 */
#include "config/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <strings.h>

#include "gpu/registry/queue.h"

#define AT(member) offsetof(struct settings, member), sizeof(((struct settings *)0)->member)
#define FROM_BOTH (FROM_HOST | FROM_CONTAINER)

const struct setting setting_table[] = {
	{ "oom_policy", SETTING_CHOICE, FROM_BOTH, AT(container.run.oom_policy), "report",
	  .choices = OOM_POLICY_NAMES },
	{ "stop_grace", SETTING_DURATION, FROM_BOTH, AT(container.run.stop_grace_ms), "10s", .most = DAY_MS,
	  .most_for_container = 10 * MINUTE_MS },
	{ "stuck_timeout", SETTING_DURATION, FROM_BOTH, AT(container.run.stuck_timeout_ms), "5s",
	  .least = SECOND_MS, .most = DAY_MS, .most_for_container = 5 * MINUTE_MS, .capped = true },
	{ "thrash_timeout", SETTING_DURATION_OR_OFF, FROM_BOTH, AT(container.run.thrash_timeout_ms), "off",
	  .least = SECOND_MS, .most = DAY_MS, .capped = true },
	{ "oom_signal", SETTING_SIGNAL_OR_OFF, FROM_BOTH, AT(container.run.warning.signal), "off" },
	{ "oom_reserve", SETTING_SIZE_OR_SHARE, FROM_BOTH, AT(container.run.warning.reserve), "10%",
	  .least = MIB },
	{ "oom_signal_to", SETTING_CHOICE, FROM_BOTH, AT(container.run.warning.target), "init",
	  .choices = WARNING_TARGET_NAMES },
	{ "announce", SETTING_BOOL, FROM_BOTH, AT(container.run.announce), "true" },
	{ "max_runtime", SETTING_DURATION_OR_OFF, FROM_BOTH, AT(container.max_runtime_ms), "off",
	  .least = SECOND_MS, .most = TIME_LIMIT_MAX_MS, .capped = true },
	{ "gpu_wait", SETTING_DURATION, FROM_BOTH, AT(container.gpu.wait_ms), "0s", .most = DAY_MS,
	  .capped = true, .least_cap = 30 * SECOND_MS },
	{ "gpu_mode", SETTING_CHOICE, FROM_BOTH, AT(container.gpu.mode), "exclusive",
	  .choices = GPU_MODE_NAMES },
	{ "gpus", SETTING_GPUS, FROM_CONTAINER, AT(container.gpu.gpus) },
	{ "gpu_exempt", SETTING_BOOL, FROM_CONTAINER, AT(container.gpu.exempt), "false" },
	{ "stuck_action", SETTING_CHOICE, FROM_BOTH, AT(container.run.stuck_action), "abandon", "wait",
	  STUCK_ACTION_NAMES },
	{ "container_settings", SETTING_KEYS, FROM_HOST, AT(allowed_keys),
	  "oom_policy stop_grace stuck_timeout thrash_timeout oom_signal oom_reserve oom_signal_to gpu_wait "
	  "gpu_mode announce max_runtime" },
	{ "mode", SETTING_CHOICE, FROM_HOST, AT(container.run.mode), "enforce",
	  .choices = "enforce|observe" },
	{ "on_error", SETTING_CHOICE, FROM_HOST, AT(on_error), "continue", .choices = ON_ERROR_NAMES },
	{ "check_interval", SETTING_DURATION, FROM_HOST, AT(container.run.check_interval_ms), "2s",
	  .least = 10, .most = HOUR_MS },
	{ "kill_method", SETTING_CHOICE, FROM_HOST, AT(container.run.kill_method), "auto",
	  .choices = KILL_METHOD_NAMES },
	{ "stuck_program", SETTING_PATH_OR_NONE, FROM_HOST, AT(watcher.stuck_program), "none" },
	{ "stuck_program_delay", SETTING_DURATION, FROM_HOST, AT(watcher.stuck_program_delay_ms), "60s",
	  .most = DAY_MS },
	{ "unstick", SETTING_CHOICE, FROM_HOST, AT(watcher.unstick), "own", .choices = UNSTICK_NAMES },
	{ "history_limit", SETTING_COUNT, FROM_HOST, AT(watcher.history_limit), "1000", .most = 100000000 },
	{ "user_group", SETTING_GROUP_OR_NONE, FROM_HOST, AT(user_group), "docker" },
	{ "job_memory_per_gpu", SETTING_SIZE_OR_OFF, FROM_HOST, AT(job_memory_per_gpu), "off",
	  .least = 4 * MIB },
	{ "runtime", SETTING_PROGRAM, FROM_HOST, AT(runtime), "runc" },
	{ "gpu_runtime", SETTING_PROGRAM, FROM_HOST, AT(gpu.runtime), "auto" },
	{ "gpu_device", SETTING_DEVICE_LINES, FROM_HOST, AT(gpu.devices) },
	{ "gpu_conflict", SETTING_CHOICE, FROM_HOST, AT(container.gpu.conflict), "refuse", "report",
	  GPU_CONFLICT_NAMES },
	{ "gpu_docker_count", SETTING_CHOICE, FROM_HOST, AT(gpu.docker_count), "first",
	  .choices = GPU_COUNT_NAMES },
	{ "gpu_foreign_holders", SETTING_CHOICE, FROM_HOST, AT(gpu.foreign_holders), "avoid",
	  .choices = GPU_FOREIGN_NAMES },
	{ "gpu_ignore_holder", SETTING_PATH_LINES, FROM_HOST, AT(gpu.ignored_holders) },
	{ "gpu_leak_action", SETTING_CHOICE, FROM_HOST, AT(gpu.leak_action), "quarantine",
	  .choices = GPU_LEAK_ACTION_NAMES },
	{ "gpu_user_limit", SETTING_COUNT_OR_OFF, FROM_HOST, AT(gpu.user_limit), "off", .least = 1,
	  .most = GPUS_MAX },
	{ "gpu_time_limit", SETTING_DURATION_OR_OFF, FROM_HOST, AT(gpu.time_limit_ms), "off",
	  .least = SECOND_MS, .most = TIME_LIMIT_MAX_MS },
	{ "gpu_idle_limit", SETTING_DURATION_OR_OFF, FROM_HOST, AT(container.run.gpu_idle_limit_ms), "off",
	  .least = SECOND_MS, .most = TIME_LIMIT_MAX_MS },
};

const size_t setting_count = ARRAY_SIZE(setting_table);
_Static_assert(ARRAY_SIZE(setting_table) <= SETTINGS_MAX, "a key's bit must fit in uint64_t");

static const struct setting *nearest(const char *name, unsigned most_edits)
{
	const struct setting *best = NULL;
	char normal[64];

	COPY(normal, name);
	for (char *c = normal; *c; c++)
		*c = (char)(*c == '-' ? '_' : tolower((unsigned char)*c));
	for (size_t i = 0; i < setting_count; i++) {
		const char *candidate = setting_table[i].name;
		unsigned edits =
			most_edits == 0 ? !streq(normal, candidate) : edit_distance(normal, candidate);

		if (edits <= most_edits) {
			best = &setting_table[i];
			most_edits = edits;
		}
	}
	return best;
}

const struct setting *setting_find(const char *name)
{
	return nearest(name, 0);
}

const char *setting_suggest(const char *name)
{
	const struct setting *setting = nearest(name, 3);

	return setting ? setting->name : NULL;
}

void setting_list(struct text *text, uint64_t bits)
{
	const char *separator = "";

	for (size_t i = 0; i < setting_count; i++)
		if (bits & setting_bit(&setting_table[i])) {
			text_addf(text, "%s%s", separator, setting_table[i].name);
			separator = ", ";
		}
	if (bits == 0)
		text_add(text, "none");
}

static bool expect(struct text *expected, const char *what)
{
	text_add(expected, what);
	return false;
}

static bool parse_one_of(const struct setting *setting, const char *value, unsigned *place,
                         struct text *expected)
{
	const char *cursor = setting->choices;
	int index;
	char word[32];

	COPY(word, value);
	for (char *underscore = word; (underscore = strchr(underscore, '_'));)
		*underscore = '-';
	index = parse_choice(setting->choices, word);
	if (index >= 0) {
		*place = (unsigned)index;
		return true;
	}
	for (bool first = true; next_word(&cursor, "|", word, sizeof(word)); first = false)
		text_addf(expected, "%s%s", first ? "" : *cursor ? ", " : " or ", word);
	return false;
}

static bool parse_span(const struct setting *setting, const char *value, enum setting_sources source,
                       uint64_t *place, struct text *expected)
{
	/* `place` holds the host's value, and a container may always ask for less than that. */
	uint64_t most = source == FROM_CONTAINER && setting->most_for_container
	                        ? MAX(setting->most_for_container, *place)
	                        : setting->most;
	bool may_be_off = setting->type == SETTING_DURATION_OR_OFF;
	uint64_t ms = 0;

	if ((may_be_off && strcasecmp(value, "off") == 0) ||
	    (parse_duration(value, &ms) == 0 && ms <= most &&
	     (ms >= setting->least || (may_be_off && ms == 0)))) {
		*place = ms;
		return true;
	}
	text_addf(expected, "%sa duration from %s to %s", may_be_off ? "off, or " : "",
	          FORMAT_DURATION(setting->least), FORMAT_DURATION(most));
	return false;
}

static bool parse_count(const struct setting *setting, const char *value, uint64_t *place,
                        struct text *expected)
{
	uint64_t count;

	if (parse_u64(value, &count) < 0 || count > setting->most) {
		text_addf(expected, "a whole number up to %" PRIu64 ", in digits alone", setting->most);
		return false;
	}
	*place = count;
	return true;
}

static bool parse_count_or_off(const struct setting *setting, const char *value, uint64_t *place,
                               struct text *expected)
{
	uint64_t count = 0;

	if (strcasecmp(value, "off") != 0 &&
	    (parse_u64(value, &count) < 0 || count < setting->least || count > setting->most)) {
		text_addf(expected, "off, or a whole number from %" PRIu64 " to %" PRIu64, setting->least,
		          setting->most);
		return false;
	}
	*place = count;
	return true;
}

static bool parse_signal_or_off(const char *value, int32_t *place, struct text *expected)
{
	int signal = strcasecmp(value, "off") == 0 ? 0 : parse_signal(value);

	if (signal < 0 || signal == SIGKILL || signal == SIGSTOP)
		return expect(expected,
		              "off, or a signal that a process can handle, such as SIGUSR1 or SIGTERM");
	*place = signal;
	return true;
}

static bool parse_size_or_off(const struct setting *setting, const char *value, uint64_t *place,
                              struct text *expected)
{
	uint64_t bytes = 0;

	if (strcasecmp(value, "off") != 0 && (parse_size(value, &bytes) < 0 || bytes < setting->least)) {
		text_addf(expected, "off, or a size of at least %s, such as 64G",
		          FORMAT_SIZE(setting->least));
		return false;
	}
	*place = bytes;
	return true;
}

static bool parse_size_or_share(const struct setting *setting, const char *value, struct size_or_share *place,
                                struct text *expected)
{
	struct size_or_share amount = {};

	if ((parse_size(value, &amount.bytes) == 0 && amount.bytes >= setting->least) ||
	    (parse_percentage(value, &amount.per_million) == 0 && amount.per_million > 0 &&
	     amount.per_million < MILLION)) {
		*place = amount;
		return true;
	}
	text_addf(expected, "a size of at least %s", FORMAT_SIZE(setting->least));
	return expect(expected, ", such as 64M, or a share between 0% and 100%, such as 10%");
}

static bool parse_keys(const char *value, uint64_t *place, struct text *expected)
{
	uint64_t possible = 0, bits = 0;
	char word[64];

	for (size_t i = 0; i < setting_count; i++)
		if (setting_table[i].sources & FROM_CONTAINER)
			possible |= setting_bit(&setting_table[i]);
	while (next_word(&value, " \t,\"'", word, sizeof(word))) {
		const struct setting *key = setting_find(word);

		if (key && (setting_bit(key) & possible)) {
			bits |= setting_bit(key);
		} else if (strcasecmp(word, "none") != 0) {
			text_add(expected, "none, or any of ");
			setting_list(expected, possible);
			return false;
		}
	}
	*place = bits;
	return true;
}

static bool store_string(const struct setting *setting, const char *value, char *place, struct text *expected)
{
	size_t used = setting_repeats(setting) ? strlen(place) : 0;

	if (used + strlen(value) + 2 > setting->size) {
		text_addf(expected, "at most %" PRIu32 " characters in all", setting->size - 2);
		return false;
	}
	string_format(place + used, setting->size - used, "%s%s", value,
	              setting_repeats(setting) ? "\n" : "");
	return true;
}

static bool parse_string(const struct setting *setting, const char *value, char *place, struct text *expected)
{
	const char *complaint = NULL;

	if ((setting->type == SETTING_PATH_OR_NONE || setting->type == SETTING_GROUP_OR_NONE) &&
	    (!value[0] || strcasecmp(value, "none") == 0))
		value = "";
	else if (setting->type == SETTING_PROGRAM && strcasecmp(value, "auto") == 0)
		value = "auto";
	else if (setting->type == SETTING_PROGRAM && value[0] != '/' && (!value[0] || strpbrk(value, "/ \t")))
		complaint = "a program's name or its absolute path";
	else if ((setting->type == SETTING_PATH_OR_NONE || setting->type == SETTING_PATH_LINES) &&
	         value[0] != '/')
		complaint = "an absolute path";
	else if (setting->type == SETTING_GROUP_OR_NONE && strpbrk(value, ",:"))
		complaint = "none, or the name or number of one group";
	else if (setting->type == SETTING_GPUS)
		complaint = gpu_request_check(value);
	else if (setting->type == SETTING_DEVICE_LINES)
		complaint = gpu_device_line_check(value, place);
	return complaint ? expect(expected, complaint) : store_string(setting, value, place, expected);
}

bool setting_parse(const struct setting *setting, const char *value, enum setting_sources source, void *place,
                   struct text *expected)
{
	switch ((enum setting_type)setting->type) {
	case SETTING_CHOICE:
		return parse_one_of(setting, value, place, expected);
	case SETTING_BOOL:
		return parse_bool(value, place) == 0 || expect(expected, "true or false");
	case SETTING_COUNT:
		return parse_count(setting, value, place, expected);
	case SETTING_COUNT_OR_OFF:
		return parse_count_or_off(setting, value, place, expected);
	case SETTING_DURATION:
	case SETTING_DURATION_OR_OFF:
		return parse_span(setting, value, source, place, expected);
	case SETTING_SIGNAL_OR_OFF:
		return parse_signal_or_off(value, place, expected);
	case SETTING_SIZE_OR_OFF:
		return parse_size_or_off(setting, value, place, expected);
	case SETTING_SIZE_OR_SHARE:
		return parse_size_or_share(setting, value, place, expected);
	case SETTING_KEYS:
		return parse_keys(value, place, expected);
	case SETTING_PROGRAM:
	case SETTING_PATH_OR_NONE:
	case SETTING_GROUP_OR_NONE:
	case SETTING_GPUS:
	case SETTING_PATH_LINES:
	case SETTING_DEVICE_LINES:
		break;
	}
	return parse_string(setting, value, place, expected);
}
