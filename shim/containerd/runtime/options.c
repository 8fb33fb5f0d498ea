/* SPDX-License-Identifier: Apache-2.0 */
#include "runtime/options.h"

#include "format/toml.h"
#include "sys/file.h"

#define CONFIG_MAX MIB

/* The names that containerd's config.toml has for the stock shim's options. */
static const struct {
	char key[16], field[16];
} table_keys[] = {
	{ "NoPivotRoot", "no_pivot_root" },
	{ "NoNewKeyring", "no_new_keyring" },
	{ "ShimCgroup", "shim_cgroup" },
	{ "IoUid", "io_uid" },
	{ "IoGid", "io_gid" },
	{ "BinaryName", "binary_name" },
	{ "Root", "root" },
	{ "SystemdCgroup", "systemd_cgroup" },
	{ "CriuWorkPath", "criu_work_path" },
};

static bool set_field(Api__RuncOptions *options, const char *name, const struct json *value)
{
	const ProtobufCFieldDescriptor *field;
	void *place = message_field(options, name, &field);
	int64_t number;

	if (field->type == PROTOBUF_C_TYPE_STRING && value->type == JSON_STRING)
		*(const char **)place = value->text;
	else if (field->type == PROTOBUF_C_TYPE_BOOL && value->type == JSON_BOOL)
		*(protobuf_c_boolean *)place = json_is_true(value);
	else if (field->type == PROTOBUF_C_TYPE_UINT32 && json_integer(value, &number) == 0 && number >= 0 &&
	         number <= UINT32_MAX)
		*(uint32_t *)place = (uint32_t)number;
	else
		return false;
	return true;
}

/* A TOML table, as CRI writes one. Other keys are not the shim's. */
static int parse_table(struct arena *arena, const char *table, struct options *options, struct error *error)
{
	struct toml toml = {};
	int r = toml_parse(arena, table ?: "", "the runtime options", &toml, error);

	json_foreach(value, toml.root)
		for (size_t i = 0; i < ARRAY_SIZE(table_keys); i++) {
			if (strcasecmp(value->key, table_keys[i].key) != 0)
				continue;
			if (!set_field(&options->runc, table_keys[i].field, value))
				return fail(error, -EBADMSG, "the runtime option %s has a bad value: %s",
				            value->key, value->text);
			options->decides_cgroup_driver |= streq(table_keys[i].key, "SystemdCgroup");
		}
	return r;
}

static int from_generic(struct arena *arena, const Api__GenericOptions *generic, struct options *ret,
                        struct error *error)
{
	char *table = NULL;

	if (generic->config_path[0]) {
		int r = file_load_at(arena, AT_FDCWD, generic->config_path, CONFIG_MAX, &table, NULL);

		if (r < 0)
			return fail_because(error, r, "cannot read the runtime options in %s",
			                    generic->config_path);
	} else if (generic->config_body.len > 0) {
		table = arena_copy(arena, (const char *)generic->config_body.data, generic->config_body.len);
		if (!table)
			return fail_because(error, -ENOMEM, "cannot read the runtime options");
	}
	return parse_table(arena, table, ret, error);
}

static void from_legacy(const Api__LegacyOptions *legacy, Api__RuncOptions *ret)
{
	ret->no_pivot_root = legacy->no_pivot_root;
	ret->no_new_keyring = legacy->no_new_keyring;
	ret->shim_cgroup = legacy->shim_cgroup;
	ret->io_uid = legacy->io_uid;
	ret->io_gid = legacy->io_gid;
	ret->criu_work_path = legacy->criu_work_path;
}

int options_decode(struct scratch *scratch, const Api__Any *any, struct options *ret, struct error *error)
{
	const void *message;

	*ret = (struct options){ .runc = API__RUNC_OPTIONS__INIT };
	if (any_is(any, "containerd.runc.v1.Options")) {
		if ((message = message_unpack(scratch, &api__runc_options__descriptor, any->value)))
			*ret = (struct options){ *(const Api__RuncOptions *)message, true };
	} else if (any_is(any, "containerd.linux.runc.CreateOptions")) {
		if ((message = message_unpack(scratch, &api__legacy_options__descriptor, any->value)))
			from_legacy(message, &ret->runc);
	} else if (any_is(any, "runtimeoptions.v1.Options") || any_is(any, "cri.runtimeoptions.v1.Options")) {
		if ((message = message_unpack(scratch, &api__generic_options__descriptor, any->value)))
			return from_generic(&scratch->arena, message, ret, error);
	} else {
		return 0;
	}
	return message ? 0 : fail(error, -EBADMSG, "the options of type %s are malformed", any->type_url);
}
