/* SPDX-License-Identifier: Apache-2.0 */
/* Docker's daemon.json. JSON has no comments to mark an edit with, so a memo remembers what was there. */

#include <inttypes.h>

#include "format/json.h"
#include "setup/engine.h"

#define FIRST_DOCKER_WITH_SHIMS 24
#define MEMO_DIRECTORY "setup"
#define MEMO_VERSION 1

static bool takes_shims(const struct engine_config *config)
{
	return strtoul(config->version, NULL, 10) >= FIRST_DOCKER_WITH_SHIMS;
}

static int check_type(struct engine_config *config, const struct json *root, const char *key,
                      enum json_type type)
{
	const struct json *value = json_get(root, key);

	json_foreach(member, root)
		if (member != value && streq(member->key, key))
			return fail(&config->error, -EINVAL, "%s: \"%s\" appears twice", config->path, key);
	if (!value || value->type == type || value->type == JSON_NULL)
		return 0;
	return fail(&config->error, -EINVAL, "%s: \"%s\" is not %s", config->path, key,
	            type == JSON_OBJECT ? "an object" : "a string");
}

/* Docker reads a missing or blank file as {}, and passes over a byte order mark. */
static int parse(struct engine_config *config, const char *text, struct json **ret)
{
	int r;

	text = text ? skip_prefix(text, "\xef\xbb\xbf") ?: text : "";
	if (!text[strspn(text, " \t\r\n")])
		text = "{}";
	r = json_parse(&config->arena, text, strlen(text), config->path, ret, &config->error);
	if (r < 0)
		return r;
	if (!json_is(*ret, JSON_OBJECT))
		return fail(&config->error, -EINVAL, "%s: not a JSON object", config->path);
	r = check_type(config, *ret, "runtimes", JSON_OBJECT);
	return r < 0 ? r : check_type(config, *ret, "default-runtime", JSON_STRING);
}

/* Keeps the file's own indentation. */
static int print(struct engine_config *config, const struct json *root)
{
	const char *line = config->text ? strchr(config->text, '\n') : NULL;
	size_t width = line ? strspn(line + 1, " \t") : 0, length;
	char *text = NULL;

	if (json_print(root, width ? arena_copy(&config->arena, line + 1, width) : "  ", &text, &length) < 0)
		return fail(&config->error, -ENOMEM, "%s: out of memory", config->path);
	config->text = text;
	return 0;
}

static const char *program_of(const struct json *runtime)
{
	const char *type = json_string(json_get(runtime, "runtimeType"));

	if (!runtime)
		return NULL;
	if (type)
		return streq(type, SHIM_TYPE) ? SHIM_PATH : type;
	return json_string_or(json_get(runtime, "path"), "");
}

static bool is_default(const struct json *root)
{
	return streq(json_string_or(json_get(root, "default-runtime"), ""), RUNTIME_NAME);
}

static int inspect(struct engine_config *config, struct wiring *ret)
{
	struct json *root = NULL;
	int r = parse(config, config->text, &root);

	if (r < 0)
		return r;
	*ret = (struct wiring){ program_of(json_path(root, "runtimes." RUNTIME_NAME)), is_default(root) };
	if (is_shim(ret->program) && config->version[0] && !takes_shims(config))
		ret->fault = "Docker before 24 cannot register a shim";
	if (is_wrapper(ret->program) && !takes_shims(config))
		ret->remark =
			"Docker 24 or later gets the shim, which also frees Docker from a stuck container";
	return 0;
}

static const char *memo_name(const struct engine_config *config, char name[static 32])
{
	string_format(name, 32, "docker-%016" PRIx64 ".json", string_hash(HASH_SEED, config->path));
	return name;
}

/* NULL if there is none that this release can read. */
static const struct json *memo_load(struct engine_config *config)
{
	cleanup_close int dir = store_open(config->store, STORE_LIB, MEMO_DIRECTORY);
	char name[32];
	cleanup_close int fd = dir < 0 ? dir : file_open(dir, memo_name(config, name), O_RDONLY);
	struct json *memo = NULL;
	int64_t version = 0;

	if (fd < 0 || json_read(&config->arena, fd, name, &memo, NULL) < 0)
		return NULL;
	json_integer(json_get(memo, "version"), &version);
	return version == MEMO_VERSION ? memo : NULL;
}

