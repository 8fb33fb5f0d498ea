/* SPDX-License-Identifier: Apache-2.0 */
#include "store/plugin_status.h"

#include <poll.h>
#include <sys/file.h>

#include "sys/clock.h"
#include "sys/unix_socket.h"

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
