/* SPDX-License-Identifier: Apache-2.0 */
/* Processes that misbehave as real ones do. Each prints "ready" once it is in position. */
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/fuse.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define LAST_FD 100 /* an exit closes descriptors from the lowest up */

static void announce(void)
{
	dprintf(STDOUT_FILENO, "ready\n");
}

static void idle(void)
{
	for (;;)
		pause();
}

static long number(const char *text)
{
	return strtol(text, NULL, 10);
}

static void touch(volatile char *pages, size_t size)
{
	for (size_t offset = 0; offset < size; offset += 4096)
		pages[offset] = 1;
}

static char *occupy_with(size_t size, int flags)
{
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	if (pages == MAP_FAILED)
		err(1, "mmap");
	/* Small pages make the exit as slow as a real heap's. */
	madvise(pages, size, MADV_NOHUGEPAGE);
	touch(pages, size);
	return pages;
}

static void occupy(size_t size)
{
	occupy_with(size, 0);
}

static void hold(char **arguments)
{
	occupy((size_t)number(arguments[0]) * MIB);
	announce();
	idle();
}

static void hog(char **arguments)
{
	prctl(PR_SET_NAME, "hog");
	for (int i = 0; i < 2048; i++)
		occupy(MIB);
}

static void hogs(char **arguments)
{
	for (long left = number(arguments[0]); left > 1; left--) {
		if (fork() == 0)
			hog(arguments);
		wait(NULL);
	}
	hog(arguments);
}

/* The kernel drops these locks at a death and refuses a second taker, whatever quietus believes. */
static void witness(char **arguments)
{
	char *gpus = getenv("QUIETUS_ASSIGNED_GPUS");

	if (!gpus || chdir(arguments[0]) < 0)
		errx(1, "no GPUs, or no directory");
	for (const char *gpu; (gpu = strsep(&gpus, ","));)
		if (flock(open(gpu, O_RDONLY), LOCK_EX | LOCK_NB) < 0)
			dprintf(STDOUT_FILENO, "doubled %s\n", gpu);
	announce();
	/* What is left behind takes its time to stop. */
	signal(SIGTERM, SIG_IGN);
	if (fork() == 0)
		usleep((useconds_t)number(arguments[1]) * 1000);
}

static volatile sig_atomic_t warned;

static void note_warning(int signal)
{
	warned = signal;
}

static void leak(char **arguments)
{
	signal(SIGUSR1, note_warning);
	prctl(PR_SET_NAME, getenv("COMM") ?: "leaker");
	while (!warned) {
		occupy(MIB);
		if (arguments[0])
			usleep((useconds_t)number(arguments[0]) * 1000);
	}
	occupy(4 * MIB);
	dprintf(STDOUT_FILENO, "saved\n");
}

static void hugetlb(char **arguments)
{
	prctl(PR_SET_NAME, "hugetlb");
	for (long mib = 0; mib < number(arguments[0]); mib += 2) {
		occupy_with(2 * MIB, MAP_HUGETLB);
		usleep(10000);
	}
	announce();
	idle();
}

static void lazy(char **arguments)
{
	size_t size = (size_t)number(arguments[0]) * MIB;

	/* In pieces, so that little of it is ever plain memory. */
	for (size_t done = 0; done < size; done += MIB) {
		char *pages = occupy_with(MIB, 0);

		if (madvise(pages, MIB, MADV_FREE) < 0)
			err(1, "madvise");
		if (arguments[1])
			touch(pages, MIB);
	}
	announce();
	idle();
}

/* Reading maps the zero page, which costs nothing but its page table. */
static void tables(char **arguments)
{
	size_t size = (size_t)number(arguments[0]) * MIB * 512;
	const volatile char *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		err(1, "mmap");
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	for (size_t offset = 0; offset < size; offset += 2 * MIB)
		(void)pages[offset];
	announce();
	idle();
}

static void dentries(char **arguments)
{
	char path[256];

	for (long i = 0; i < number(arguments[1]); i++) {
		snprintf(path, sizeof(path), "%s/%0200ld", arguments[0], i);
		if (access(path, F_OK) == 0)
			errx(1, "%s exists", path);
	}
}

static void reread(char **arguments)
{
	int fd = open(arguments[0], O_RDONLY);
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	const volatile char *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (pages == MAP_FAILED)
		err(1, "%s", arguments[0]);
	for (size_t offset = 0;; offset = (offset + 4096) % size)
		(void)pages[offset];
}

static void hang(char **arguments)
{
	struct stat status;

	prctl(PR_SET_NAME, getenv("COMM") ?: "hung-worker");
	if (arguments[1] && open(arguments[1], O_RDONLY) < 0)
		err(1, "%s", arguments[1]);
	announce();
	if (!getenv("KEEP_OUTPUT")) {
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
	}
	stat(arguments[0], &status);
}

