/* SPDX-License-Identifier: Apache-2.0 */
#include "restore.h"

#include <limits.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/text.h"
#include "format/oci.h"
#include "lifecycle/admit.h"
#include "sys/child.h"
#include "sys/clock.h"
#include "sys/process.h"

#define POLL_MAX_MS 200

/* `option` may be NULL. */
static bool ask_runtime(const struct command_line *line, const char *runtime, const char *command,
                        const char *option, int output)
{
	const char *argv[7] = { runtime, "--root", line->root }, **next = argv + (line->root[0] ? 3 : 1);

	*next++ = command;
	if (option)
		*next++ = option;
	next[0] = line->id;
	next[1] = NULL;
	return program_run(&(struct program){ argv, (int[]){ -1, output, -1 } }) == 0;
}

/* If the id is in use, the runtime is about to say so, and the container is somebody else's. */
bool restore_needs_supervision(const struct command_line *line, const char *runtime)
{
	return streq(line->command, "restore") && line->id && !line->help && !getenv(SUPERVISED_VARIABLE) &&
	       !streq(base_name(runtime), "runc") && !ask_runtime(line, runtime, "state", NULL, -1);
}

/* Gives -EAGAIN while the runtime has no such container. */
static int supervise(const struct command_line *line, const char *runtime, struct error *error)
{
	cleanup_close int state = memory_file("", 0), refusal = memory_file("", 0);
	char root[PATH_MAX], text[sizeof(error->text)] = "";

	if (state < 0 || refusal < 0 || !ask_runtime(line, runtime, "state", NULL, state) ||
	    lseek(state, 0, SEEK_SET) < 0)
		return -EAGAIN;
	FORMAT(root, "--root=%s", line->root);
	if (program_run(&(struct program){ (const char *[]){ HOOK_PATH, "prestart", root, NULL },
	                                   (int[]){ state, -1, refusal } }) == 0)
		return 0;
	ask_runtime(line, runtime, "delete", "--force", -1);
	file_reread(refusal, text, sizeof(text));
	return fail(error, -EPERM, "%s",
	            skip_prefix(string_trim(text), "quietus: ") ?: "quietus-hook failed");
}

int restore_supervised(const struct command_line *line, char **argv, struct error *error)
{
	int status = 0, r = -EAGAIN;
	bool ended = false;
	pid_t runtime;

	signal(SIGCHLD, SIG_DFL);
	/* Not program_spawn(): the runtime must inherit the engine's descriptors and signal mask. */
	runtime = child_fork(CHILD_DIES_WITH_PARENT);
	if (runtime == 0) {
		execv(argv[0], argv);
		_exit(127);
	}
	if (runtime < 0)
		return fail_because(error, runtime, "cannot run %s", argv[0]);
	/* Without --detach, the runtime lasts as long as the container. */
	for (uint64_t began = now_ms(); r == -EAGAIN && !ended;) {
		sleep_ms(backoff_ms(now_ms() - began, POLL_MAX_MS));
		ended = waitpid(runtime, &status, WNOHANG) != 0;
		if (status == 0)
			r = supervise(line, argv[0], error);
	}
	if (!ended)
		waitpid(runtime, &status, 0);
	return r < 0 && r != -EAGAIN ? r : exit_code_of(status);
}
