/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/child.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/parse.h"
#include "base/text.h"
#include "sys/clock.h"
#include "sys/file.h"
#include "sys/procfs.h"

#define YIELD_STEP_MS 2
#define YIELD_LIMIT_MS 100

static void close_between(unsigned first, unsigned last)
{
	cleanup_dir struct dir fds = { .fd = -1 };

	if (first > last || syscall(SYS_close_range, first, last, 0) == 0)
		return;
	dir_open(&fds, AT_FDCWD, "/proc/self/fd");
	for (int fd; (fd = dir_next_pid(&fds));)
		if ((unsigned)fd >= first && (unsigned)fd <= last && fd != fds.fd)
			close(fd);
}

void close_other_fds(const int *keep, size_t keep_count)
{
	for (int first = STDERR_FILENO + 1;;) {
		int next_kept = INT_MAX;

		for (size_t i = 0; i < keep_count; i++)
			if (keep[i] >= first)
				next_kept = MIN(next_kept, keep[i]);
		close_between((unsigned)first, (unsigned)next_kept - 1);
		if (next_kept == INT_MAX)
			return;
		first = next_kept + 1;
	}
}

void ensure_stdio(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return;
}

void detach_stdio(void)
{
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (null < 0 || dup2(null, fd) < 0)
			close(fd);
	if (null > STDERR_FILENO)
		close(null);
}

void reset_signals(void)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static void die_after(uint64_t ms)
{
	struct itimerval timer = { .it_value = { (time_t)(ms / SECOND_MS), (long)(ms % SECOND_MS) * 1000 } };
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	signal(SIGALRM, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &alarm, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
}

int helper_start(struct helper *helper, uint64_t limit_ms, void (*job)(void *), void *argument,
                 const int *keep, size_t keep_count)
{
	int ends[2], kept[HELPER_KEEP_MAX + 1];
	pid_t pid;

	if (keep_count > HELPER_KEEP_MAX)
		return -E2BIG;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	pid = or_errno(fork());
	if (pid == 0) {
		for (size_t i = 0; i < keep_count; i++)
			kept[i] = keep[i];
		kept[keep_count] = ends[1];
		close_other_fds(kept, keep_count + 1);
		detach_stdio();
		die_after(limit_ms);
		job(argument);
		_exit(0);
	}
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return pid;
	}
	*helper = (struct helper){ .pid = pid, .fd = ends[0], .deadline_ms = now_ms() + limit_ms };
	return 0;
}

static bool helper_ended(const struct helper *helper, uint64_t deadline_ms)
{
	struct pollfd ended = { .fd = helper->fd };
	int r;

	do
		r = poll(&ended, 1, timeout_until(deadline_ms));
	while (r < 0 && errno == EINTR);
	return r > 0;
}

bool helper_collect(struct helper *helper)
{
	if (!helper_is_running(helper) || (!helper_ended(helper, 0) && now_ms() < helper->deadline_ms))
		return false;
	close_fd(&helper->fd);
	return true;
}

bool helper_wait(struct helper *helper)
{
	bool ended = helper_ended(helper, helper->deadline_ms);

	close_fd(&helper->fd);
	if (ended)
		waitpid(helper->pid, NULL, 0);
	return ended;
}

static bool helper_is_runnable(const struct helper *helper)
{
	cleanup_close int dir = proc_open(helper->pid);
	struct task_status status;

	return task_status_read(dir, ".", &status) == 0 && status.state == 'R';
}

void helper_yield(struct helper *helper)
{
	uint64_t limit_ms = now_ms() + YIELD_LIMIT_MS;

	while (helper_is_running(helper) && !helper_ended(helper, now_ms() + YIELD_STEP_MS) &&
	       helper_is_runnable(helper) && now_ms() < limit_ms)
		;
	close_fd(&helper->fd);
}

