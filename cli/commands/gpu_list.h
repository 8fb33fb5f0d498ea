/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* quietus gpu list: who has which GPU, and who is waiting. Both return the exit status. */

#include "gpu/registry/snapshot.h"

int gpu_list_as_json(const struct gpu_snapshot *snapshot);
int gpu_list_as_table(const struct gpu_snapshot *snapshot);
