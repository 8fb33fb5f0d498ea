/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Has the open loop reap children at SIGCHLD, and call `stop` at SIGTERM or SIGINT. `ignored` ends with 0.
 * Those are blocked and dropped, since SIG_IGN would reach the programs that are started.
 */
int loop_handle_signals(void (*stop)(void), const int *ignored);
