/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What Docker leaves out of a spec because it cannot ask a shim for its runtime's features. */

#include "runtime/runtime.h"

/* Whether this containerd namespace is one that Docker uses by default. */
static inline bool docker_is_namespace(const char *name)
{
	return streq(name, "moby") || skip_prefix(name, "moby-");
}

/* Makes Docker's read-only bind mounts recursive, as under the stock shim. Returns whether it did. */
bool docker_restore_recursive_ro(struct json *spec, const char *namespace_name, const char *id,
                                 const struct runtime *runtime);
