/* SPDX-License-Identifier: Apache-2.0 */
#include "commands/commands.h"
#include "sys/file.h"

ProtobufCBinaryData read_standard_input(struct arena *arena)
{
	size_t length;
	char *data;

	if (isatty(STDIN_FILENO) || file_load(arena, STDIN_FILENO, 4 * MIB, &data, &length) < 0)
		return (ProtobufCBinaryData){ 0 };
	return (ProtobufCBinaryData){ length, (uint8_t *)data };
}
