/* SPDX-License-Identifier: Apache-2.0 */
/* Linked into test copies of the programs, with --wrap for each call below, to fail as the plan says. */
#include <linux/magic.h>
#include <signal.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unwind.h>

#include "base/text.h"
#include "plan.h"

/* The faults that a call can meet. */
#define MEMORY (1U << FAULT_MEMORY)
#define READS (1U << FAULT_IO_ERROR)
#define OPENS (1U << FAULT_DESCRIPTORS)
#define ACTS (1U << FAULT_SIGKILL)
#define FORKS (1U << FAULT_FORK | ACTS)
#define REMOVES (READS | ACTS)
#define WRITES (1U << FAULT_NO_SPACE | REMOVES)

extern const char __ehdr_start[];
static struct plan *plan;

__attribute__((constructor)) static void join_plan(void)
{
	plan = plan_map(0);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *text)
{
	if (_Unwind_GetIP(frame))
		text_addf(text, " %zx", (size_t)(_Unwind_GetIP(frame) - 1 - (uintptr_t)__ehdr_start));
	return _URC_NO_REASON;
}

static bool has_had_its_turn(uint64_t site)
{
	for (unsigned i = 0; i < plan->site_count; i++)
		if (plan->sites[i] == site)
			return true;
	return plan->site_count == SITES_MAX;
}

static bool is_its_turn(const char *call)
{
	char place[sizeof(plan->failed)];
	struct text text = TEXT(place);
	uint64_t site;

	if (plan->fired)
		return plan->lasting;
	if (plan->nth && __atomic_add_fetch(&plan->calls, 1, __ATOMIC_SEQ_CST) != plan->nth)
		return false;
	text_addf(&text, "%s in %s, stack", call, program_invocation_short_name);
	_Unwind_Backtrace(add_frame, &text);
	site = string_hash(HASH_SEED, place);
	if ((!plan->nth && has_had_its_turn(site)) ||
	    __atomic_exchange_n(&plan->fired, true, __ATOMIC_SEQ_CST))
		return false;
	if (!plan->nth)
		plan->sites[plan->site_count++] = site;
	COPY(plan->failed, place);
	return true;
}

/* The sweep keeps both state directories and the bundles on tmpfs. */
static bool is_stored(int fd)
{
	struct statfs filesystem;
	struct stat status;

	return fd == AT_FDCWD ||
	       (fstatfs(fd, &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC &&
	        fstat(fd, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)));
}

static bool must_fail(const char *call, unsigned faults, int fd)
{
	static const int errors[] = {
		[FAULT_MEMORY] = ENOMEM,      [FAULT_NO_SPACE] = ENOSPC, [FAULT_IO_ERROR] = EIO,
		[FAULT_DESCRIPTORS] = EMFILE, [FAULT_FORK] = EAGAIN,     [FAULT_SIGKILL] = 0
	};
	static bool inside; /* the unwinder may allocate */
	enum fault fault = plan && !plan->paused && !inside ? plan->fault : FAULT_NONE;
	int saved = errno;
	bool failing;

	if (!(faults & 1U << fault))
		return false;
	inside = true;
	failing =
		((fault != FAULT_NO_SPACE && fault != FAULT_IO_ERROR) || is_stored(fd)) && is_its_turn(call);
	if (failing && fault == FAULT_SIGKILL)
		kill(getpid(), SIGKILL);
	inside = false;
	errno = failing ? errors[fault] : saved;
	return failing;
}

