/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Prints the system call filter that confine.c loads. libseccomp compiles it here, during the build, because
 * it crashes when an allocation fails, and a kill must not depend on one. With --names it prints the names of
 * the system calls, for the same reason.
 */
#include <asm/termbits.h>
#include <err.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/util.h"

/* A name that this architecture or this libseccomp does not know is passed over. */
static char allowed_calls[] =
	/* Descriptors */
	"read pread64 write pwrite64 writev lseek _llseek close close_range dup dup2 dup3 pipe2 "
	"fcntl fcntl64 flock memfd_create eventfd2 sendto sendmsg recvmsg "
	"poll ppoll epoll_create1 epoll_ctl epoll_wait epoll_pwait inotify_init1 inotify_add_watch "
	/* Files */
	"openat openat2 getdents64 fstat fstat64 newfstatat fstatat64 statx statfs statfs64 fstatfs "
	"fstatfs64 "
	"chdir access faccessat faccessat2 readlink readlinkat mkdir mkdirat mknodat symlinkat "
	"unlink unlinkat rmdir renameat renameat2 fchmod fchown fsync fallocate ftruncate ftruncate64 "
	"utimensat "
	/* Memory and time */
	"mmap mmap2 munmap mremap mprotect madvise brk futex getrandom setitimer restart_syscall "
	"clock_gettime clock_gettime64 clock_nanosleep clock_nanosleep_time64 "
	/* Processes */
	"rt_sigaction rt_sigprocmask rt_sigreturn kill tgkill pidfd_open pidfd_getfd pidfd_send_signal "
	"process_mrelease kcmp set_robust_list wait4 waitid setsid exit exit_group clone sched_getattr "
	"sched_setattr "
	"getpid getppid getsid gettid getuid getuid32 geteuid geteuid32 getegid getegid32 capget capset "
	"prctl";

static void check(int r)
{
	if (r < 0)
		errx(EXIT_FAILURE, "libseccomp: %s", strerror(-r));
}

static void add_rules(scmp_filter_ctx filter)
{
	for (char *rest = allowed_calls, *name; (name = strsep(&rest, " "));) {
		int call = seccomp_syscall_resolve_name(name);

		if (call >= 0)
			check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0));
	}
	/* Sockets are for syslog, and for a child to hand a pipe back. The ioctls ask about a terminal, or
	 * about a pidfd. */
	check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_EQ, AF_UNIX)));
	check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1,
	                       SCMP_A0(SCMP_CMP_EQ, AF_UNIX)));
	check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, SCMP_A1(SCMP_CMP_EQ, TCGETS)));
#ifdef TCGETS2 /* glibc uses it from 2.42, on the architectures that have it */
	check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, SCMP_A1(SCMP_CMP_EQ, TCGETS2)));
#endif
	check(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
	                       SCMP_A1(SCMP_CMP_MASKED_EQ, 0xffff, 0xff0b)));
}

#define NAMED_CALLS 1024

/* As a list for choice_name(), with "-" for a number that has no name. */
static void print_names(void)
{
	printf("#define NATIVE_ARCHITECTURE %#xU\n#define SYSTEM_CALL_NAMES \"", seccomp_arch_native());
	for (int call = 0; call < NAMED_CALLS; call++) {
		char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call);

		printf("%s%s", call > 0 ? "|" : "", name ?: "-");
		free(name);
	}
	puts("\"");
}

static void print_filter(void)
{
	/* An error rather than death: a call that the list forgot must not cost a container its kill. */
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	struct sock_filter step;
	int ends[2];

	if (!filter || pipe(ends) < 0)
		err(EXIT_FAILURE, "cannot begin a filter");
	/* As a tree, which the kernel loads faster: it first runs the filter once for every call. */
	check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2));
	add_rules(filter);
	check(seccomp_export_bpf(filter, ends[1]));
	seccomp_release(filter);
	close(ends[1]);
	while (read(ends[0], &step, sizeof(step)) == sizeof(step))
		printf("{ %#x, %u, %u, %#x },\n", step.code, step.jt, step.jf, step.k);
	close(ends[0]);
}

int main(int argc, char **argv)
{
	if (argc > 1 && streq(argv[1], "--names"))
		print_names();
	else
		print_filter();
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
