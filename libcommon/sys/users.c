/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/users.h"

#include <inttypes.h>
#include <poll.h>

#include "base/text.h"
#include "sys/clock.h"
#include "sys/procfs.h"

#define LOOKUP_LIMIT_MS (2 * SECOND_MS)
#define REMEMBERED_MAX 64

/* A cache, since a process in the GPU queue looks up the same users repeatedly. */
sparse_global struct remembered_users {
	unsigned count;
	bool unanswered;
	struct remembered_user {
		uint64_t uid;
		char name[USER_NAME_SIZE];
	} list[REMEMBERED_MAX];
} remembered_users;

struct launcher_program users_program(struct launcher *handle)
{
	static const char *const lookup[] = { "xargs", "getent", "passwd", NULL };

	return (struct launcher_program){ handle, lookup, LOOKUP_LIMIT_MS };
}

/* Replaces the number in `name`, if it finds one that fits. */
static void look_up(const struct launcher *launcher, char name[static USER_NAME_SIZE])
{
	cleanup_close int question = memory_file(name, strlen(name)), answer = -1;
	char entry[USER_NAME_SIZE + 1] = "", *colon;
	int ends[2];

	if (question < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return;
	answer = ends[0];
	launcher_run(launcher, question, ends[1]);
	close(ends[1]);
	/* After one timeout, skip the look-up for all other users. */
	remembered_users.unanswered = poll(&(struct pollfd){ answer, POLLIN }, 1, LOOKUP_LIMIT_MS) <= 0;
	if (!remembered_users.unanswered && read(answer, entry, sizeof(entry) - 1) > 0 &&
	    (colon = strchr(entry, ':')) && colon > entry)
		string_format(name, USER_NAME_SIZE, "%.*s", (int)(colon - entry), entry);
}

void user_name(const struct launcher *launcher, uint64_t uid, char name[static USER_NAME_SIZE])
{
	struct remembered_user *user = remembered_users.list;

	for (; user < remembered_users.list + MIN(remembered_users.count, REMEMBERED_MAX); user++)
		if (user->uid == uid) {
			string_copy(name, USER_NAME_SIZE, user->name);
			return;
		}
	string_format(name, USER_NAME_SIZE, "%" PRIu64, uid);
	if (launcher && launcher->fd >= 0 && !remembered_users.unanswered)
		look_up(launcher, name);
	user = &remembered_users.list[remembered_users.count++ % REMEMBERED_MAX];
	user->uid = uid;
	COPY(user->name, name);
}

uint64_t process_real_uid(pid_t pid)
{
	cleanup_close int dir = proc_open(pid);
	struct task_status status;

	return task_status_read(dir, ".", &status) == 0 ? status.real_uid : UINT64_MAX;
}

uint64_t process_login_uid(pid_t pid)
{
	cleanup_close int dir = proc_open(pid);
	uint64_t uid = 0;

	return file_read_u64(dir, "loginuid", &uid) == 0 && uid < (uid_t)-1 ? uid : UINT64_MAX;
}
