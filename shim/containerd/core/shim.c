/* SPDX-License-Identifier: Apache-2.0 */
#include "core/shim.h"

struct shim shim;
