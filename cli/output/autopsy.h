/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The rows of `quietus why` that tell what held a container's memory. */

#include "model/autopsy.h"

void print_autopsy(const struct autopsy *autopsy, void (*print_row)(const char *label, const char *text));
