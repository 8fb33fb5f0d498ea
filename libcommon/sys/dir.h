/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Directories, read without opendir() because that allocates. */

#include <dirent.h>
#include <stdalign.h>

#include "sys/file.h"

struct dir {
	int fd;
	int error;          /* why the listing ended early, or 0 */
	unsigned char type; /* DT_DIR and so on, of the last entry */
	size_t position, length;
	alignas(struct dirent64) char buffer[2048];
};

/* After a failure the directory reads as empty, and dir_close() is still safe. */
int dir_open(struct dir *dir, int parent, const char *path);
/* The next name, or NULL at the end. "." and ".." are left out. */
const char *dir_next(struct dir *dir);
/* The next name that is a number, as in /proc, or 0 at the end. */
pid_t dir_next_pid(struct dir *dir);
void dir_close(struct dir *dir);
#define cleanup_dir __attribute__((cleanup(dir_close)))

/* Opens a directory for use with the *at() calls. A symbolic link at the end of the path is refused. */
int subdir_open(int parent, const char *path);
/* The same, but creates it, for the owner alone, if it is missing. */
int subdir_ensure(int parent, const char *path);
/* mkdir -p of everything before the last component. */
int make_parents(const char *path, mode_t mode);
/* Removes what file_replace() left behind in a process that was killed. */
void remove_unfinished_files(int dir);
