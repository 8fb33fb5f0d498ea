/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* How quietus-access and the command find each other. docs/security.md has the design. */

#define ACCESS_HELPER_PATH PKGLIBEXECDIR "/quietus-access"
#define COMMAND_PATH BINDIR "/quietus"

/* Set for the process that admits a job. It means nothing to one that is not root. */
#define ADMITTER_VARIABLE "_QUIETUS_ADMITTER"
/* Set for any other command that the helper runs. It only ever takes rights away. */
#define READER_VARIABLE "_QUIETUS_READER"
