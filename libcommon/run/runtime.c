/* SPDX-License-Identifier: Apache-2.0 */
#include "run/runtime.h"

#include <inttypes.h>
#include <limits.h>

#include "format/document.h"
#include "run/live.h"

#define PINS "runtimes"
#define BUNDLE_FILE "quietus.runtime"
#define TEXT_SIZE (5 * PATH_MAX) /* with every byte escaped */

struct stored {
	struct runtime runtime;
	char bundle[PATH_MAX];
};

static const struct field fields[] = {
	FIELD("path", FIELD_STRING, struct stored, runtime.path),
	FIELD("bundle", FIELD_STRING, struct stored, bundle),
	FIELD("root", FIELD_STRING, struct stored, runtime.root),
	FIELD("systemd", FIELD_BOOL, struct stored, runtime.systemd_cgroup),
	{},
};

static const struct line_type lines[] = { { "runtime", fields }, {} };
static const struct schema schema = { "quietus-runtime", 1, .lines = lines };

static int save(int dir, const char *name, const struct runtime *runtime, const char *bundle)
{
	struct stored stored = { *runtime };

	COPY(stored.bundle, bundle);
	return document_save(&schema, dir, name, &stored);
}

static int load(int dir, const char *name, struct stored *stored)
{
	struct runtime *runtime = &stored->runtime;
	char data[TEXT_SIZE];
	int r = file_read(dir, name, data, sizeof(data));

	*stored = (struct stored){};
	if (r < 0 || !skip_prefix(data, "format 1\n"))
		return r < 0 ? r : document_parse(&schema, data, stored);
	/* As the shim of 0.1.0 writes it. */
	runtime->systemd_cgroup = strstr(data, "\nsystemd 1\n");
	r = keyed_string(data, "path", runtime->path, RUNTIME_SIZE);
	return r < 0 ? r : keyed_string(data, "root", runtime->root, RUNTIME_SIZE);
}

static int load_runtime(int dir, const char *name, struct runtime *ret)
{
	struct stored stored;
	int r = load(dir, name, &stored);

	*ret = stored.runtime;
	return r;
}

static const char *in_bundle(const char *bundle, char path[static PATH_MAX])
{
	string_format(path, PATH_MAX, "%s/" BUNDLE_FILE, bundle);
	return path;
}

int runtime_save(const struct runtime *runtime, const char *bundle)
{
	return save(AT_FDCWD, in_bundle(bundle, (char[PATH_MAX]){}), runtime, bundle);
}

int runtime_load(struct runtime *runtime, const char *bundle)
{
	return load_runtime(AT_FDCWD, in_bundle(bundle, (char[PATH_MAX]){}), runtime);
}

void runtime_unsave(const char *bundle)
{
	unlink(in_bundle(bundle, (char[PATH_MAX]){}));
}

bool runtime_is_saved(const char *bundle)
{
	return access(in_bundle(bundle, (char[PATH_MAX]){}), F_OK) == 0 || errno != ENOENT;
}

static const char *pin_name(const char *root, const char *id, char name[static 96])
{
	string_format(name, 96, "%016" PRIx64 "-%.64s", string_hash(string_hash(HASH_SEED, root), id), id);
	return name;
}

void runtime_pin_set(const struct store *store, const char *root, const char *id,
                     const struct runtime *runtime, const char *bundle)
{
	cleanup_close int dir = store_ensure(store, STORE_RUN, PINS);
	char name[96];

	/* If the id is in use, the runtime is about to say so, and the pin is the other container's. */
	if (dir >= 0 && (!live_has_container(store, id) ||
	                 load_runtime(dir, pin_name(root, id, name), &(struct runtime){}) < 0))
		save(dir, pin_name(root, id, name), runtime, bundle);
}

int runtime_pin_get(const struct store *store, const char *root, const char *id, struct runtime *ret)
{
	cleanup_close int dir = store_open(store, STORE_RUN, PINS);
	char name[96];

	return load_runtime(dir, pin_name(root, id, name), ret);
}

void runtime_pin_remove(const struct store *store, const char *root, const char *id)
{
	cleanup_close int dir = store_open(store, STORE_RUN, PINS);
	char name[96];

	unlinkat(dir, pin_name(root, id, name), 0);
}

void runtime_pin_tidy(const struct store *store)
{
	cleanup_dir struct dir pins = { .fd = store_open(store, STORE_RUN, PINS) };
	struct stored pin;

	remove_unfinished_files(pins.fd);
	for (const char *name; (name = dir_next(&pins));) {
		int r = name[0] == '.' ? -ENOENT : load(pins.fd, name, &pin);

		/* From another mount namespace, a live container's bundle looks gone too. */
		if (r == -EBADMSG || (r == 0 && access(pin.bundle, F_OK) < 0 && errno == ENOENT &&
		                      !live_has_container(store, (strchr(name, '-') ?: "-") + 1)))
			unlinkat(pins.fd, name, 0);
	}
}