#define WRAP_OR(failure, type, name, faults, fd, parameters, arguments)                                      \
	type __real_##name parameters, __wrap_##name parameters;                                             \
	type __wrap_##name parameters                                                                        \
	{                                                                                                    \
		return must_fail(#name, faults, fd) ? (failure) : __real_##name arguments;                   \
	}
#define WRAP(...) WRAP_OR(-1, __VA_ARGS__)

/* clang-format off */
typedef void *pointer;
WRAP_OR(NULL, pointer, malloc, MEMORY, -1, (size_t size), (size))
WRAP_OR(NULL, pointer, calloc, MEMORY, -1, (size_t count, size_t size), (count, size))
WRAP_OR(NULL, pointer, realloc, MEMORY, -1, (void *old, size_t size), (old, size))
WRAP_OR(MAP_FAILED, pointer, mmap64, MEMORY, -1, (void *at, size_t size, int protection, int flags, int fd, off_t offset),
	(at, size, protection, flags, fd, offset))

WRAP(int, openat64, OPENS | (flags & O_CREAT ? WRITES : 0), dir, (int dir, const char *path, int flags, mode_t mode),
	(dir, path, flags, mode))
WRAP(int, open64, OPENS, -1, (const char *path, int flags, mode_t mode), (path, flags, mode))
WRAP(int, dup, OPENS, -1, (int fd), (fd))
WRAP(int, pipe2, OPENS, -1, (int ends[2], int flags), (ends, flags))
WRAP(int, socket, OPENS, -1, (int domain, int type, int protocol), (domain, type, protocol))
WRAP(int, socketpair, OPENS, -1, (int domain, int type, int protocol, int ends[2]), (domain, type, protocol, ends))
WRAP(int, accept4, OPENS, -1, (int fd, void *address, socklen_t *size, int flags), (fd, address, size, flags))
WRAP(int, epoll_create1, OPENS, -1, (int flags), (flags))
WRAP(int, eventfd, OPENS, -1, (unsigned value, int flags), (value, flags))
WRAP(int, signalfd, OPENS, -1, (int fd, const sigset_t *signals, int flags), (fd, signals, flags))
WRAP(int, memfd_create, OPENS, -1, (const char *name, unsigned flags), (name, flags))

WRAP(ssize_t, read, READS, fd, (int fd, void *data, size_t size), (fd, data, size))
WRAP(ssize_t, getdents64, READS, fd, (int fd, void *data, size_t size), (fd, data, size))
WRAP(ssize_t, readlinkat, READS, dir, (int dir, const char *path, char *data, size_t size), (dir, path, data, size))
WRAP(ssize_t, write, WRITES, fd, (int fd, const void *data, size_t size), (fd, data, size))
WRAP(ssize_t, pwrite64, WRITES, fd, (int fd, const void *data, size_t size, off_t offset), (fd, data, size, offset))
WRAP(int, fallocate64, WRITES, fd, (int fd, int mode, off_t offset, off_t size), (fd, mode, offset, size))
WRAP(int, fsync, WRITES, fd, (int fd), (fd))
WRAP(int, mkdirat, WRITES, dir, (int dir, const char *path, mode_t mode), (dir, path, mode))
WRAP(int, mkfifoat, WRITES, dir, (int dir, const char *path, mode_t mode), (dir, path, mode))
WRAP(int, symlinkat, WRITES, dir, (const char *target, int dir, const char *path), (target, dir, path))
WRAP(int, renameat, WRITES, dir, (int old_dir, const char *old, int dir, const char *path), (old_dir, old, dir, path))
WRAP(int, unlinkat, REMOVES, dir, (int dir, const char *path, int flags), (dir, path, flags))

WRAP(pid_t, fork, FORKS, -1, (void), ())
WRAP(int, flock, ACTS, -1, (int fd, int operation), (fd, operation))
WRAP(int, kill, signal ? ACTS : 0, -1, (pid_t pid, int signal), (pid, signal))
WRAP(long, syscall, number == SYS_pidfd_open ? OPENS : number == SYS_pidfd_send_signal ? ACTS : 0, -1,
	(long number, long a, long b, long c, long d, long e), (number, a, b, c, d, e))
/* clang-format on */

typeof(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	int r = __real_clock_gettime(clock, time);

	if (plan && clock == CLOCK_REALTIME)
		time->tv_sec += plan->wall_clock_shift_s;
	return r;
}
