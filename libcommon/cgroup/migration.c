/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/migration.h"

#include <signal.h>

#include "cgroup/cgroup.h"
#include "sys/clock.h"

#define PRIME_FOR_MS 40
#define PRIME_EVERY_NS 3000000

static int open_own_v1_members(void)
{
	const struct cgroup_dir *own;
	cleanup_close int dir = -1;
	struct cgroup_id id;
	uint64_t inode;

	if (cgroup_id_read(AT_FDCWD, "/proc/self/cgroup", &id) < 0 || !(own = cgroup_id_find(&id, "freezer")))
		return -ENOENT;
	dir = cgroup_path_open(own->controllers, cgroup_dir_path(&id, own), &inode);
	return file_open(dir, "cgroup.procs", O_WRONLY);
}

void cgroup_prime_migration(pid_t peer)
{
	cleanup_close int members = open_own_v1_members();
	uint64_t deadline_ms = now_ms() + PRIME_FOR_MS;
	sigset_t child_ended;
	char number[16];

	FORMAT(number, "%d", peer);
	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	while (members >= 0 && now_ms() < deadline_ms && write_all(members, number, strlen(number)) == 0)
		if (sigtimedwait(&child_ended, NULL, &(struct timespec){ .tv_nsec = PRIME_EVERY_NS }) ==
		    SIGCHLD)
			return;
}
