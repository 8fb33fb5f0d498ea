/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Undoes what the caller of a setuid program can pass on to make it fail or crawl at a moment of their
 * choosing: limits, timers, priorities and the umask. It also blocks every signal, since a terminal's reach
 * root too.
 */
int reset_inherited(void);
