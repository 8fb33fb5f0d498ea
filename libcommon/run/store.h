/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The two state directories, and the NRI plugin's status file in them. docs/formats.md has the layout. */

#include "base/error.h"
#include "run/record.h"
#include "run/viewer.h"
#include "sys/file.h"

#define STORE_PATH_SIZE 256
#define CONTAINERS_DIR "containers"

struct store {
	char run_path[STORE_PATH_SIZE]; /* live state, lost at a reboot */
	char lib_path[STORE_PATH_SIZE]; /* persistent state */
	bool rootless;
	bool read_only; /* root's, read for a member of user_group: nothing is created, locked or requested */
	struct viewer viewer;   /* of a read-only store: records and events are loaded as they may see them */
	uint64_t history_stamp; /* the newest name in the history that this process knows of, or 0 */
};

/* Chooses the system's directories for root, and the XDG ones for anyone else. It creates nothing. */
void store_locate(struct store *store);
void store_locate_read_only(struct store *store, struct viewer viewer);

enum store_area {
	STORE_RUN,
	STORE_LIB,
};

/*
 * Open a directory in an area, or the area itself for ".". An area that is a symbolic link, is another
 * user's, or can be written by other users is refused with -EPERM. STORE_LIB gives -ETIMEDOUT if it hangs.
 */
int store_open(const struct store *store, enum store_area area, const char *name);
int store_ensure(const struct store *store, enum store_area area, const char *name);
/* Makes the error message for a failure of those two. */
int store_fail(const struct store *store, enum store_area area, int code, struct error *error);

/* Whether the NRI plugin is connected, for its readiness probe and for `quietus doctor`. */

#define PLUGIN_STATUS_SIZE 512

/* The status holds while the descriptor is open. Gives -EWOULDBLOCK if another plugin runs. */
int plugin_status_open(const struct store *store);
void plugin_status_set(int fd, bool connected, const char *message);
/* Once the status is open. The plugin shows that its loop runs by closing each connection to this socket. */
int plugin_status_listen(const struct store *store);

/*
 * Gives 1 if it is connected, 0 if not and -ETIMEDOUT if it does not answer, each with a printable message;
 * -ESRCH if no plugin runs.
 */
int plugin_status_read(const struct store *store, char message[static PLUGIN_STATUS_SIZE]);
