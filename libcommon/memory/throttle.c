/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/throttle.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>

#include "sys/confine.h"

/* Before Linux 6.16, whoever lowers memory.high reclaims the difference, and a watcher must not block. */
#define STEP_BYTES (16 * MIB)

/* Both, since the supervisor can die on either side of a write. */
struct throttle_notes {
	struct throttle_setting before, after;
};

static int write_high(int dir, uint64_t bytes)
{
	cleanup_close int fd = file_open(dir, "memory.high", O_WRONLY | O_NONBLOCK);
	char value[24] = "max";

	if (bytes > 0)
		FORMAT(value, "%" PRIu64, bytes);
	return fd < 0 ? fd : write_all(fd, value, strlen(value));
}

struct guard_orders {
	const struct throttle *throttle;
	int lifeline;
};

static void guard(void *context)
{
	const struct guard_orders *orders = context;
	const struct throttle_notes *notes = orders->throttle->notes;
	int dir = orders->throttle->dir;
	uint64_t high;
	sigset_t all;
	char byte;

	/* A signal for the supervisor's whole cgroup must not take both. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "quietus-guard");
	if (chdir("/") == 0)
		confine(CONFINE_WATCHING);
	if (read(orders->lifeline, &byte, 1) != 0 || file_read_u64(dir, "memory.high", &high) < 0)
		return;
	if (high == notes->after.bytes)
		write_high(dir, notes->after.replaced_bytes);
	else if (high == notes->before.bytes)
		write_high(dir, notes->before.replaced_bytes);
}

int throttle_guard(struct throttle *throttle)
{
	int ends[2], r;

	if (throttle->dir < 0 || helper_is_running(&throttle->guard))
		return 0;
	close_fd(&throttle->lifeline);
	throttle->notes = throttle->notes ?: pages_new_shared(sizeof(*throttle->notes));
	r = throttle->notes ? or_errno(pipe2(ends, O_CLOEXEC)) : -ENOMEM;
	if (r < 0)
		return r;
	r = helper_start(&throttle->guard, 0, guard, &(struct guard_orders){ throttle, ends[0] },
	                 (int[]){ throttle->dir, ends[0] }, 2);
	throttle->guard.deadline_ms = NEVER;
	close(ends[0]);
	throttle->lifeline = ends[1];
	return r ?: 1;
}

static uint64_t next_step(int dir, uint64_t high, uint64_t bytes)
{
	uint64_t current = 0, page = (uint64_t)getpagesize();

	bytes = bytes / page * page; /* as it will read back */
	if (high <= bytes)
		return bytes;
	file_read_u64(dir, "memory.current", &current);
	return MAX(bytes, MIN(high, current - MIN(current, STEP_BYTES)) / page * page);
}

void throttle_set(struct throttle *throttle, struct throttle_setting *setting, uint64_t bytes,
                  uint64_t limit_bytes)
{
	struct throttle_setting next = {};
	uint64_t high, theirs;

	if (throttle->dir < 0 || file_read_u64(throttle->dir, "memory.high", &high) < 0)
		return;
	helper_collect(&throttle->guard);
	if (high != setting->bytes)
		*setting = (struct throttle_setting){};
	theirs = setting->bytes ? setting->replaced_bytes : high == UINT64_MAX ? 0 : high;
	if (bytes > 0 && helper_is_running(&throttle->guard) && high > 0 &&
	    (theirs == 0 || theirs >= limit_bytes))
		next = (struct throttle_setting){ next_step(throttle->dir, high, bytes), theirs };
	if (throttle->notes)
		*throttle->notes = (struct throttle_notes){ *setting, next };
	if (next.bytes != setting->bytes && write_high(throttle->dir, next.bytes ?: theirs) == 0)
		*setting = next;
}

void throttle_close(struct throttle *throttle)
{
	close_fd(&throttle->lifeline);
	close_fd(&throttle->guard.fd);
	pages_free(throttle->notes, sizeof(*throttle->notes));
	*throttle = THROTTLE_NONE;
}
