/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Reading without root. The command that a member of user_group starts has no privilege. For the host's state
 * it runs itself again through quietus-access, and that second process is the reader.
 */

#include "config/host.h"

/* Whether this process is the reader. If so, become_reader() must come before anything else is read. */
bool is_reader(void);
/* Goes back to the member's user id, and keeps of root only what it takes to read. */
int become_reader(struct host *host, unsigned needs, struct error *error);

/*
 * For a command that reads, with its own arguments. A user without rootless containers gets the reader in
 * place of this process. Returns whether the host's state is to be shown beside the user's own.
 */
bool choose_state(const struct host *host, char **argv);
bool is_member(void);

/* These take the command's name and its arguments. */
_Noreturn void reader_exec(char **argv);
/* Returns the exit status. */
int reader_run(char **argv);
int reader_output(struct arena *arena, char **argv, char **ret, struct error *error);
int reader_json(struct arena *arena, char **argv, struct json **ret, struct error *error);
