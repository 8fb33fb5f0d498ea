/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The two state directories, and the names of runs in them. docs/formats.md has the layout. */

#include "base/error.h"
#include "base/parse.h"
#include "sys/dir.h"

#define TOKEN_SIZE 17
#define STORE_PATH_SIZE 256

struct store {
	char run_path[STORE_PATH_SIZE]; /* what is live; lost at a reboot */
	char lib_path[STORE_PATH_SIZE]; /* what lasts */
	bool rootless;
	uint64_t history_stamp; /* the newest name in the history that this process knows of, or 0 */
};

/* Chooses the system's directories for root, and the XDG ones for anyone else. It creates nothing. */
void store_locate(struct store *store);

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
/* Explains a failure of either. */
int store_fail(const struct store *store, enum store_area area, int code, struct error *error);

/* One run of a container. `docker restart` keeps the id, so each run has a token of its own. */
struct run {
	char id[ID_SIZE];
	char token[TOKEN_SIZE];
};

void run_init(struct run *run, const char *id);
bool token_is_valid(const char *token);
