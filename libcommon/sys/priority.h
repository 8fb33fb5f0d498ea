/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Has this process run as soon as it wakes, as far as it is allowed. No child inherits any of it. */

#include "base/util.h"

/* Calls nest, and each is undone by one priority_restore(). */
void priority_raise(bool real_time);
void priority_restore(void);
