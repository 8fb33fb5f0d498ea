/* SPDX-License-Identifier: Apache-2.0 */
#include "run/store.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/text.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "sys/unix_socket.h"

#define ANSWER_LIMIT_MS (3 * SECOND_MS)
#define ANSWER_HOLDS_MS (10 * SECOND_MS)

/* Rootless Podman runs hooks as "root" in a user namespace, where the real root's files belong to nobody. */
static bool is_rootless(void)
{
	struct stat top;

	return geteuid() != 0 ||
	       (stat("/", &top) == 0 && top.st_uid != 0 && access("/proc/1/ns/pid", F_OK) < 0);
}

static uint64_t host_uid(void)
{
	char map[128], word[16];
	const char *cursor = map;
	uint64_t uid = geteuid();

	file_read(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map));
	if (uid == 0 && next_word(&cursor, " ", word, sizeof(word)) &&
	    next_word(&cursor, " ", word, sizeof(word)))
		parse_u64(word, &uid);
	return uid;
}

/* A hook may be given no environment, and a static program cannot ask NSS. */
static void find_home(uint64_t uid, char *home, size_t size)
{
	enum {
		UID = 2,
		HOME = 5
	};
	cleanup_close int fd = file_open(AT_FDCWD, "/etc/passwd", O_RDONLY);
	struct lines lines = { .fd = fd };

	string_copy(home, size, getenv("HOME") ?: "");
	for (char *line; (line = lines_next(&lines));) {
		const char *columns[HOME + 1];
		uint64_t found;

		for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
			columns[i] = strsep(&line, ":") ?: "";
		if (parse_u64(columns[UID], &found) == 0 && found == uid) {
			string_copy(home, size, columns[HOME]);
			return;
		}
	}
}

static const char *directory_from(const char *variable)
{
	const char *path = getenv(variable);

	return path && path[0] == '/' ? path : NULL;
}

static void locate_for_user(struct store *store)
{
	const char *runtime = directory_from("XDG_RUNTIME_DIR"), *state = directory_from("XDG_STATE_HOME");
	char home[STORE_PATH_SIZE];
	uint64_t uid = host_uid();

	if (runtime)
		FORMAT(store->run_path, "%s/quietus", runtime);
	else
		FORMAT(store->run_path, "/run/user/%" PRIu64 "/quietus", uid);
	find_home(uid, home, sizeof(home));
	if (state)
		FORMAT(store->lib_path, "%s/quietus", state);
	else
		FORMAT(store->lib_path, "%s/.local/state/quietus", home);
}

static const struct store system_store = { RUNSTATEDIR "/quietus", LOCALSTATEDIR "/lib/quietus" };

void store_locate(struct store *store)
{
	*store = system_store;
	store->rootless = is_rootless();
	if (store->rootless)
		locate_for_user(store);
}

void store_locate_read_only(struct store *store, struct viewer viewer)
{
	*store = system_store;
	store->read_only = true;
	store->viewer = viewer;
}

static const char *area_path(const struct store *store, enum store_area area)
{
	return area == STORE_RUN ? store->run_path : store->lib_path;
}

static int open_in_area(const struct store *store, enum store_area area, const char *name, bool create)
{
	const char *path = area_path(store, area);
	/* A path that fills its buffer has been cut, and names some other directory. */
	cleanup_close int top =
		strlen(path) < STORE_PATH_SIZE - 1 ? subdir_open(AT_FDCWD, path) : -ENAMETOOLONG;
	struct stat status;

	if (top == -ENOENT && create) {
		make_parents(path, store->rootless ? 0700 : 0755);
		top = subdir_ensure(AT_FDCWD, path);
	}
	if (top < 0)
		return top == -ELOOP || top == -ENOTDIR ? -EPERM : top;
	if (fstat(top, &status) < 0)
		return last_error();
	if (status.st_uid != (store->read_only ? 0 : geteuid()) || (status.st_mode & (S_IWGRP | S_IWOTH)))
		return -EPERM;
	return create ? subdir_ensure(top, name) : subdir_open(top, name);
}

struct probe {
	const struct store *store;
	const char *name;
	bool writes;
};

static void run_probe(void *context)
{
	const struct probe *probe = context;
	/* A member can stop a reader at any moment, so readers have a lock of their own. */
	const char *locked = probe->store->read_only ? CONTAINERS_DIR : ".";
	cleanup_close int lock = open_in_area(probe->store, STORE_RUN, locked, false), dir = -1;
	struct statfs filesystem;

	/* One at a time, since a probe that hangs cannot be killed, and they would pile up. */
	file_lock(lock, NEVER);
	dir = open_in_area(probe->store, STORE_LIB, probe->name, probe->writes);
	/* statfs() reaches a server whatever is cached, and futimens() blocks on a frozen file system. */
	statfs(probe->store->lib_path, &filesystem);
	if (probe->writes)
		futimens(dir, NULL);
}

