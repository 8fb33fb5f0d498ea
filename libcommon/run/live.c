/* SPDX-License-Identifier: Apache-2.0 */
#include "run/live.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"

#define CREATE_ATTEMPTS 4

struct file_name {
	char text[TOKEN_SIZE + 16];
};

static struct file_name file_name(const struct run *run, const char *suffix)
{
	struct file_name name;

	FORMAT(name.text, "%s.%s", run->token, suffix);
	return name;
}

static int container_dir_open(const struct store *store, const char *id)
{
	cleanup_close int containers = store_open(store, STORE_RUN, CONTAINERS_DIR);

	return containers < 0 ? containers : subdir_open(containers, id);
}

static void remove_container_dir(const struct store *store, const char *id)
{
	cleanup_close int containers = store_open(store, STORE_RUN, CONTAINERS_DIR);

	unlinkat(containers, id, AT_REMOVEDIR);
}

int live_load(const struct store *store, const struct run *run, struct record *ret)
{
	cleanup_close int dir = container_dir_open(store, run->id);
	int r = dir < 0 ? dir : record_load(dir, file_name(run, "record").text, ret);

	if (r == 0 && (!streq(ret->run.id, run->id) || !streq(ret->run.token, run->token)))
		return -EBADMSG;
	/* Only a watcher would have seen it use the processor again. */
	if (r == 0 && ret->oom.idle_since_ms > 0 && !live_is_watched(store, run))
		ret->oom.idle_since_ms = 0;
	if (r == 0)
		viewer_redact_record(&store->viewer, ret);
	return r;
}

int live_inspect(const struct store *store, const struct run *run, struct record *ret,
                 enum supervision *ret_supervision)
{
	/* Asked first: a run that ends meanwhile then has no record, and does not count as unwatched. */
	bool watched = live_is_watched(store, run);
	int r = live_load(store, run, ret);

	if (watched)
		*ret_supervision = RUN_WATCHED;
	else if (r == -ENOENT || (r == 0 && ret->state == STATE_EXITED))
		*ret_supervision = RUN_NEEDS_NO_WATCHER;
	else
		*ret_supervision = RUN_UNWATCHED;
	return r;
}

static bool run_from_name(struct run *run, const char *name, const char *suffix)
{
	COPY(run->token, name);
	return token_is_valid(run->token) && streq(name, file_name(run, suffix).text);
}

/*
 * Lists the FIFOs and not the records, since a listing can miss a file that is being replaced by rename.
 * A record without a FIFO has no watcher to replace it, and is listed too.
 */
bool live_run_from_name(int dir, const char *name, struct run *run)
{
	return run_from_name(run, name, "control") ||
	       (run_from_name(run, name, "record") &&
	        faccessat(dir, file_name(run, "control").text, F_OK, 0) < 0);
}

/* Opening a FIFO to write, without waiting, succeeds only while somebody has it open to read. */
static int control_open(const struct store *store, const struct run *run, int *ret_dir)
{
	*ret_dir = container_dir_open(store, run->id);
	if (*ret_dir < 0)
		return *ret_dir;
	return file_open(*ret_dir, file_name(run, "control").text, O_WRONLY | O_NONBLOCK | O_NOFOLLOW);
}

int live_send(const struct store *store, const struct run *run, struct request request)
{
	cleanup_close int dir = -1, probe = control_open(store, run, &dir), control = -1;

	if (store->read_only)
		return -EROFS;
	if (probe < 0)
		return probe == -ENOENT ? -ENXIO : probe;
	/* As a reader too, so that a watcher that exits just now cannot cause a SIGPIPE. */
	control = file_open(dir, file_name(run, "control").text, O_RDWR | O_NONBLOCK | O_NOFOLLOW);
	return control < 0 ? control : write_all(control, &request, sizeof(request));
}

void live_await_watcher(const struct store *store, const struct run *run)
{
	cleanup_close int dir = -1, control = control_open(store, run, &dir);

	if (control >= 0)
		poll(&(struct pollfd){ control }, 1, -1);
}

bool live_has_container(const struct store *store, const char *id)
{
	cleanup_close int dir = container_dir_open(store, id);

	return dir >= 0;
}

bool live_exists(const struct store *store, const struct run *run)
{
	cleanup_close int dir = -1, control = control_open(store, run, &dir);

	return control != -ENOENT;
}

bool live_is_watched(const struct store *store, const struct run *run)
{
	cleanup_close int dir = -1, control = control_open(store, run, &dir);

	return control >= 0;
}

static int lock_control(struct run_lock *lock, const struct run *run)
{
	struct file_name name = file_name(run, "control");
	struct stat status;
	int r;

	if (lock->dir < 0)
		return lock->dir;
	if (mkfifoat(lock->dir, name.text, 0600) < 0 && errno != EEXIST)
		return last_error();
	lock->control = file_open(lock->dir, name.text, O_RDWR | O_NONBLOCK | O_NOFOLLOW);
	r = lock->control < 0 ? lock->control : file_lock(lock->control, 0);
	if (r < 0)
		return r;
	if (fstat(lock->control, &status) < 0)
		return last_error();
	/* The last holder may have removed the FIFO between our open and our lock. */
	if (status.st_nlink == 0)
		return -ENOENT;
	if (S_ISFIFO(status.st_mode))
		return 0;
	close_fd(&lock->control);
	return unlinkat(lock->dir, name.text, 0) < 0 ? last_error() : lock_control(lock, run);
}

