/* SPDX-License-Identifier: Apache-2.0 */
#include "rootfs/plan.h"

#include <sys/mount.h>

#include "base/text.h"

#define LOWER "lowerdir="

static const struct {
	char set[12], clear[14];
	uint32_t flags;
} flag_words[] = {
	{ "ro", "rw", MS_RDONLY },
	{ "nosuid", "suid", MS_NOSUID },
	{ "nodev", "dev", MS_NODEV },
	{ "noexec", "exec", MS_NOEXEC },
	{ "sync", "async", MS_SYNCHRONOUS },
	{ "mand", "nomand", MS_MANDLOCK },
	{ "noatime", "atime", MS_NOATIME },
	{ "nodiratime", "diratime", MS_NODIRATIME },
	{ "relatime", "norelatime", MS_RELATIME },
	{ "strictatime", "nostrictatime", MS_STRICTATIME },
	{ "dirsync", "", MS_DIRSYNC },
	{ "remount", "", MS_REMOUNT },
	{ "bind", "", MS_BIND },
	{ "rbind", "", MS_BIND | MS_REC },
	{ "defaults", "", 0 },
};

/* Returns false for an option that is the file system's own. */
static bool take_option(struct mount_plan *plan, const char *option)
{
	for (size_t i = 0; i < ARRAY_SIZE(flag_words); i++) {
		if (streq(option, flag_words[i].set))
			plan->flags |= flag_words[i].flags;
		else if (streq(option, flag_words[i].clear))
			plan->flags &= ~(unsigned long)(option[0] ? flag_words[i].flags : 0);
		else
			continue;
		return true;
	}
	if (streq(option, "loop"))
		plan->loop = true;
	else if (streq(option, "direct-io"))
		plan->direct_io = true;
	else if (skip_prefix(option, "uidmap="))
		plan->uid_map = strchr(option, '=') + 1;
	else if (skip_prefix(option, "gidmap="))
		plan->gid_map = strchr(option, '=') + 1;
	else
		return false;
	return true;
}

/* The length of the directory, with its last slash, that holds every layer in a list; or 0. */
static size_t common_directory(const char *layers)
{
	size_t length = strcspn(layers, ":\\");

	for (const char *layer = layers; *layer; layer += strspn(layer, ":")) {
		size_t same = 0;

		/* A layer must keep a name of its own, even if it is written with a slash at the end. */
		while (same < length && layer[same] == layers[same] && layer[same + 1] &&
		       layer[same + 1] != ':')
			same++;
		length = same;
		layer += strcspn(layer, ":");
	}
	while (length > 0 && layers[length - 1] != '/')
		length--;
	return length;
}

static void add_relative_layers(struct text *data, const char *layers, size_t base_length)
{
	text_add(data, LOWER);
	while (*layers) {
		size_t length = strcspn(layers, ":");

		length += strspn(layers + length, ":");
		text_add_bytes(data, layers + base_length, length - base_length);
		layers += length;
	}
}

int mount_plan_make(struct arena *arena, const Api__Mount *mount, struct mount_plan *ret, struct error *error)
{
	size_t page = (size_t)getpagesize(), length = 0, base_length;
	struct mount_plan plan = { .data = arena_alloc(arena, page) }, ignored = { 0 };
	struct text data;
	bool relative;

	if (!plan.data)
		return fail_because(error, -ENOMEM, "cannot mount %s", mount->source);
	for (size_t i = 0; i < mount->n_options; i++)
		if (!take_option(&plan, mount->options[i]))
			length += strlen(mount->options[i]) + 1;
	if (!plan.uid_map != !plan.gid_map)
		return fail(error, -EBADMSG, "the mount of %s needs both uidmap and gidmap", mount->source);
	/* The kernel reads one page of options. An idmapped overlay's layers share one mapped mount. */
	relative = streq(mount->type, "overlay") && (length > page || plan.uid_map);
	data = text_over(plan.data, page);
	for (size_t i = 0; i < mount->n_options; i++) {
		const char *layers = relative ? skip_prefix(mount->options[i], LOWER) : NULL;

		if (take_option(&ignored, mount->options[i]))
			continue;
		text_separate(&data, ",");
		if (layers && (base_length = common_directory(layers)) > 0) {
			plan.base = arena_copy(arena, layers, base_length);
			add_relative_layers(&data, layers, base_length);
		} else {
			text_add(&data, mount->options[i]);
		}
	}
	if (data.truncated)
		return fail(error, -E2BIG, "the options for mounting %s are longer than %zu bytes",
		            mount->source, page - 1);
	if (relative && !plan.base)
		return fail(error, -EBADMSG, "the overlay's lower directories have no common parent");
	*ret = plan;
	return 0;
}