static void hop(char **arguments)
{
	signal(SIGCHLD, SIG_IGN);
	for (long i = 0; i < number(arguments[0]); i++)
		if (fork() == 0)
			while (1)
				if (fork() > 0)
					_exit(0);
	announce();
	idle();
}

static void *outlive_leader(void *unused)
{
	announce();
	idle();
	return NULL;
}

static void behead(char **arguments)
{
	pthread_t thread;

	if (arguments[0] && open(arguments[0], O_RDONLY) < 0)
		err(1, "%s", arguments[0]);
	if (pthread_create(&thread, NULL, outlive_leader, NULL) != 0)
		errx(1, "cannot start a thread");
	syscall(SYS_exit, 0);
}

static void *pass_on(void *unused)
{
	pthread_t next;

	while (pthread_create(&next, NULL, pass_on, NULL) != 0)
		usleep(100);
	pthread_detach(pthread_self());
	return NULL;
}

static void relay(char **arguments)
{
	announce();
	pass_on(NULL);
	pthread_exit(NULL);
}

static void map(char **arguments)
{
	int fd = open(arguments[0], O_RDONLY);

	if (fd < 0 || mmap(NULL, MIB, PROT_READ, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		err(1, "%s", arguments[0]);
	close(fd);
	announce();
	idle();
}

static void trace(char **arguments)
{
	if (ptrace(PTRACE_SEIZE, (pid_t)number(arguments[0]), NULL, PTRACE_O_TRACEEXIT) < 0)
		err(1, "ptrace");
	announce();
	idle();
}

static void stop_at_fork(char **arguments)
{
	pid_t pid = (pid_t)number(arguments[0]);
	unsigned long child;
	int status;

	if (ptrace(PTRACE_SEIZE, pid, NULL, PTRACE_O_TRACEFORK) < 0)
		err(1, "ptrace");
	announce();
	while (waitpid(pid, &status, 0) > 0 && status >> 16 != PTRACE_EVENT_FORK)
		ptrace(PTRACE_CONT, pid, NULL, (long)WSTOPSIG(status));
	if (ptrace(PTRACE_GETEVENTMSG, pid, NULL, &child) < 0)
		err(1, "ptrace");
	kill(pid, SIGSTOP);
	kill((pid_t)child, SIGSTOP);
	dprintf(STDOUT_FILENO, "%lu\n", child);
}

/* Leaves a child in another process's PID namespace, and never reaps it. */
static void neglect(char **arguments)
{
	char path[64];
	int namespace;

	snprintf(path, sizeof(path), "/proc/%s/ns/pid", arguments[0]);
	namespace = open(path, O_RDONLY);
	if (namespace < 0 || setns(namespace, CLONE_NEWPID) < 0)
		err(1, "%s", path);
	if (fork() == 0) {
		prctl(PR_SET_NAME, "neglected");
		announce();
	}
	idle();
}

static void usurp(char **arguments)
{
	pid_t pid = (pid_t)number(arguments[0]);
	struct clone_args request = { .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1 };
	long child = syscall(SYS_clone3, &request, sizeof(request));

	if (child < 0)
		err(1, "cannot start process %d", pid);
	if (child == 0) {
		announce();
		idle();
	}
	wait(NULL);
}

static void call_what_is_forbidden(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, steps }) < 0)
		err(1, "cannot load the filter");
	syscall(SYS_getppid);
}

static void fail_now(const char *how)
{
	static char *volatile nowhere = (char *)8;

	if (strcmp(how, "segv") == 0)
		*nowhere = 1;
	else if (strcmp(how, "bus") == 0)
		touch(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0), 1);
	else if (strcmp(how, "abort") == 0)
		abort();
	else if (strcmp(how, "seccomp") == 0)
		call_what_is_forbidden();
	exit(1);
}

/* As tini waits: the signal has no handler, and is not shown as blocked meanwhile. */
static void await_signal(int signal)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, signal);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	announce();
	sigwait(&signals, &signal);
}

static void fail(char **arguments)
{
	prctl(PR_SET_NAME, getenv("COMM") ?: "failer");
	if (!arguments[1])
		await_signal(SIGUSR1);
	fail_now(arguments[0]);
}

static void slow_stop(char **arguments)
{
	for (;;)
		await_signal(SIGTERM);
}

static void reply(int fuse, uint64_t unique, const void *body, size_t size)
{
	struct fuse_out_header header = { .len = (uint32_t)(sizeof(header) + size), .unique = unique };
	const struct iovec parts[] = { { &header, sizeof(header) }, { (void *)body, size } };

	if (writev(fuse, parts, 2) < 0)
		err(1, "cannot answer the kernel");
}

