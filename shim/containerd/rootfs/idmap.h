/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "base/error.h"

/* Mounts a view of `source` on `target` whose owners are shifted by two "CONTAINER:HOST:COUNT,..." lists. */
int idmap_mount(const char *source, const char *target, const char *uid_map, const char *gid_map,
                bool read_only, struct error *error);
