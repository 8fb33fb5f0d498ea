/* SPDX-License-Identifier: Apache-2.0 */
#include "commands/commands.h"
#include "runtime/options.h"
#include "runtime/runtime.h"
#include "shim.h"

int command_info(struct error *error)
{
	cleanup_scratch struct scratch scratch = SCRATCH_INIT;
	ProtobufCBinaryData input = read_standard_input(&scratch.arena);
	Api__RuntimeInfo info = API__RUNTIME_INFO__INIT;
	Api__OneString version = API__ONE_STRING__INIT;
	Api__Any features = API__ANY__INIT;
	struct runtime runtime = { 0 };
	struct options options;
	const char *text;
	int r;

	info.options = input.len ? message_unpack(&scratch, &api__any__descriptor, input) : NULL;
	r = options_decode(&scratch, info.options, &options, error);
	if (r < 0)
		return r;
	host_open(&shim.host);
	r = runtime_resolve(&shim.host, options.runc.binary_name, runtime.path, error);
	if (r < 0)
		return r;
	features.type_url = "types.containerd.io/opencontainers/runtime-spec/1/features/Features";
	text = json_print(runtime_features(&scratch.arena, &runtime), NULL) ?: "";
	features.value = (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
	version.value = PACKAGE_VERSION;
	info.name = "io.containerd.quietus.v2";
	info.version = &version;
	info.features = features.value.len ? &features : NULL;
	r = message_write(STDOUT_FILENO, &info);
	return r < 0 ? fail_because(error, r, "cannot write the response") : 0;
}