int run_lock_create(struct run_lock *lock, const struct store *store, const struct run *run)
{
	cleanup_close int containers = store_ensure(store, STORE_RUN, CONTAINERS_DIR);
	int r = containers;

	*lock = RUN_LOCK_NONE;
	/* An earlier run's end removes the directory, and a reconcile removes a FIFO without a record. */
	for (int attempt = 0; containers >= 0 && attempt < CREATE_ATTEMPTS; attempt++) {
		lock->dir = subdir_ensure(containers, run->id);
		r = lock_control(lock, run);
		if (r == 0)
			return 0;
		if (r != -ENOENT && r != -EWOULDBLOCK)
			break;
		run_lock_release(lock);
		usleep(1000);
	}
	run_lock_remove(lock, store, run);
	return r;
}

int run_lock_acquire(struct run_lock *lock, const struct store *store, const struct run *run)
{
	int r;

	*lock = RUN_LOCK_NONE;
	lock->dir = store->read_only ? -EROFS : container_dir_open(store, run->id);
	r = lock_control(lock, run);
	if (r < 0)
		run_lock_release(lock);
	return r;
}

int run_lock_save(const struct run_lock *lock, const struct record *record)
{
	return record_save(lock->dir, file_name(&record->run, "record").text, record);
}

bool run_lock_receive(const struct run_lock *lock, struct request *ret)
{
	return lock->control >= 0 && read(lock->control, ret, sizeof(*ret)) == sizeof(*ret);
}

void run_lock_set_aside(const struct run_lock *lock, const struct store *store, const struct run *run)
{
	cleanup_close int damaged = store_ensure(store, STORE_RUN, "damaged");
	struct file_name name = file_name(run, "record");

	renameat(lock->dir, name.text, damaged, name.text);
}

void run_lock_remove(struct run_lock *lock, const struct store *store, const struct run *run)
{
	unlinkat(lock->dir, file_name(run, "record").text, 0);
	unlinkat(lock->dir, file_name(run, "control").text, 0);
	remove_container_dir(store, run->id);
	run_lock_release(lock);
}

void run_lock_release(struct run_lock *lock)
{
	close_fd(&lock->dir);
	close_fd(&lock->control);
}

void live_tidy(const struct store *store)
{
	cleanup_dir struct dir ids = { .fd = store_open(store, STORE_RUN, CONTAINERS_DIR) };

	for (const char *id; (id = dir_next(&ids));) {
		cleanup_close int dir = subdir_open(ids.fd, id);

		remove_unfinished_files(dir);
		unlinkat(ids.fd, id, AT_REMOVEDIR);
	}
}

/* The name is "1:BOOT:PID:START:ID", where 1 is the format's version. It holds "NAMESPACES ID". */
#define VERSION_PREFIX "1:"

static int add_to(const struct store *store, enum store_area area, const char *name, const char *contents)
{
	cleanup_close int dir = store_ensure(store, area, MARKERS_DIR);
	cleanup_close int fd = file_open(dir, name, O_WRONLY | O_CREAT | O_NOFOLLOW);

	/* A full disk may still take an empty file, which is enough. */
	if (fd >= 0)
		write_all(fd, contents, strlen(contents));
	return MIN(fd, 0);
}

void unwatched_add(const struct store *store, const char *id, pid_t init)
{
	char boot_id[BOOT_ID_SIZE], name[NAME_MAX + 1], contents[24 + ID_SIZE];
	struct process_id process = { .pid = init };

	boot_id_read(boot_id);
	process_identify(init, &process);
	FORMAT(name, VERSION_PREFIX "%s:%d:%" PRIu64 ":%s", boot_id, process.pid, process.start_ticks, id);
	FORMAT(contents, "%" PRIu64 " %s", process.namespaces, id);
	if (add_to(store, STORE_RUN, name, contents) < 0)
		add_to(store, STORE_LIB, name, contents);
}

bool marker_read(int dir, const char *name, struct marker *ret)
{
	const char *cursor = skip_prefix(name, VERSION_PREFIX);
	char boot_id[BOOT_ID_SIZE], contents[24 + ID_SIZE];
	uint64_t pid;

	*ret = (struct marker){};
	if (!cursor || !next_word(&cursor, ":", boot_id, sizeof(boot_id)) || *cursor++ != ':' ||
	    parse_digits(&cursor, 10, &pid) < 0 || pid > INT_MAX || *cursor++ != ':' ||
	    parse_digits(&cursor, 10, &ret->init.start_ticks) < 0 || *cursor++ != ':' || !id_is_valid(cursor))
		return false;
	COPY(ret->id, cursor);
	ret->init.pid = (int32_t)pid;
	file_read(dir, name, contents, sizeof(contents));
	cursor = contents;
	if (parse_digits(&cursor, 10, &ret->init.namespaces) == 0 && *cursor++ == ' ' && id_is_valid(cursor))
		COPY(ret->id, cursor);
	ret->alive = !boot_is_earlier(boot_id) && process_id_alive(&ret->init);
	return true;
}
