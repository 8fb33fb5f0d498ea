/* SPDX-License-Identifier: Apache-2.0 */
#include "shim.h"

sparse_global struct shim shim;
