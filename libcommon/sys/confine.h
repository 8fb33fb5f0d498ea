/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Gives up what a process that never starts the runtime has no use for. docs/security.md has the reasons. */

#include "base/util.h"

enum confinement {
	CONFINE_ADMITTING, /* the hook and the command: they start watchers and scan for GPU holders */
	CONFINE_WATCHING,  /* a watcher that is set up */
	CONFINE_READING,   /* the command, for a member of user_group */
};

/*
 * Drops capabilities, sets no_new_privs and loads a system call allow-list. None of it can be undone, and
 * children inherit it. Each step is tried even if an earlier one fails.
 */
int confine(enum confinement level);

/*
 * Undoes what the caller of a setuid program can pass on to make it fail or crawl at a moment of their
 * choosing: limits, timers, priorities and the umask. It also blocks every signal, since a terminal's reach
 * root too.
 */
int reset_inherited(void);
