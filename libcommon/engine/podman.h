/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What Podman's storage keeps on disk about a container. `podman inspect` would wait for the start's lock. */

#include "format/json.h"

/* The container's entry in containers.json, or NULL. */
struct json *podman_load_container(const struct json *spec, const char *id, const char *bundle);
/* Both give "" if the entry does not say. */
const char *podman_name(const struct json *container);
const char *podman_image(const struct json *container);
