/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/mounts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/parse.h"
#include "base/text.h"
#include "sys/file.h"

#define MOUNTINFO_SIZE_MAX (128 * MIB)

/* In place. Blanks and backslashes are written as \040 and \134. */
static const char *next_field(char **cursor)
{
	char *field = strsep(cursor, " "), *out = field;

	if (!field)
		return NULL;
	for (const char *c = field; *c; c++)
		if (*c == '\\' && strspn(c + 1, "01234567") >= 3) {
			*out++ = (char)((c[1] - '0') << 6 | (c[2] - '0') << 3 | (c[3] - '0'));
			c += 3;
		} else {
			*out++ = *c;
		}
	*out = '\0';
	return field;
}

/* "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS" */
int mount_entry_parse(char *line, struct mount_entry *ret)
{
	const char *fields[5];
	char *tail = strstr(line, " - ");

	if (!tail)
		return -EBADMSG;
	*tail = '\0';
	tail += strlen(" - ");
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (!(fields[i] = next_field(&line)))
			return -EBADMSG;
	*ret = (struct mount_entry){ .device = fields[2], .point = fields[4], .type = next_field(&tail) };
	ret->root = fields[3];
	ret->source = next_field(&tail);
	return ret->source ? parse_u64(fields[0], &ret->id) : -EBADMSG;
}

int mounts_load(struct arena *arena, int task, struct mount_entry **ret)
{
	char *text = NULL;
	int r = file_load_at(arena, task, "mountinfo", MOUNTINFO_SIZE_MAX, &text, NULL);

	*ret = NULL;
	for (char *line; r == 0 && (line = strsep(&text, "\n"));) {
		struct mount_entry *entry = arena_alloc(arena, sizeof(*entry));

		if (!entry)
			return -ENOMEM;
		if (mount_entry_parse(line, entry) == 0) {
			*ret = entry;
			ret = &entry->next;
		}
	}
	return r;
}

const struct mount_entry *mounts_find(const struct mount_entry *mounts, uint64_t id, const char *path)
{
	const struct mount_entry *found = NULL;

	for (const struct mount_entry *mount = mounts; mount; mount = mount->next)
		if (id ? mount->id == id
		       : path[0] == '/' && path_is_within(path, mount->point) &&
		                    (!found || strlen(mount->point) >= strlen(found->point)))
			found = mount;
	return found;
}

const struct mount_entry *mounts_find_device(const struct mount_entry *mounts, uint64_t device)
{
	while (mounts && mount_device(mounts) != device)
		mounts = mounts->next;
	return mounts;
}

const struct mount_entry *mounts_find_type(const struct mount_entry *mounts, const char *type)
{
	while (mounts && !streq(mounts->type, type))
		mounts = mounts->next;
	return mounts;
}

bool task_has_bind_mount(int task, const char *path)
{
	cleanup_arena struct arena arena = MOUNTS_ARENA;
	cleanup_close int self = file_open(AT_FDCWD, "/proc/self", O_PATH);
	struct mount_entry *ours = NULL, *theirs = NULL;
	const struct mount_entry *home;
	char root[PATH_MAX];

	if (mounts_load(&arena, self, &ours) < 0 || mounts_load(&arena, task, &theirs) < 0 ||
	    !(home = mounts_find(ours, 0, path)) ||
	    !FORMAT(root, "%s%s", streq(home->root, "/") ? "" : home->root,
	            streq(home->point, "/") ? path : path + strlen(home->point)))
		return false;
	for (; theirs; theirs = theirs->next)
		if (streq(theirs->device, home->device) && streq(theirs->root, root))
			return true;
	return false;
}

bool mount_is_fuse(const struct mount_entry *mount)
{
	return skip_prefix(mount->type, "fuse") && !streq(mount->type, "fusectl");
}

bool mount_is_nfs(const struct mount_entry *mount)
{
	return streq(mount->type, "nfs") || streq(mount->type, "nfs4");
}

uint64_t mount_device(const struct mount_entry *mount)
{
	const char *cursor = mount->device;
	uint64_t major, minor;

	if (parse_digits(&cursor, 10, &major) < 0 || *cursor != ':' || parse_u64(cursor + 1, &minor) < 0)
		return 0;
	return device_number(major, minor);
}

int file_peek(int dir, const char *path, struct statx *ret)
{
	/* FUSE tells a user who did not mount it the device only if nothing else is asked for. */
	return or_errno(statx(dir, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, ret));
}

uint64_t file_device(int dir, const char *path)
{
	struct statx file;

	return file_peek(dir, path, &file) < 0 ? 0 : device_number(file.stx_dev_major, file.stx_dev_minor);
}
