/* SPDX-License-Identifier: Apache-2.0 */
#include "config/container_settings.h"

#include "format/oci.h"
#include "sys/log.h"

#define VARIABLE_PREFIX "QUIETUS_"
#define WARNINGS_MAX 8

/* The value that counts for each key, and where it came from. */
struct requested_settings {
	struct requested_value {
		const char *prefix, *key, *value;
		int key_length;
	} list[SETTINGS_MAX];
	unsigned warnings;
};

static void *container_place_of(struct container_settings *container, const struct setting *setting)
{
	return (char *)container + (setting->offset - offsetof(struct settings, container));
}

static void collect(struct requested_settings *requested, struct requested_value given)
{
	const struct setting *setting;
	char key[64];

	FORMAT(key, "%.*s", given.key_length, given.key);
	setting = setting_find(key);
	/* quietus sets these itself. */
	if (streq(key, "TICKET") || streq(key, "ASSIGNED_GPUS") || streq(key, "assigned-gpus"))
		return;
	if (setting)
		requested->list[setting - setting_table] = given;
	else if (requested->warnings++ < WARNINGS_MAX)
		log_warning("ignoring %s%s, which is not a setting", given.prefix, key);
}

static void collect_all(struct requested_settings *requested, const struct json *spec)
{
	json_foreach(variable, json_path(spec, "process.env")) {
		const char *key = skip_prefix(json_string_or(variable, ""), VARIABLE_PREFIX);
		const char *equals = key ? strchr(key, '=') : NULL;

		if (equals)
			collect(requested, (struct requested_value){ VARIABLE_PREFIX, key, equals + 1,
			                                             (int)(equals - key) });
	}
	json_foreach(annotation, json_get(spec, "annotations")) {
		const char *key = skip_prefix(annotation->key, ANNOTATION_PREFIX);

		if (key)
			collect(requested, (struct requested_value){ ANNOTATION_PREFIX, key, annotation->text,
			                                             (int)strlen(key) });
	}
}

/* The longest duration that a container gets, or 0 for no cap. A default value is not a cap. */
static uint64_t cap_of(const struct settings *settings, const struct setting *setting)
{
	const uint64_t *hosts_ms = (const void *)((const char *)settings + setting->offset);

	return MAX(settings->set & setting_bit(setting) ? *hosts_ms : 0, setting->least_cap);
}

/* Not refused, since the value may come from the image and be valid on other hosts. */
static void cut_to_cap(const struct settings *settings, const struct setting *setting,
                       const struct requested_value *given, uint64_t *ms)
{
	uint64_t cap_ms = cap_of(settings, setting);
	bool is_off = setting->type == SETTING_DURATION_OR_OFF && *ms == 0;

	if (cap_ms == 0 || (*ms <= cap_ms && !is_off))
		return;
	*ms = cap_ms;
	log_warning("%s%.*s is '%.200s', but this host allows at most %s, so that applies", given->prefix,
	            given->key_length, given->key, given->value, FORMAT_DURATION(cap_ms));
}

static int apply_requested(const struct settings *settings, const struct setting *setting,
                           const struct requested_value *given, struct container_settings *container,
                           struct error *error)
{
	char buffer[512];
	struct text valid = TEXT(buffer);

	if (!(settings->allowed_keys & setting_bit(setting))) {
		setting_list(&valid, settings->allowed_keys);
		return fail(error, -EPERM,
		            "%s%.*s: containers may not set %s here; container_settings in %s allows %s",
		            given->prefix, given->key_length, given->key, setting->name,
		            INSTALLED(CONFIG_PATH), buffer);
	}
	if (!setting_parse(setting, given->value, FROM_CONTAINER, container_place_of(container, setting),
	                   &valid))
		return fail(error, -EINVAL, "%s%.*s cannot be '%.200s': expected %s", given->prefix,
		            given->key_length, given->key, given->value, buffer);
	if (setting->capped)
		cut_to_cap(settings, setting, given, container_place_of(container, setting));
	return 0;
}

int settings_for_container(const struct settings *settings, const struct json *spec,
                           struct container_settings *ret, struct error *error)
{
	const struct run_settings *hosts = &settings->container.run;
	bool under_cri = oci_under_cri(spec);
	struct requested_settings requested = {};
	char unused[1];
	struct text expected = TEXT(unused);
	int r = 0;

	*ret = settings->container;
	collect_all(&requested, spec);
	for (size_t i = 0; i < setting_count; i++) {
		const struct setting *setting = &setting_table[i];
		const struct requested_value *given = &requested.list[i];

		if (under_cri && setting->under_cri[0] && !(settings->set & setting_bit(setting)))
			setting_parse(setting, setting->under_cri, FROM_HOST,
			              container_place_of(ret, setting), &expected);
		/* An empty value is how a user cancels a variable that the image sets. */
		if (given->value && given->value[0]) {
			int result = apply_requested(settings, setting, given, ret, r < 0 ? NULL : error);

			r = r ?: result;
		}
	}
	ret->run.extra_grace_ms = ret->run.stop_grace_ms - MIN(ret->run.stop_grace_ms, hosts->stop_grace_ms);
	ret->run.host_thrash_timeout_ms = hosts->thrash_timeout_ms;
	return r;
}

bool settings_ask_for_gpus(const struct json *spec)
{
	struct requested_settings requested = { .warnings = WARNINGS_MAX };
	const char *value;

	collect_all(&requested, spec);
	value = requested.list[setting_find("gpus") - setting_table].value;
	return value && value[0];
}
