/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Files and directories, without stdio or malloc(), and the paths of this installation. `dir` is a directory
 * descriptor or AT_FDCWD.
 */

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdalign.h>
#include <sys/types.h>

#include "base/memory.h"
#include "base/util.h"

/* openat() with O_CLOEXEC. What it creates is private to the owner. */
int file_open(int dir, const char *path, int flags);

/* The name under /proc that leads to what a descriptor refers to. */
#define FD_PATH_SIZE 32
const char *fd_path(int fd, char path[static FD_PATH_SIZE]);
/* Reopens the file, also from an O_PATH descriptor. The result has its own flags. */
int file_reopen(int fd, int flags);

/* Read as much as fits, add a terminator and return the length. */
int file_read(int dir, const char *path, char *buffer, size_t size);
int file_reread(int fd, char *buffer, size_t size);
/* A file that holds one number. "max" reads as UINT64_MAX. */
int file_read_u64(int dir, const char *path, uint64_t *ret);
int link_read(int dir, const char *path, char *buffer, size_t size);

/* Reads to the end, into terminated memory. Gives -EFBIG past `limit`. `ret_length` may be NULL. */
int file_load(struct arena *arena, int fd, size_t limit, char **ret_data, size_t *ret_length);
int file_load_at(struct arena *arena, int dir, const char *path, size_t limit, char **ret_data,
                 size_t *ret_length);
/* An anonymous file with these contents, positioned at its start. */
int memory_file(const void *data, size_t length);

int write_all(int fd, const void *data, size_t length);
/* Writes to an existing kernel file, as in /proc or a cgroup. */
int file_write(int dir, const char *path, const char *string);

#define UNFINISHED_PREFIX ".new." /* and the writer's pid */

enum replace_flags {
	REPLACE_SYNC = 1 << 0,       /* on the disk before it is visible */
	REPLACE_KEEP_OWNER = 1 << 1, /* with the owner and mode of the file that it replaces */
};

/* Readers see the old contents or the new, never a part. The temporary file's name starts with a dot. */
int file_replace(int dir, const char *path, const void *data, size_t length, mode_t mode, unsigned flags);
/* The same for a symbolic link. */
int link_replace(int dir, const char *path, const char *target);

/* Reads a file of any length line by line. Start with { .fd = fd }. */
struct lines {
	int fd;
	int error; /* why the lines ended early, or 0 */
	size_t start, end;
	bool cut; /* the last line was too long, and its end is missing */
	char buffer[PATH_MAX + KIB];
};

/* The next line without its newline, or NULL at the end. */
char *lines_next(struct lines *lines);

/* Takes an exclusive flock(), or gives -EWOULDBLOCK at the deadline. A deadline of 0 tries once. */
int file_lock(int fd, uint64_t deadline_ms);

/* Directories, read without opendir() because that allocates. */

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

/*
 * A self-contained installation is one directory with the programs and quietus.conf, as on a Kubernetes node
 * whose /usr is read-only. A program that runs from one looks there, and not at the paths that it was built
 * with.
 */

#define CONFIG_NAME "quietus.conf"
#define INSTALLED_PATH_SIZE 256

/* Gives `usual`, or the file of that name in this program's self-contained installation. */
const char *installed_path(const char *usual, char buffer[static INSTALLED_PATH_SIZE]);
/* The result lasts until the end of the block. */
#define INSTALLED(usual) installed_path(usual, (char[INSTALLED_PATH_SIZE]){ 0 })
