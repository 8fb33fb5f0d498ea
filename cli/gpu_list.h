/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* quietus gpu list: who has which GPU, and who is waiting. Both return the exit status. */

#include "gpu/view.h"

int gpu_list_as_json(const struct gpu_view *view);
int gpu_list_as_table(const struct gpu_view *view);
