/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Root's side of `quietus run`, which quietus-access starts. docs/security.md has the design. */

#include "config/host.h"

bool is_admitter(void);
/* Standard input is a socket to the job, which is this process's parent. Returns the exit status. */
int admitter_main(struct host *host);
