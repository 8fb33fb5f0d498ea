/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Drops the privileges that a process does not need if it never starts the runtime. See docs/security.md. */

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
 * Resets what a process has from its caller's shell and could fail or stall it: resource limits, timers,
 * priorities and the umask. It also blocks every signal.
 */
int reset_inherited(void);