int fork_detached(void)
{
	pid_t middle = or_errno(fork());
	int status = 0;

	if (middle < 0)
		return middle;
	if (middle == 0) {
		pid_t last;

		setsid();
		last = or_errno(fork());
		if (last != 0)
			_exit(last < 0 ? -last : 0);
		return 0;
	}
	while (waitpid(middle, &status, 0) < 0 && errno == EINTR)
		;
	if (status != 0)
		return WIFEXITED(status) ? -WEXITSTATUS(status) : -ECHILD;
	return 1;
}

void wait_for_children(uint64_t limit_ms)
{
	for (uint64_t began = now_ms(); waitpid(-1, NULL, WNOHANG) >= 0 && now_ms() - began < limit_ms;)
		sleep_ms(backoff_ms(now_ms() - began, 100));
}

static bool is_other_program(const char *path)
{
	struct stat found, self;

	if (stat(path, &found) < 0 || !S_ISREG(found.st_mode) || !(found.st_mode & 0111))
		return false;
	return stat("/proc/self/exe", &self) < 0 || self.st_dev != found.st_dev ||
	       self.st_ino != found.st_ino;
}

static bool search(const char *directories, const char *name, char *path, size_t size)
{
	char directory[PATH_MAX];

	while (directories && next_word(&directories, ":", directory, sizeof(directory)))
		if (directory[0] == '/' && string_format(path, size, "%s/%s", directory, name) &&
		    is_other_program(path))
			return true;
	return false;
}

int find_program(const char *name, char *path, size_t size)
{
	if (strchr(name, '/'))
		return string_copy(path, size, name) && is_other_program(path) ? 0 : -ENOENT;
	return search(getenv("PATH"), name, path, size) || search(SYSTEM_PATH, name, path, size) ? 0
	                                                                                         : -ENOENT;
}

char *program_read_output(struct arena *arena, int fd)
{
	char *text = NULL;

	lseek(fd, 0, SEEK_SET);
	return file_load(arena, fd, 16 * MIB, &text, NULL) < 0 ? NULL : string_trim(text);
}

void program_exec(const char *const *argv, const int *stdio)
{
	if (stdio)
		detach_stdio();
	for (int fd = STDIN_FILENO; stdio && fd <= STDERR_FILENO; fd++)
		if (stdio[fd] >= 0)
			dup2(stdio[fd], fd);
	close_other_fds(NULL, 0);
	reset_signals();
	execv(argv[0], (char *const *)argv);
	_exit(errno == ENOENT ? 127 : 126);
}

int program_run(const char *const *argv, const int *stdio)
{
	pid_t pid = fork();
	int status = 0;

	if (pid == 0)
		program_exec(argv, stdio);
	return pid < 0 || waitpid(pid, &status, 0) < 0 ? last_error() : status;
}

int program_wait(pid_t pid, uint64_t limit_ms)
{
	int status = -ECHILD;

	for (uint64_t began = now_ms(); pid > 0 && waitpid(pid, &status, WNOHANG) == 0;) {
		if (now_ms() - began >= limit_ms) {
			kill(-pid, SIGKILL);
			return -ETIMEDOUT;
		}
		sleep_ms(backoff_ms(now_ms() - began, 50));
	}
	return status;
}

int program_output(struct arena *arena, const char *const *argv, uint64_t limit_ms, char **ret,
                   struct error *error)
{
	cleanup_close int out = memory_file("", 0), err = memory_file("", 0);
	pid_t pid = out < 0 || err < 0 ? -1 : fork();
	const char *words;
	int status;

	if (pid == 0) {
		setsid();
		program_exec(argv, (int[]){ -1, out, err });
	}
	status = program_wait(pid, limit_ms);
	if (status == -ETIMEDOUT)
		return fail(error, status, "%s did not answer within %u s", argv[0],
		            (unsigned)(limit_ms / SECOND_MS));
	if (status == 0 && (*ret = program_read_output(arena, out)))
		return 0;
	words = program_read_output(arena, err) ?: "";
	return fail(error, -EIO, "%s failed%s%s", argv[0], words[0] ? ": " : "",
	            strrchr(words, '\n') ? strrchr(words, '\n') + 1 : words);
}
