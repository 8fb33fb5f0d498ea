/* SPDX-License-Identifier: Apache-2.0 */
#include "core/shim.h"

/* "common" puts it after all other data, so that its long unused tail parts no two pages that are in use. */
__attribute__((common)) struct shim shim;