static int memo_save(struct engine_config *config, const char *before)
{
	cleanup_close int dir = store_ensure(config->store, STORE_LIB, MEMO_DIRECTORY);
	struct json *memo = json_new(&config->arena, JSON_OBJECT);
	char name[32], *text = NULL;
	size_t length = 0;
	int r = dir;

	json_add_integer(memo, "version", MEMO_VERSION);
	json_add_string(memo, "before", before);
	json_add_string(memo, "after", config->text);
	if (r >= 0)
		r = json_print(memo, NULL, &text, &length);
	if (r >= 0)
		r = file_replace(dir, memo_name(config, name), text, length, 0600, REPLACE_SYNC);
	return r < 0 ? store_fail(config->store, STORE_LIB, r, &config->error) : 0;
}

static void forget(struct engine_config *config)
{
	cleanup_close int dir = store_open(config->store, STORE_LIB, MEMO_DIRECTORY);
	char name[32];

	if (dir >= 0)
		unlinkat(dir, memo_name(config, name), 0);
}

static int unwire(struct engine_config *config)
{
	const struct json *memo = memo_load(config);
	const char *before = json_string(json_get(memo, "before")), *former_default;
	struct json *root = NULL, *original = NULL, *runtimes;
	int r = parse(config, config->text, &root);

	runtimes = json_get(root, "runtimes");
	if (r < 0 || !(json_get(runtimes, RUNTIME_NAME) || is_default(root)))
		return r;
	if (config->text && streq(json_string_or(json_get(memo, "after"), ""), config->text)) {
		config->text = before;
		return 0;
	}
	/* Someone has edited the file since, and that stays. */
	if (parse(config, before, &original) < 0)
		original = NULL;
	former_default = json_string(json_get(original, "default-runtime"));
	if (is_default(root) && former_default)
		json_add_string(root, "default-runtime", former_default);
	if (is_default(root))
		json_remove(json_get(root, "default-runtime"));
	json_remove(json_get(runtimes, RUNTIME_NAME));
	if (!json_first(runtimes) && !json_get(original, "runtimes"))
		json_remove(runtimes);
	return print(config, root);
}

/* containerd finds a shim by its name only in the usual directories. */
static const char *shim_type(void)
{
	return streq(BINDIR, "/usr/bin") || streq(BINDIR, "/usr/local/bin") ? SHIM_TYPE : SHIM_PATH;
}

static void add_runtime(const struct engine_config *config, struct json *root)
{
	struct json *runtime =
		json_add(json_ensure(root, "runtimes", JSON_OBJECT), RUNTIME_NAME, JSON_OBJECT);

	if (takes_shims(config))
		json_add_string(runtime, "runtimeType", shim_type());
	else
		json_add_string(runtime, "path", WRAPPER_PATH);
}

/* A change of Docker's version changes the door, unless someone has given the runtime options. */
static bool needs_runtime(const struct engine_config *config, const struct json *runtime)
{
	if (!runtime)
		return true;
	if (!config->version[0] || is_shim(program_of(runtime)) == takes_shims(config))
		return false;
	return runtime->first == runtime->last || !takes_shims(config);
}

static int wire(struct engine_config *config, const struct wiring *now, bool make_default)
{
	const char *current = config->text, *before;
	struct json *root = NULL;
	int r = parse(config, current, &root);

	if (r < 0)
		return r;
	if (needs_runtime(config, json_path(root, "runtimes." RUNTIME_NAME)))
		add_runtime(config, root);
	if (make_default && !now->is_default)
		json_add_string(root, "default-runtime", RUNTIME_NAME);
	if (root->source && !config->arena.exhausted)
		return 0;
	r = unwire(config);
	before = config->text;
	config->text = current;
	if (r == 0)
		r = print(config, root);
	return r < 0 || config->dry_run ? r : memo_save(config, before);
}

const struct engine docker_engine = {
	.name = "docker",
	.title = "Docker",
	.program = "dockerd",
	.config_path = "/etc/docker/daemon.json",
	.reload = "systemctl reload docker",
	.usage = "docker run --runtime " RUNTIME_NAME " ...",
	.inspect = inspect,
	.wire = wire,
	.unwire = unwire,
	.forget = forget,
};
