/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* What containerd runs the program for. Each prints its answer on standard output. */

#include "api/api.h"
#include "base/error.h"

#define ADDRESS_FILE "address"

struct flags {
	const char *namespace_name, *id, *address, *bundle;
};

/* Starts a server for the bundle in the current directory, or finds its pod's. */
int command_start(const struct flags *flags, struct error *error);
/* Cleans up after a shim that has died. containerd also runs it after every ordinary Delete. */
int command_delete(const struct flags *flags, struct error *error);
int command_info(struct error *error);

/* Empty if standard input is a terminal or cannot be read. */
ProtobufCBinaryData read_standard_input(struct arena *arena);
