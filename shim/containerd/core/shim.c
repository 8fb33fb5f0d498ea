/* SPDX-License-Identifier: Apache-2.0 */
#include "core/shim.h"

sparse_global struct shim shim;
