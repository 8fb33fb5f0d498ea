/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/describe.h"

#include "engine/docker.h"
#include "engine/podman.h"
#include "format/oci.h"

#define ENGINE_ID_LENGTH 64

static void describe_docker(const struct json *spec, struct record *record)
{
	const char *directory = docker_directory(spec, record->run.id);
	const struct json *container = docker_load_config(spec->arena, directory);
	const struct json *config = json_get(container, "Config"), *labels = json_get(config, "Labels");
	const char *name = json_get_string(container, "Name");
	const char *project = json_string(json_get(labels, "com.docker.compose.project"));
	const char *service = json_string(json_get(labels, "com.docker.compose.service"));
	int stop_signal = parse_signal(json_get_string(config, "StopSignal"));

	if (!container)
		return;
	ABBREVIATE(record->name, "%s", skip_prefix(name, "/") ?: name);
	ABBREVIATE(record->engine.image, "%s", json_get_string(config, "Image"));
	if (project && service)
		ABBREVIATE(record->engine.service, "%s/%s", project, service);
	if (!COPY(record->engine.directory, directory))
		record->engine.directory[0] = '\0';
	if (stop_signal > 0)
		record->stop_signal = stop_signal;
}

static bool describe_podman(const struct json *spec, struct record *record)
{
	const struct json *container = podman_load_container(spec, record->run.id, record->bundle);

	if (!container)
		return false;
	ABBREVIATE(record->name, "%s", podman_name(container));
	ABBREVIATE(record->engine.image, "%s", podman_image(container));
	return true;
}

/* containerd's annotation, else CRI-O's. */
static const char *cri_image(const struct json *spec)
{
	return oci_annotation(spec, "io.kubernetes.cri.image-name")
	               ?: oci_annotation(spec, "io.kubernetes.cri-o.ImageName") ?: "";
}

void engine_describe(const struct json *spec, struct record *record)
{
	oci_names(spec, record->name, sizeof(record->name), record->pod, sizeof(record->pod));
	record->stop_signal = oci_stop_signal(spec);
	if (oci_under_cri(spec))
		ABBREVIATE(record->engine.image, "%s", cri_image(spec));
	else if (spec && strlen(record->run.id) == ENGINE_ID_LENGTH && !describe_podman(spec, record))
		describe_docker(spec, record);
}
