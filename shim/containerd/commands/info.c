/* SPDX-License-Identifier: Apache-2.0 */
#include "commands/commands.h"
#include "runtime/options.h"
#include "runtime/runtime.h"
#include "shim.h"

/* Empty if the runtime is too old to have the command. */
static ProtobufCBinaryData ask_features(struct arena *arena, const struct runtime *runtime)
{
	cleanup_close int output = memory_file("", 0);
	struct command command = { .stdio = (int[]){ -1, output, -1 } };
	struct json *parsed;
	size_t length;
	char *text;

	command_add(&command, "features");
	if (output < 0 || runtime_run(runtime, &command, NULL) < 0 || lseek(output, 0, SEEK_SET) < 0 ||
	    file_load(arena, output, JSON_SIZE_MAX, &text, &length) < 0 ||
	    json_parse(arena, text, length, "features", &parsed, NULL) < 0)
		return (ProtobufCBinaryData){ 0 };
	return (ProtobufCBinaryData){ length, (uint8_t *)text };
}

int command_info(struct error *error)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	ProtobufCBinaryData input = read_standard_input(&scratch.arena);
	Api__RuntimeInfo info = API__RUNTIME_INFO__INIT;
	Api__OneString version = API__ONE_STRING__INIT;
	Api__Any features = API__ANY__INIT;
	struct runtime runtime = { 0 };
	struct options options;
	int r;

	info.options = input.len ? message_unpack(&scratch, &api__any__descriptor, input) : NULL;
	r = options_decode(&scratch, info.options, &options, error);
	if (r < 0)
		return r;
	host_open(&shim.host);
	r = runtime_resolve(&shim.host, options.runc.binary_name[0] ? options.runc.binary_name : NULL,
	                    runtime.path, error);
	if (r < 0)
		return r;
	features.type_url = "types.containerd.io/opencontainers/runtime-spec/1/features/Features";
	features.value = ask_features(&scratch.arena, &runtime);
	version.value = PACKAGE_VERSION;
	info.name = "io.containerd.quietus.v2";
	info.version = &version;
	info.features = features.value.len ? &features : NULL;
	r = message_write(STDOUT_FILENO, &info);
	return r < 0 ? fail_because(error, r, "cannot write the response") : 0;
}
