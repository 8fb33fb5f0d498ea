/* SPDX-License-Identifier: Apache-2.0 */
#include "store/runtime_pin.h"

#include <inttypes.h>
#include <limits.h>

#include "format/fields.h"
#include "store/live.h"

#define PINS "runtimes"
#define PIN_KIND "quietus-runtime"
#define PIN_VERSION 1
#define PIN_TEXT_SIZE (5 * PATH_MAX) /* with every byte escaped */

struct pin {
	char path[256];
	char bundle[PATH_MAX];
};

static const struct field pin_fields[] = {
	FIELD("path", FIELD_STRING, struct pin, path),
	FIELD("bundle", FIELD_STRING, struct pin, bundle),
	{},
};

static const char *pin_name(const char *root, const char *id, char name[static 96])
{
	string_format(name, 96, "%016" PRIx64 "-%.64s", string_hash(string_hash(HASH_SEED, root), id), id);
	return name;
}

void runtime_pin_set(const struct store *store, const char *root, const char *id, const char *runtime,
                     const char *bundle)
{
	cleanup_close int dir = store_ensure(store, STORE_RUN, PINS);
	char buffer[PIN_TEXT_SIZE], name[96];
	struct text text = TEXT(buffer);
	struct pin pin;

	COPY(pin.path, runtime);
	COPY(pin.bundle, bundle);
	document_begin(&text, PIN_KIND, PIN_VERSION);
	fields_print(&text, "runtime", pin_fields, &pin);
	if (dir >= 0 && document_end(&text) == 0)
		file_replace(dir, pin_name(root, id, name), text.data, text.length, 0600, 0);
}

static int parse_line(const char *tag, char *pairs, void *pin)
{
	return fields_parse(pairs, pin_fields, pin);
}

static int load(int dir, const char *name, struct pin *pin)
{
	char data[PIN_TEXT_SIZE];
	int r = file_read(dir, name, data, sizeof(data));

	*pin = (struct pin){};
	return r < 0 ? r : document_parse(data, PIN_KIND, PIN_VERSION, parse_line, pin);
}

int runtime_pin_get(const struct store *store, const char *root, const char *id, char *runtime, size_t size)
{
	cleanup_close int dir = store_open(store, STORE_RUN, PINS);
	struct pin pin;
	char name[96];
	int r = load(dir, pin_name(root, id, name), &pin);

	if (r == 0)
		string_copy(runtime, size, pin.path);
	return r;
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
	struct pin pin;

	remove_unfinished_files(pins.fd);
	for (const char *name; (name = dir_next(&pins));) {
		int r = name[0] == '.' ? -ENOENT : load(pins.fd, name, &pin);

		/* From another mount namespace, a live container's bundle looks gone too. */
		if (r == -EBADMSG || (r == 0 && access(pin.bundle, F_OK) < 0 && errno == ENOENT &&
		                      !live_has_container(store, (strchr(name, '-') ?: "-") + 1)))
			unlinkat(pins.fd, name, 0);
	}
}