/* A file system that can be mounted and bound, and whose "file" can be opened. The rest gets no answer. */
static void deadfs(char **arguments)
{
	static const struct fuse_init_out hello = { .major = 7, .minor = 31, .max_write = 4096 };
	static const struct fuse_attr_out root = { .attr = { .ino = FUSE_ROOT_ID, .mode = S_IFDIR | 0755 } };
	static const struct fuse_statfs_out space = { .st = { .bsize = 4096, .namelen = 255 } };
	static const struct fuse_entry_out file = { .nodeid = 2,
		                                    .attr = { .ino = 2, .size = 1, .mode = S_IFREG | 0644 } };
	static const struct fuse_open_out opened = { .open_flags = FOPEN_DIRECT_IO };
	static union {
		struct fuse_in_header header;
		char bytes[MIB];
	} request;
	int fuse = open("/dev/fuse", O_RDWR);
	char options[128];

	snprintf(options, sizeof(options), "allow_other,user_id=0,group_id=0,rootmode=40000,fd=%d", fuse);
	if (fuse < 0 || mount("deadfs", arguments[0], "fuse.deadfs", 0, options) < 0)
		err(1, "cannot mount %s", arguments[0]);
	while (read(fuse, &request, sizeof(request)) > 0)
		if (request.header.opcode == FUSE_GETATTR && request.header.nodeid == FUSE_ROOT_ID) {
			reply(fuse, request.header.unique, &root, sizeof(root));
		} else if (request.header.opcode == FUSE_STATFS) {
			reply(fuse, request.header.unique, &space, sizeof(space));
		} else if (request.header.opcode == FUSE_ACCESS) {
			reply(fuse, request.header.unique, NULL, 0);
		} else if (request.header.opcode == FUSE_LOOKUP &&
		           strcmp(request.bytes + sizeof(request.header), "file") == 0) {
			reply(fuse, request.header.unique, &file, sizeof(file));
		} else if (request.header.opcode == FUSE_OPEN) {
			reply(fuse, request.header.unique, &opened, sizeof(opened));
		} else if (request.header.opcode == FUSE_INIT) {
			reply(fuse, request.header.unique, &hello, sizeof(hello));
			/* It inherits /dev/fuse, so the connection outlives this process. */
			if (arguments[1] && fork() == 0) {
				dup2(fuse, LAST_FD);
				close(fuse);
				_exit(execvp(arguments[1], arguments + 1));
			}
			announce();
		}
}

static const struct {
	const char *name, *usage;
	int required;
	void (*run)(char **arguments);
} modes[] = {
	{ "hold", "MIB: keeps that much memory", 1, hold },
	{ "hog", ": takes memory until it is killed", 0, hog },
	{ "hogs", "COUNT: one hog after another, and itself as the last", 1, hogs },
	{ "witness", "DIRECTORY MS: locks a file for each of its GPUs, and leaves a child with them", 2,
	  witness },
	{ "leak", "[MS]: takes a MiB every MS until SIGUSR1, and then 4 more to print \"saved\"", 0, leak },
	{ "hugetlb", "MIB: keeps that much in the host's reserved huge pages", 1, hugetlb },
	{ "lazy", "MIB [again]: gives that much up with MADV_FREE, and may use it again", 1, lazy },
	{ "tables", "MIB: keeps that much in page tables", 1, tables },
	{ "dentries", "DIRECTORY COUNT: looks up that many missing files", 2, dentries },
	{ "reread", "FILE: maps it, and reads its pages round and round", 1, reread },
	{ "hang", "PATH [DEVICE]: opens DEVICE and blocks on PATH; see COMM and KEEP_OUTPUT", 1, hang },
	{ "hop", "COUNT: processes that each fork and exit without end", 1, hop },
	{ "behead", "[DEVICE]: the main thread exits and another lives on", 0, behead },
	{ "relay", ": the main thread exits, and each other starts the next and exits", 0, relay },
	{ "map", "DEVICE: maps it and closes the descriptor", 1, map },
	{ "trace", "PID: stops the process at its exit", 1, trace },
	{ "stop-at-fork", "PID: stops it and its next child, whose pid it prints", 1, stop_at_fork },
	{ "neglect", "PID: puts a child in its PID namespace and never reaps it", 1, neglect },
	{ "usurp", "PID: starts an idle child with that pid", 1, usurp },
	{ "fail", "segv|bus|abort|seccomp|exit [now]: dies that way at SIGUSR1", 1, fail },
	{ "slow-stop", ": takes each SIGTERM with sigwait(), and goes on", 0, slow_stop },
	{ "deadfs", "DIRECTORY [COMMAND...]: mounts a file system whose users cannot be killed", 1, deadfs },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++)
		if (argc >= 2 + modes[i].required && strcmp(argv[1], modes[i].name) == 0) {
			modes[i].run(argv + 2);
			return 0;
		}
	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++)
		fprintf(stderr, "workload %s %s\n", modes[i].name, modes[i].usage);
	return 2;
}
