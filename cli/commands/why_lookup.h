/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Which run `quietus why` explains. */

#include "config/host.h"

/*
 * The container that `wanted` names, or for NULL the latest bad end. If that is one of the host's and this
 * process cannot read those, the reader takes its place, with the same arguments.
 */
int why_lookup(struct host *host, char **argv, char *wanted, struct record *ret, struct error *error);