/* STORE_LIB can be on a dead server or a frozen disk, so a child probes it first. */
static bool lib_answers(const struct store *store, const char *name, bool writes)
{
	static struct {
		uint64_t until_ms;
		bool answered;
	} last[2];
	struct helper helper = HELPER_NONE;

	if (now_ms() < last[writes].until_ms)
		return last[writes].answered;
	if (helper_start(&helper, 2 * ANSWER_LIMIT_MS, run_probe, &(struct probe){ store, name, writes },
	                 NULL, 0) < 0)
		return true;
	helper.deadline_ms -= ANSWER_LIMIT_MS;
	last[writes].answered = helper_wait(&helper);
	last[writes].until_ms = now_ms() + ANSWER_HOLDS_MS;
	if (!last[writes].answered)
		log_warning("%s does not answer; going on without it", store->lib_path);
	return last[writes].answered;
}

int store_open(const struct store *store, enum store_area area, const char *name)
{
	if (area == STORE_LIB && !lib_answers(store, name, false))
		return -ETIMEDOUT;
	return open_in_area(store, area, name, false);
}

int store_ensure(const struct store *store, enum store_area area, const char *name)
{
	if (store->read_only)
		return -EROFS;
	if (area == STORE_LIB && !lib_answers(store, name, true))
		return -ETIMEDOUT;
	return open_in_area(store, area, name, true);
}

int store_fail(const struct store *store, enum store_area area, int code, struct error *error)
{
	if (code == -EPERM)
		return fail(error, code,
		            "%s must be a directory, not a link, that only its user owns and can write",
		            area_path(store, area));
	if (code == -ETIMEDOUT)
		return fail(error, code, "cannot use %s: its file system does not answer",
		            area_path(store, area));
	return fail_because(error, code, "cannot use %s", area_path(store, area));
}

/* It holds "1" or "0", a blank and the message, padded with NULs so that one write replaces all of it. */
#define STATUS_NAME "nri.status"
/* A reader holds the lock for a moment. */
#define LOCK_WAIT_MS SECOND_MS
#define SOCKET_NAME "nri.socket"
/* As long as an engine waits for the plugin by default. */
#define ANSWER_WAIT_MS (2 * SECOND_MS)

int plugin_status_open(const struct store *store)
{
	cleanup_close int dir = store_ensure(store, STORE_RUN, ".");
	cleanup_close int fd = dir < 0 ? dir : file_open(dir, STATUS_NAME, O_RDWR | O_CREAT | O_NOFOLLOW);
	int r = fd < 0 ? fd : file_lock(fd, now_ms() + LOCK_WAIT_MS);

	if (r < 0)
		return r;
	plugin_status_set(fd, false, "starting");
	return take_fd(&fd);
}

void plugin_status_set(int fd, bool connected, const char *message)
{
	char contents[PLUGIN_STATUS_SIZE] = "";

	FORMAT(contents, "%d %s", connected, message);
	if (lseek(fd, 0, SEEK_SET) == 0)
		write_all(fd, contents, sizeof(contents));
}

int plugin_status_listen(const struct store *store)
{
	char path[PATH_MAX];

	FORMAT(path, "%s/" SOCKET_NAME, store->run_path);
	unlink(path);
	return socket_listen(path);
}

/* A plugin that is stopped, frozen or stuck keeps its lock, and what it last wrote. */
static bool is_unresponsive(const struct store *store)
{
	cleanup_close int fd = -1;
	char path[PATH_MAX];

	FORMAT(path, "%s/" SOCKET_NAME, store->run_path);
	fd = socket_connect(path);
	return fd == -EAGAIN || (fd >= 0 && poll(&(struct pollfd){ fd, POLLIN }, 1, ANSWER_WAIT_MS) == 0);
}

int plugin_status_read(const struct store *store, char message[static PLUGIN_STATUS_SIZE])
{
	cleanup_close int dir = store_open(store, STORE_RUN, ".");
	cleanup_close int fd = dir < 0 ? dir : file_open(dir, STATUS_NAME, O_RDONLY | O_NOFOLLOW);
	struct text text = text_over(message, PLUGIN_STATUS_SIZE);
	char contents[PLUGIN_STATUS_SIZE] = "";

	if (fd < 0)
		return fd == -ENOENT ? -ESRCH : fd;
	if (flock(fd, LOCK_SH | LOCK_NB) == 0)
		return -ESRCH;
	if (is_unresponsive(store)) {
		text_addf(&text,
		          "no answer within %s: it is stopped or hangs, and new pods start without quietus",
		          FORMAT_DURATION(ANSWER_WAIT_MS));
		return -ETIMEDOUT;
	}
	file_reread(fd, contents, sizeof(contents));
	text_add_printable(&text, contents + 2);
	return contents[0] == '1';
}
