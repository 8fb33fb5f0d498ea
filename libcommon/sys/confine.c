/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/confine.h"

#include <seccomp.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/parse.h"

#define CAPABILITY(name) (UINT64_C(1) << (name))
#define CHECKPOINT_RESTORE 40 /* Linux 5.9; stat() in /proc/PID/map_files needs it */

/* Signals, cgroup files that a user namespace's root owns, and /proc entries of other users' processes. */
#define WATCHING_CAPABILITIES                                                                                \
	(CAPABILITY(CAP_KILL) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_SYS_PTRACE))
/* Also opening the kernel's log, and a watcher's OOM score. */
#define ADMITTING_CAPABILITIES                                                                               \
	(WATCHING_CAPABILITIES | CAPABILITY(CAP_SYSLOG) | CAPABILITY(CAP_SYS_RESOURCE) |                     \
	 CAPABILITY(CHECKPOINT_RESTORE))

/* A name that this architecture or this libseccomp does not know is passed over. */
static const char allowed_calls[] =
	"read pread64 write pwrite64 writev lseek _llseek close close_range openat getdents64 fcntl fcntl64 "
        "flock "
	"dup dup2 dup3 "
	"pipe2 fstat fstat64 newfstatat fstatat64 statx fstatfs fstatfs64 access faccessat readlink "
	"readlinkat faccessat2 "
	"mkdir mkdirat mknodat unlink unlinkat rmdir renameat renameat2 symlinkat fchmod fchown fsync "
	"fallocate "
	"chdir memfd_create mmap mmap2 munmap mremap mprotect madvise brk getrandom "
	"poll ppoll epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2 sendto sendmsg "
	"clock_gettime clock_gettime64 clock_nanosleep clock_nanosleep_time64 setitimer restart_syscall "
	"futex "
	"rt_sigaction rt_sigprocmask rt_sigreturn kill tgkill pidfd_open pidfd_send_signal process_mrelease "
	"clone set_robust_list wait4 waitid setsid exit exit_group "
	"getpid gettid getuid getuid32 geteuid geteuid32 getegid getegid32 capget capset prctl";

/* Whether this process, or one that it was forked from, has loaded the filter. */
static bool filtered;

static int keep_capabilities(uint64_t wanted)
{
	cap_t capabilities = cap_get_proc();
	int r;

	if (!capabilities)
		return last_error();
	cap_clear_flag(capabilities, CAP_INHERITABLE);
	for (cap_value_t value = 0; value < MIN(cap_max_bits(), 64); value++) {
		if (wanted & CAPABILITY(value))
			continue;
		cap_set_flag(capabilities, CAP_EFFECTIVE, 1, &value, CAP_CLEAR);
		cap_set_flag(capabilities, CAP_PERMITTED, 1, &value, CAP_CLEAR);
	}
	r = or_errno(cap_set_proc(capabilities));
	cap_free(capabilities);
	return r;
}

static int add_rules(scmp_filter_ctx filter)
{
	const char *cursor = allowed_calls;
	char name[32];
	int r = 0;

	while (r == 0 && next_word(&cursor, " ", name, sizeof(name))) {
		int call = seccomp_syscall_resolve_name(name);

		if (call >= 0)
			r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
	}
	/* Sockets are for syslog. The ioctls ask about a terminal, or about a pidfd. */
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
		                     SCMP_A0(SCMP_CMP_EQ, AF_UNIX));
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
		                     SCMP_A1(SCMP_CMP_EQ, TCGETS));
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
		                     SCMP_A1(SCMP_CMP_MASKED_EQ, 0xffff, 0xff0b));
	return r;
}

static int load_filter(void)
{
	/* An error rather than death: a call that the list forgot must not cost a container its kill. */
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int r;

	if (!filter)
		return -ENOMEM;
	r = add_rules(filter);
	if (r == 0)
		r = seccomp_load(filter);
	seccomp_release(filter);
	filtered = r == 0;
	return r;
}

int confine(enum confinement level)
{
	int privileges = or_errno(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	int capabilities =
		keep_capabilities(level == CONFINE_WATCHING ? WATCHING_CAPABILITIES : ADMITTING_CAPABILITIES);
	int filter = filtered ? 0 : load_filter();

	return privileges ?: capabilities ?: filter;
}
