/* SPDX-License-Identifier: Apache-2.0 */
/* What root reads from a member: a command, or a job down to its settings and the GPUs that it names. */
#include "access/protocol.h"
#include "config/config_file.h"
#include "config/container_settings.h"
#include "fuzz.h"
#include "gpu/registry/queue.h"
#include "sys/log.h"

static void check_warning(const char *message)
{
	require(is_printable(message));
}

static void check_variables(struct arena *arena, const struct job_request *job)
{
	static struct settings settings;
	static struct container_settings given;
	static bool loaded;
	struct json *spec = json_new(arena, JSON_OBJECT);
	struct json *list = json_add(json_add(spec, "process", JSON_OBJECT), "env", JSON_ARRAY);
	struct error error;

	if (!loaded)
		settings_parse(&settings, (char[]){ "" }, 0, "quietus.conf");
	loaded = true;
	log_divert_warnings(check_warning);
	require(job->variable_count <= JOB_VARIABLES_MAX);
	for (unsigned i = 0; i < job->variable_count; i++)
		json_add_string(list, NULL, job->variables[i].text);
	if (settings_for_container(&settings, spec, &given, &error) < 0)
		require(is_printable(error.text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct inventory inventory;
	static struct gpu_request gpus;
	static struct access_request request, again;
	static char buffer[ACCESS_PACKET_SIZE];
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	const struct job_request *job = &request.job;
	struct text text = TEXT(buffer);
	struct gpu_set candidates;
	struct error error;
	struct gpu *gpu;

	memset(&request, 0, sizeof(request));
	if (access_request_parse(terminated(&arena, data, size), &request, &error) < 0)
		return 0;
	memset(&again, 0, sizeof(again));
	require(access_request_print(&request, &text) == 0 &&
	        access_request_parse(buffer, &again, &error) == 0);
	require(streq(again.job.name, job->name) && streq(again.job.gpus, job->gpus) &&
	        again.job.wait_ms == job->wait_ms && again.word_count == request.word_count);
	if (request.kind == ACCESS_COMMAND) {
		require(request.word_count > 0 && request.word_count <= ACCESS_WORDS_MAX);
		for (unsigned i = 0; i < request.word_count; i++)
			require(is_terminated(request.words[i].text));
		require(access_right_for(&request) != MEMBER_MAY_READ ||
		        has_word("ps why events metrics gpu", " ", request.words[0].text));
		require(access_right_for(&request) != MEMBER_MAY_CANCEL ||
		        streq(request.words[0].text, "kill"));
		return 0;
	}
	require(is_terminated(job->name) && is_terminated(job->command) && is_terminated(job->gpus) &&
	        job->time_ms <= TIME_LIMIT_MAX_MS);
	check_variables(&arena, job);

	if (inventory.count == 0 && (gpu = inventory_add(&inventory, "0000:0f:00.0"))) {
		gpu->vendor = GPU_VENDOR_NVIDIA;
		COPY(gpu->address, gpu->id);
		COPY(gpu->uuid, "GPU-aaaaaaaa-0000-4000-8000-00000000000a");
		COPY(gpu->index, "0");
	}
	gpus = (struct gpu_request){};
	if (gpu_request_parse(&gpus, job->gpus, &inventory, &error) < 0)
		require(is_printable(error.text));
	else
		require(gpus.count > 1 ||
		        (gpus.count >= 0 && gpu_candidates(&gpus, &inventory, &candidates)));
	return 0;
}
