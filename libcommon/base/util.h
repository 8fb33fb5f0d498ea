/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Small macros that every layer uses. Functions return 0 or more, or a negative errno. */

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define printf_like(format_index, first) __attribute__((format(printf, format_index, first)))
/*
 * For a large global that is rarely written. Placed at the end of .bss, so that used globals share pages,
 * which saves a watcher 10 KiB.
 */
#define sparse_global __attribute__((common))

/*
 * The MIN and MAX of <sys/param.h> evaluate an argument twice. The counter gives nested uses distinct names.
 */
#undef MIN
#undef MAX
#define MIN(a, b) PICK(a, <, b, __COUNTER__)
#define MAX(a, b) PICK(a, >, b, __COUNTER__)
#define PICK(a, beats, b, counter) PICK_NAMED(a, beats, b, counter)
#define PICK_NAMED(a, beats, b, n)                                                                           \
	({                                                                                                   \
		typeof((a) + (b)) a_##n = (a), b_##n = (b);                                                  \
		a_##n beats b_##n ? a_##n : b_##n;                                                           \
	})

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define MILLION ((uint64_t)1000000)
#define SECOND_MS ((uint64_t)1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define NEVER UINT64_MAX

/* The last failure as a return value, which is negative whatever errno holds. */
static inline int last_error(void)
{
	int code = errno;

	return code > 0 ? -code : -EIO;
}

/* Turns the -1 of a system call into a negative errno. */
static inline int or_errno(long result)
{
	return result < 0 ? last_error() : (int)result;
}

static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define cleanup_close __attribute__((cleanup(close_fd)))

/* Takes an item out of a list that is linked by `next`, if it is in it. */
#define list_remove(head, item)                                                                              \
	do {                                                                                                 \
		typeof(head) place_ = (head);                                                                \
		while (*place_ && *place_ != (item))                                                         \
			place_ = &(*place_)->next;                                                           \
		if (*place_)                                                                                 \
			*place_ = (item)->next;                                                              \
	} while (0)

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* What follows the prefix, or NULL if the string does not start with it. */
static inline const char *skip_prefix(const char *string, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(string, prefix, length) == 0 ? string + length : NULL;
}

static inline bool has_suffix(const char *string, const char *suffix)
{
	size_t length = strlen(string), suffix_length = strlen(suffix);

	return length >= suffix_length && streq(string + length - suffix_length, suffix);
}

static inline const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* Whether one path is another, or lies below it. */
static inline bool path_is_within(const char *path, const char *ancestor)
{
	const char *rest = skip_prefix(path, ancestor);

	return rest && (!*rest || *rest == '/' || streq(ancestor, "/"));
}

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
