/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Handles for processes that are safe against pid reuse, and the caller's own scheduling priority. */

#include <sys/syscall.h>

#include "base/util.h"
#include "sys/procfs.h"

#ifndef SYS_process_mrelease
#define SYS_process_mrelease (SYS_pidfd_open + 14)
#endif

/*
 * The form that is stored. It holds within one boot, and within the PID, time and cgroup namespaces of
 * whoever made it. A reader in others never takes the process for gone, and so never frees its GPUs.
 */
struct process_id {
	int32_t pid;
	uint64_t start_ticks;
	uint64_t inode;      /* of its pidfd, which is unique from Linux 6.9; else 0 */
	uint64_t namespaces; /* a hash of those; 0 from a release that did not store it */
};

struct process {
	pid_t pid;
	int proc_dir;
	int pidfd; /* readable once the process is dead; negative where the kernel has none */
};

#define PROCESS_NONE ((struct process){ .proc_dir = -1, .pidfd = -1 })

/* Both give -ESRCH only if the process is provably gone. Any other failure means "unknown". */
int process_open_pid(struct process *process, pid_t pid);
/* Gives -EREMOTE for an id that is not visible. */
int process_open(struct process *process, const struct process_id *id);
void process_close(struct process *process);
#define cleanup_process __attribute__((cleanup(process_close)))

/* False for an id from other namespaces, as in a container. Neither it nor its cgroup can be looked up. */
bool process_id_is_visible(const struct process_id *id);
#define NOT_VISIBLE "it belongs to other PID or cgroup namespaces"

int process_identify(pid_t pid, struct process_id *ret);
bool process_id_equal(const struct process_id *a, const struct process_id *b);
/* True unless the process is provably dead. */
bool process_id_alive(const struct process_id *id);
/* True only if it is provably dying, or gone. */
bool process_id_dying(const struct process_id *id);

int process_signal(const struct process *process, int signal);
/* Every thread has ended. The process may still be a zombie. */
bool process_is_dead(const struct process *process);
/* Every thread is exiting or has SIGKILL pending. A main thread that exited alone does not count. */
bool process_is_dying(const struct process *process);
/* No thread is in uninterruptible sleep. */
bool process_can_run(const struct process *process);
/*
 * The wait status of a dead process, or -ENODATA if it has been reaped and the kernel does not keep the
 * status.
 */
int process_wait_status(const struct process *process);
/* Frees a killed process's memory on the caller's CPU time. It can block. */
int process_release_memory(const struct process *process);

/* What a shell reports for a wait status: the exit code, or 128 and the signal. */
int exit_code_of(int wait_status);

/* Makes the caller preempt others when it wakes, as far as it is permitted. Children do not inherit that. */

/* Calls nest, and each is undone by one priority_restore(). */
void priority_raise(bool real_time);
void priority_restore(void);
