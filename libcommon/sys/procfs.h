/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What /proc says about a task, the boot and the loaded drivers. */

#include "sys/file.h"

#define COMM_SIZE 64
#define WCHAN_SIZE 64
#define BOOT_ID_SIZE 37

/* Opens /proc/PID, which then keeps meaning that process even if the pid is reused. */
int proc_open(pid_t pid);

/* From the status file, the one that can be read whatever the task is waiting for. */
struct task_status {
	char state; /* R, S, D, T, t, Z, X */
	pid_t pid, parent, tracer;
	pid_t inner_pid; /* see proc_inner_pid() */
	uid_t real_uid;
	unsigned threads;
	bool has_memory; /* false from early in the task's exit */
	bool kill_pending, dumping_core;
	bool process_killed; /* the SIGKILL is for all of its threads */
	uint64_t held_kib;   /* anonymous and shared memory, and swap */
	uint64_t hugetlb_kib, page_tables_kib;
	uint64_t bounding_set; /* of capabilities */
	uint64_t voluntary_switches;
	uint64_t pending_signals, blocked_signals, ignored_signals, caught_signals; /* see signal_bit() */
};

static inline uint64_t signal_bit(int signal)
{
	return signal >= 1 && signal <= 64 ? UINT64_C(1) << (signal - 1) : 0;
}

int task_status_parse(int fd, struct task_status *ret);
/* `path` leads from `dir` to a process or thread directory: "." or "task/123". */
int task_status_read(int dir, const char *path, struct task_status *ret);
bool task_is_dying(const struct task_status *status);
bool task_is_zombie(const struct task_status *status);

/* From the stat file, whose readers wait while the task is in the middle of an execve(). */
struct task_stat {
	uint64_t start_ticks;
	int wait_status;
};

int task_stat_parse(const char *text, struct task_stat *ret);
int task_stat_read(int proc_dir, struct task_stat *ret);

/* Its pid in the pid namespace just below ours, or ours if it has no other. 0 if it cannot be read. */
pid_t proc_inner_pid(int proc_dir, pid_t pid);
/* The kernel function that it sleeps in, or "". */
void task_read_wchan(int task, char wchan[static WCHAN_SIZE]);
/* Gives "?" if the process is gone. */
void proc_read_comm(pid_t pid, char comm[static COMM_SIZE]);
/* The inode that identifies one of a process's namespaces, such as "pid", or 0. */
uint64_t proc_namespace(int proc_dir, const char *kind);

/* The contents of "cmdline" or "environ": strings, one after the other. */
struct proc_words {
	const char *first, *end;
};

int proc_load_words(struct arena *arena, int proc_dir, const char *file, struct proc_words *ret);
/* The last value of an option, given as NAME=VALUE or NAME VALUE, or NULL. */
const char *proc_words_option(const struct proc_words *words, const char *name);

/* "" if it cannot be read. */
void boot_id_read(char boot_id[static BOOT_ID_SIZE]);
/* False if the boot id is this boot's, or if either is unknown. */
bool boot_is_earlier(const char *boot_id);

/* Both search the character drivers in /proc/devices. The first gives 0 for one that is not loaded. */
unsigned char_driver_major(const char *name);
int char_driver_name(unsigned major, char *name, size_t size);
