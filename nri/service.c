/* SPDX-License-Identifier: Apache-2.0 */
#include "service.h"

#include "config/settings.h"
#include "engine/cri.h"
#include "format/oci.h"
#include "libcommon/ttrpc/ttrpc.pb-c.h"
#include "mux.h"
#include "sys/log.h"
#include "ttrpc/message.h"

#define API "nri.pkg.api.v1alpha1."
/* Plugins are called in this order. Hooks run in it, and ours should see the devices that others add. */
#define PLUGIN_INDEX "90"
#define EVENT_CREATE_CONTAINER 4
#define EVENT_POST_START_CONTAINER 7
#define EVENT_BIT(event) (1 << ((event)-1))
/* Kubernetes allows a pod no more bytes of annotations, and the engine can queue a reply of that size. */
#define ANNOTATION_BYTES_MAX (256 * KIB)
#define ANNOTATIONS_MAX 256

enum method {
	METHOD_CONFIGURE,
	METHOD_SYNCHRONIZE,
	METHOD_CREATE,
	METHOD_POST_START,
	METHOD_STATE_CHANGE,
};

static const struct rpc_method methods[] = {
	[METHOD_CONFIGURE] = { "Configure", &nri__empty__descriptor },
	[METHOD_SYNCHRONIZE] = { "Synchronize", &nri__synchronize_request__descriptor },
	[METHOD_CREATE] = { "CreateContainer", &nri__container_request__descriptor },
	[METHOD_POST_START] = { "PostStartContainer", &nri__container_request__descriptor },
	[METHOD_STATE_CHANGE] = { "StateChange", &nri__state_change__descriptor },
};
static const struct rpc_service plugin_service = { API "Plugin", methods, ARRAY_SIZE(methods) };

int service_register(struct scratch *scratch, ProtobufCBinaryData *ret_packets)
{
	Nri__RegisterRequest request = NRI__REGISTER_REQUEST__INIT;
	Ttrpc__Request outer = TTRPC__REQUEST__INIT;

	request.name = message_string(PACKAGE);
	request.index = message_string(PLUGIN_INDEX);
	outer.service = message_string(API "Runtime");
	outer.method = message_string("RegisterPlugin");
	if (message_pack(scratch, &request, &outer.payload) < 0)
		return -ENOMEM;
	return mux_pack(scratch, MUX_RUNTIME, 1, &outer, ret_packets);
}

static bool is_setting(const Nri__Annotation *annotation)
{
	return skip_prefix(annotation->key, ANNOTATION_PREFIX);
}

static bool is_supported(const struct service *service, const Nri__Pod *pod)
{
	size_t count = 0, bytes = 0;

	if (!pod || cri_handler_is_sandboxed(pod->runtime_handler, service->sandboxed))
		return false;
	for (size_t i = 0; i < pod->n_annotations; i++)
		if (is_setting(pod->annotations[i])) {
			count++;
			bytes += strlen(pod->annotations[i]->key) + pod->annotations[i]->value.len;
		}
	if (count <= ANNOTATIONS_MAX && bytes <= ANNOTATION_BYTES_MAX)
		return true;
	log_line("skipping pod %.64s: its " ANNOTATION_PREFIX
	         "* annotations exceed the limit of %d, or of %zu KiB",
	         pod->id, ANNOTATIONS_MAX, ANNOTATION_BYTES_MAX / KIB);
	return false;
}

/* The engine fails a container if two plugins set the same annotation. */
static bool is_missing_setting(const Nri__Annotation *annotation, const Nri__Container *container)
{
	if (!is_setting(annotation))
		return false;
	for (size_t i = 0; i < container->n_annotations; i++)
		if (streq(container->annotations[i]->key, annotation->key))
			return false;
	return true;
}

static bool has_own_hook(const Nri__Container *container)
{
	for (size_t i = 0; container->hooks && i < container->hooks->n_create_runtime; i++)
		if (oci_is_own_hook(container->hooks->create_runtime[i]->path))
			return true;
	return false;
}

static Nri__Hook hook_with(const struct service *service, const char *arguments[static 3])
{
	Nri__Hook hook = NRI__HOOK__INIT;

	hook.path = message_string(service->hook);
	hook.args = (char **)arguments;
	hook.n_args = 3;
	return hook;
}

static int adjust(const struct service *service, struct scratch *scratch,
                  const Nri__ContainerRequest *request, ProtobufCBinaryData *ret)
{
	const char *name = base_name(HOOK_PATH);
	const char *start_arguments[] = { name, "createRuntime", HOOK_POD_OPTION };
	const char *stop_arguments[] = { name, "poststop", HOOK_POD_OPTION };
	Nri__Hook start = hook_with(service, start_arguments), stop = hook_with(service, stop_arguments);
	Nri__CreateResponse response = NRI__CREATE_RESPONSE__INIT;
	Nri__Adjustment adjustment = NRI__ADJUSTMENT__INIT;
	Nri__Annotation *settings[ANNOTATIONS_MAX];
	Nri__Hooks hooks = NRI__HOOKS__INIT;

	if (!request->container || !is_supported(service, request->pod))
		return 0;
	if (access(service->hook, X_OK) < 0) {
		log_line("container %.64s starts without quietus: cannot run %s: %s", request->container->id,
		         service->hook, strerror(errno));
		return 0;
	}
	for (size_t i = 0; i < request->pod->n_annotations; i++)
		if (is_missing_setting(request->pod->annotations[i], request->container))
			settings[adjustment.n_annotations++] = request->pod->annotations[i];
	hooks.create_runtime = (Nri__Hook *[]){ &start };
	hooks.poststop = (Nri__Hook *[]){ &stop };
	hooks.n_create_runtime = hooks.n_poststop = 1;
	adjustment.annotations = settings;
	adjustment.hooks = &hooks;
	response.adjustment = &adjustment;
	return message_pack(scratch, &response, ret);
}

