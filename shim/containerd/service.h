/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The serving process: hands each call to its task, and exits when nothing needs it any more. One thread runs
 * one epoll loop. Whatever can block, such as a mount or a run of the runtime, is done in a forked worker.
 */

/* Readies the process to serve on the listener. It returns a negative errno if it cannot. */
int service_open(int listener);
_Noreturn void service_run(void);
