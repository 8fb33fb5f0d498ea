/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What Docker leaves out of a spec because it cannot ask a shim for its runtime's features. */

#include "runtime/runtime.h"

/* Makes Docker's read-only bind mounts recursive, as they are under the stock shim. Returns whether it did.
 */
bool docker_restore_recursive_ro(struct json *spec, const char *namespace_name, const char *id,
                                 const struct runtime *runtime);