/* A container that was created before the plugin connected, and started since. */
static const Nri__SynchronizeRequest *started_without_hook(struct scratch *scratch, Nri__Pod *pod,
                                                           Nri__Container *container)
{
	Nri__SynchronizeRequest list = NRI__SYNCHRONIZE_REQUEST__INIT;

	if (!pod || !container || has_own_hook(container))
		return NULL;
	container->state = NRI__CONTAINER__STATE__RUNNING;
	list.pods = &pod;
	list.containers = &container;
	list.n_pods = list.n_containers = 1;
	return message_clone(scratch, &list);
}

static int handle(const struct service *service, struct scratch *scratch, const struct rpc *rpc,
                  struct answer *answer, ProtobufCBinaryData *ret)
{
	Nri__SynchronizeResponse synchronized = NRI__SYNCHRONIZE_RESPONSE__INIT;
	Nri__ConfigureResponse configured = NRI__CONFIGURE_RESPONSE__INIT;
	const Nri__ContainerRequest *request = rpc->request;
	const Nri__StateChange *change = rpc->request;

	switch ((enum method)rpc->method) {
	case METHOD_CONFIGURE:
		configured.events = EVENT_BIT(EVENT_CREATE_CONTAINER) | EVENT_BIT(EVENT_POST_START_CONTAINER);
		return message_pack(scratch, &configured, ret);
	case METHOD_SYNCHRONIZE:
		answer->running = rpc->request;
		synchronized.more = answer->running->more;
		answer->synchronized = !synchronized.more;
		return message_pack(scratch, &synchronized, ret);
	case METHOD_CREATE:
		return adjust(service, scratch, request, ret);
	case METHOD_POST_START:
		answer->running = started_without_hook(scratch, request->pod, request->container);
		break;
	case METHOD_STATE_CHANGE:
		if (change->event == EVENT_POST_START_CONTAINER)
			answer->running = started_without_hook(scratch, change->pod, change->container);
		break;
	}
	return 0;
}

int service_answer(const struct service *service, struct scratch *scratch, const struct frame *request,
                   struct answer *ret)
{
	Ttrpc__Response response = TTRPC__RESPONSE__INIT;
	Ttrpc__Status success = TTRPC__STATUS__INIT;
	struct error error;
	struct rpc rpc;
	int r = 0;

	*ret = (struct answer){};
	response.status = &success;
	if (rpc_decode(scratch, &plugin_service, request, &rpc, &error) == STATUS_OK)
		r = handle(service, scratch, &rpc, ret, &response.payload);
	else
		log_line("ignoring a request from the engine: %s", error.text);
	return r ?: mux_pack(scratch, MUX_PLUGIN, request->stream, &response, &ret->packets);
}

/* As the JSON parser would read it from a spec, so that a NUL makes the value invalid and not shorter. */
static const char *value_of(struct arena *arena, const Nri__Annotation *annotation)
{
	char *value = arena_alloc(arena, annotation->value.len + 1);

	for (size_t i = 0; value && i < annotation->value.len; i++)
		value[i] = (char)(annotation->value.data[i] ?: '\x1a');
	return value;
}

struct json *service_describe(const struct service *service, struct arena *arena,
                              const Nri__SynchronizeRequest *running, const Nri__Container *container)
{
	struct json *state, *annotations;
	const Nri__Pod *pod = NULL;

	if (container->state != NRI__CONTAINER__STATE__RUNNING &&
	    container->state != NRI__CONTAINER__STATE__PAUSED)
		return NULL;
	for (size_t i = 0; i < running->n_pods; i++)
		if (streq(running->pods[i]->id, container->pod_id))
			pod = running->pods[i];
	if (!is_supported(service, pod))
		return NULL;
	state = json_new(arena, JSON_OBJECT);
	json_add_string(state, "id", container->id);
	json_add_integer(state, "pid", container->pid);
	if (container->linux_container)
		json_add_string(state, "cgroupsPath", container->linux_container->cgroups_path);
	annotations = json_add(state, "annotations", JSON_OBJECT);
	for (size_t i = 0; i < pod->n_annotations; i++)
		if (is_missing_setting(pod->annotations[i], container))
			json_add_string(annotations, pod->annotations[i]->key,
			                value_of(arena, pod->annotations[i]));
	return state;
}
