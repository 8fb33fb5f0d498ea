/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What a container is called, what it runs and how it is stopped, whichever engine made it. */

#include "format/json.h"
#include "model/record.h"

/*
 * Fills in the name, the pod, the engine's facts and the stop signal of a record that has its id and bundle.
 * They come from the spec, which may be NULL, and the engine's files. What cannot be read is left empty.
 */
void engine_describe(const struct json *spec, struct record *record);
