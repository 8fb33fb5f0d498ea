/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "setup/config.h"

/* Adds quietus.conf to the files, and sets oom_policy in it unless `policy` is NULL. True if it then has the
 * key. */
bool oom_policy_edit(struct config *config, const char *policy);
