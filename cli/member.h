/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Commands without root. The one that a member of user_group starts has no privilege. For the host's state it
 * sends its arguments over the members' socket, to a process of root's: the reader.
 */

#include "config/host.h"

/*
 * For a command that reads, with its own arguments. For a user without rootless containers it has the reader
 * answer, and exits. Returns whether the host's state is to be shown beside the user's own.
 */
bool choose_state(const struct host *host, char **argv);
bool is_member(void);

/* These take the command's name and its arguments. The first exits as the reader does. */
_Noreturn void reader_exec(char **argv);
/* Returns the exit status. */
int reader_run(char **argv);
int reader_output(struct arena *arena, char **argv, char **ret, struct error *error);
int reader_json(struct arena *arena, char **argv, struct json **ret, struct error *error);
