/* SPDX-License-Identifier: Apache-2.0 */
#include "diagnose/cached_path.h"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "sys/file.h"

#define LINKS_MAX 40

struct walk {
	int start;
	const struct mount_entry *mounts;
	char path[PATH_MAX];
	unsigned links;
};

static int open_cached(const struct walk *walk, size_t length)
{
	struct open_how how = {
		.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
		.resolve = RESOLVE_CACHED | (walk->path[0] == '/' ? RESOLVE_IN_ROOT : RESOLVE_BENEATH),
	};
	char prefix[PATH_MAX];

	FORMAT(prefix, "%.*s", (int)length, walk->path);
	return or_errno(syscall(SYS_openat2, walk->start, prefix, &how, sizeof(how)));
}

static bool has_server(const struct walk *walk, const struct statx *file)
{
	const struct mount_entry *mount = mounts_find(walk->mounts, file->stx_mnt_id, "");

	return !mount || mount_is_fuse(mount) || mount_is_nfs(mount);
}

/* Puts the link's target in place of the name that lies between `name` and `end`. */
static bool expand_link(struct walk *walk, int link, size_t name, size_t end)
{
	char target[PATH_MAX], expanded[PATH_MAX];

	if (walk->links++ == LINKS_MAX || link_read(link, "", target, sizeof(target)) <= 0 ||
	    (target[0] == '/' && walk->path[0] != '/'))
		return false;
	return FORMAT(expanded, "%.*s%s%s", target[0] == '/' ? 0 : (int)name, walk->path, target,
	              walk->path + end) &&
	       COPY(walk->path, expanded);
}

uint64_t cached_path_device(int task, const char *start, const char *path, const struct mount_entry *mounts)
{
	cleanup_close int start_fd = file_open(task, start, O_PATH);
	struct walk walk = { start_fd, mounts };
	uint64_t device = file_device(start_fd, "");

	COPY(walk.path, path);
	for (size_t name, end = 0; walk.path[name = end + strspn(walk.path + end, "/")];) {
		cleanup_close int fd = open_cached(&walk, end = name + strcspn(walk.path + name, "/"));
		struct statx file;

		/* FUSE refuses whoever did not mount it. */
		if (fd < 0)
			return fd == -EAGAIN || fd == -EACCES ? device : 0;
		device = file_device(fd, "");
		if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) < 0 ||
		    !S_ISLNK(file.stx_mode))
			continue;
		if (has_server(&walk, &file))
			return device;
		if (!expand_link(&walk, fd, name, end))
			return 0;
		end = 0;
		device = file_device(start_fd, "");
	}
	return device;
}
