/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The settings that a container asks for in its environment and annotations, within the host's limits. */

#include "config/settings.h"
#include "format/json.h"

/*
 * The host's settings, overridden by the container's. An unknown QUIETUS_* variable is logged as a warning.
 * On a refusal, `ret` still holds every value that was valid.
 */
int settings_for_container(const struct settings *settings, const struct json *spec,
                           struct container_settings *ret, struct error *error);

/* Whether the container sets `gpus`, validly or not. */
bool settings_ask_for_gpus(const struct json *spec);
