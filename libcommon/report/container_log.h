/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Writes for a container's user: to its standard error, its termination message and the runtime's log.
 *
 * Standard error is out of reach for a container that crun restored. Without the shim it is also out of
 * reach for a terminal in a shared devpts, and before Linux 5.6 for a file or a socket.
 */

#include "format/json.h"
#include "run/record.h"
#include "sys/process.h"

#define LOG_LINES_PER_MINUTE 20

struct container_log {
	int fd;
	int reopening; /* from shared_pipe_reopen(), until the writer has arrived; else negative */
	bool hold_tried;
	bool by_path; /* `fd` only names the stream, and so does not keep it open */
	bool locked;  /* a pipe that has kept a child waiting; see shared_pipe.h */
	mode_t type;  /* S_IFIFO and so on; S_IFDIR for a terminal's devpts */
	uint32_t written_s[LOG_LINES_PER_MINUTE]; /* when each of the latest lines was, or 0 */
};

/*
 * Opens the stream of an init that the runtime is still setting up. Any later, the workload could
 * have pointed it elsewhere. It can block. Gives an error if the stream leads nowhere.
 */
int container_log_find(const struct process_id *id, const struct json *spec, const char *bundle);
/* For an init that runs already: its stream only if that is a pipe which init's parent holds too. */
int container_log_find_late(const struct process_id *id);

/* Takes over the descriptor, which may be negative. A pipe or a terminal must be non-blocking. */
void container_log_open(struct container_log *log, int fd);
/* Keeps a pipe open, so that its reader is still there after init's death. It never waits for the lock. */
void container_log_hold(struct container_log *log, bool workload_runs);
void container_log_close(struct container_log *log, bool workload_runs);

/* conmon stops reading when init ends, and so does containerd from a terminal. */
bool container_log_ends_with_init(const struct container_log *log, pid_t init);

/* Counts the lines as written, if the last minute leaves room for them and for `spared` more. */
bool container_log_admit(struct container_log *log, const char *lines, unsigned spared, uint64_t now_ms);
/* It can block on a file, and on a pipe's lock. Otherwise what finds no room is dropped. */
void container_log_write(const struct container_log *log, const char *lines);

/* The termination message of a Kubernetes container, shown by `kubectl describe`. These calls can block. */

/*
 * Leaves `ret` alone unless the spec mounts such a file, its path on the node fits in the record, and the pod
 * does not fall back to its log.
 */
void termination_log_find(const struct json *spec, struct termination_log *ret);
/* For a container that has run for a while, and may have changed the path: drops a file that it has not
 * mounted. */
void termination_log_confirm(struct termination_log *log, pid_t init);
/* Writes only to that very file, and only if the workload has left it empty. */
void termination_log_fill(const struct termination_log *log, const char *message);

/* Adds an entry to the file of runc's --log option, in runc's format. The engine reads errors from there. */
void runtime_log_append(const char *path, bool as_json, const char *level, const char *message);
