/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/child.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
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

/* Each entry is -1 for /dev/null, the descriptor's own number to keep it, or one above standard error. */
static void redirect_stdio(const int stdio[3])
{
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(stdio[fd] >= 0 ? stdio[fd] : null, fd) < 0)
			close(fd);
	if (null > STDERR_FILENO)
		close(null);
}

void detach_stdio(void)
{
	redirect_stdio((int[]){ -1, -1, -1 });
}

void reset_signals(void)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

pid_t child_fork(unsigned flags)
{
	pid_t parent = flags & CHILD_DIES_WITH_PARENT ? getpid() : 0, pid = or_errno(fork());

	if (pid != 0)
		return pid;
	if (flags & CHILD_OWN_SESSION)
		setsid();
	if (flags & CHILD_OWN_GROUP)
		setpgid(0, 0);
	if (flags & CHILD_DIES_WITH_PARENT) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != parent)
			_exit(EXIT_FAILURE);
	}
	return 0;
}

int fork_detached(void)
{
	pid_t middle = child_fork(CHILD_OWN_SESSION);
	int status = 0;

	if (middle < 0)
		return middle;
	if (middle == 0) {
		pid_t last = child_fork(0);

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

void *helper_share(struct helper *helper, size_t size)
{
	pages_free(helper->result, helper->result_size);
	helper->result = pages_new_shared(size);
	helper->result_size = size;
	return helper->result;
}

void helper_done(struct helper *helper)
{
	close_fd(&helper->fd);
	pages_free(helper->result, helper->result_size);
	helper->result = NULL;
}

int helper_start(struct helper *helper, uint64_t limit_ms, void (*function)(void *), void *argument,
                 const int *keep, size_t keep_count)
{
	int ends[2], kept[HELPER_KEEP_MAX + 1];
	pid_t pid;

	if (keep_count > HELPER_KEEP_MAX)
		return -E2BIG;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	pid = child_fork(0);
	if (pid == 0) {
		for (size_t i = 0; i < keep_count; i++)
			kept[i] = keep[i];
		kept[keep_count] = ends[1];
		close_other_fds(kept, keep_count + 1);
		detach_stdio();
		die_after(limit_ms);
		function(argument);
		_exit(0);
	}
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return pid;
	}
	helper->pid = pid;
	helper->fd = ends[0];
	helper->deadline_ms = now_ms() + limit_ms;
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
	bool ended = helper_is_running(helper) && helper_ended(helper, helper->deadline_ms);

	close_fd(&helper->fd);
	if (ended)
		waitpid(helper->pid, NULL, 0);
	return ended;
}

static bool has_state(const struct helper *helper, const char *states)
{
	cleanup_close int dir = proc_open(helper->pid);
	struct task_status status;

	return task_status_read(dir, ".", &status) == 0 && strchr(states, status.state);
}

bool helper_is_blocked(const struct helper *helper)
{
	return has_state(helper, "SD");
}

void helper_yield(struct helper *helper)
{
	uint64_t limit_ms = now_ms() + YIELD_LIMIT_MS;

	while (helper_is_running(helper) && !helper_ended(helper, now_ms() + YIELD_STEP_MS) &&
	       has_state(helper, "R") && now_ms() < limit_ms)
		;
	close_fd(&helper->fd);
}

static bool is_other_program(const char *path)
{
	struct stat found, self;

	if (stat(path, &found) < 0 || !S_ISREG(found.st_mode) || !(found.st_mode & 0111))
		return false;
	return stat("/proc/self/exe", &self) < 0 || self.st_dev != found.st_dev ||
	       self.st_ino != found.st_ino;
}

/* Root must not run whatever lies in the directory that it happens to be in. */
static bool is_installed_program(const char *path)
{
	return path[0] == '/' && is_other_program(path);
}

static bool can_execute(const char *path)
{
	struct stat found;

	return stat(path, &found) == 0 && S_ISREG(found.st_mode) && access(path, X_OK) == 0;
}

/* An empty entry is the current directory. */
static bool search(const char *directories, const char *name, bool (*fits)(const char *path), char *path,
                   size_t size)
{
	while (directories) {
		int length = (int)strcspn(directories, ":");

		if (string_format(path, size, "%.*s%s%s", length, directories, length ? "/" : "", name) &&
		    fits(path))
			return true;
		directories = directories[length] ? directories + length + 1 : NULL;
	}
	return false;
}

int find_program(const char *name, char *path, size_t size)
{
	if (strchr(name, '/'))
		return string_copy(path, size, name) && is_other_program(path) ? 0 : -ENOENT;
	if (search(getenv("PATH"), name, is_installed_program, path, size))
		return 0;
	return search(SYSTEM_PATH, name, is_installed_program, path, size) ? 0 : -ENOENT;
}

bool command_exists(const char *name)
{
	char path[PATH_MAX];

	if (strchr(name, '/'))
		return can_execute(name);
	return search(getenv("PATH") ?: "/bin:/usr/bin", name, can_execute, path, sizeof(path));
}

char *program_read_output(struct arena *arena, int fd)
{
	char *text = NULL;

	lseek(fd, 0, SEEK_SET);
	return file_load(arena, fd, 16 * MIB, &text, NULL) < 0 ? NULL : string_trim(text);
}

static _Noreturn void execute(const char *path, const char *const *argv, const int *stdio)
{
	if (stdio)
		redirect_stdio(stdio);
	close_other_fds(NULL, 0);
	reset_signals();
	execv(path, (char *const *)argv);
	_exit(errno == ENOENT ? 127 : 126);
}

void program_exec(const char *const *argv, const int *stdio)
{
	execute(argv[0], argv, stdio);
}

pid_t program_spawn(const struct program *program)
{
	pid_t pid = child_fork(program->flags);

	if (pid != 0)
		return pid;
	if (program->prepare)
		program->prepare(program->argument);
	execute(program->path ?: program->argv[0], program->argv, program->stdio);
}

int program_wait(const struct program *program, pid_t pid)
{
	uint64_t began = now_ms();
	int status = 0, r;

	if (pid < 0)
		return pid;
	while ((r = or_errno(waitpid(pid, &status, program->limit_ms ? WNOHANG : 0))) == 0) {
		if (now_ms() - began >= program->limit_ms) {
			kill(-pid, SIGKILL);
			return -ETIMEDOUT;
		}
		sleep_ms(backoff_ms(now_ms() - began, 50));
	}
	return r < 0 ? r : status;
}

int program_run(const struct program *program)
{
	return program_wait(program, program_spawn(program));
}

int program_output(struct arena *arena, const char *const *argv, uint64_t limit_ms, char **ret,
                   struct error *error)
{
	cleanup_close int out = memory_file("", 0), err = memory_file("", 0);
	const struct program program = { argv, (int[]){ -1, out, err }, CHILD_OWN_SESSION, limit_ms };
	int status = out < 0 || err < 0 ? -EIO : program_run(&program);
	const char *words;

	if (status == -ETIMEDOUT)
		return fail(error, status, "%s did not answer within %u s", argv[0],
		            (unsigned)(limit_ms / SECOND_MS));
	if (status == 0 && (*ret = program_read_output(arena, out)))
		return 0;
	words = program_read_output(arena, err) ?: "";
	return fail(error, -EIO, "%s failed%s%s", argv[0], words[0] ? ": " : "",
	            strrchr(words, '\n') ? strrchr(words, '\n') + 1 : words);
}
