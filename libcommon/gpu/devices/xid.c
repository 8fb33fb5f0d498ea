/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/devices/xid.h"

#include "base/parse.h"
#include "sys/kernel_log.h"

#define XID_NVLINK_FIRST 144
#define XID_NVLINK_LAST 150
#define XID_RECOVERY_ACTION 154

/* After NVIDIA's catalogue. One that is not here withholds nothing: if it is grave, Xid 154 follows. */
static const struct known_xid {
	uint8_t code, kind;
	char meaning[38];
} known_xids[] = {
	{ 13, XID_APPLICATION, "an exception in a GPU program" },
	{ 31, XID_APPLICATION, "an illegal memory access" },
	{ 43, XID_APPLICATION, "a program was stopped after a fault" },
	{ 45, XID_APPLICATION, "a program's work was aborted" },
	{ 46, XID_FATAL, "it stopped processing" },
	{ 48, XID_FATAL, "an uncorrectable memory error" },
	{ 62, XID_FATAL, "its microcontroller halted" },
	{ 63, XID_HARMLESS },
	{ 64, XID_FATAL, "bad memory could not be remapped" },
	{ 68, XID_APPLICATION, "an exception in the video decoder" },
	{ 74, XID_FATAL, "an NVLink error" },
	{ 79, XID_FATAL, "it fell off the bus" },
	{ 92, XID_HARMLESS },
	{ 94, XID_APPLICATION, "a memory error that hit one program" },
	{ 95, XID_FATAL, "an uncontained memory error" },
	{ 109, XID_APPLICATION, "a context switch timed out" },
	{ 110, XID_FATAL },
	{ 119, XID_FATAL, "its firmware does not answer" },
	{ 120, XID_FATAL, "an error in its firmware" },
	{ 136, XID_FATAL },
	{ 140, XID_FATAL, "an unrecovered memory error" },
	{ 143, XID_FATAL, "it failed to initialise" },
	{ XID_RECOVERY_ACTION, XID_FATAL, "the driver asks for a recovery" },
	{ 155, XID_FATAL },
	{ 156, XID_FATAL },
	{ 158, XID_FATAL },
};

static const struct known_xid *look_up(int32_t code)
{
	static const struct known_xid other = { .kind = XID_APPLICATION };

	for (size_t i = 0; i < ARRAY_SIZE(known_xids); i++)
		if (known_xids[i].code == code)
			return &known_xids[i];
	return &other;
}

/* Whether `word` comes after every `rival`. A process chooses its name, but the driver's words follow it. */
static bool has_last_word(const char *details, const char *word, const char *rival)
{
	for (const char *found; (found = strstr(details, word)); details = found + 1)
		if (!strstr(found + 1, rival))
			return true;
	return false;
}

static enum xid_kind classify(int32_t code, const char *details)
{
	if (code == XID_RECOVERY_ACTION && has_last_word(details, " to 0x0 ", " to 0x"))
		return XID_RECOVERED;
	if (code >= XID_NVLINK_FIRST && code <= XID_NVLINK_LAST)
		return has_last_word(details, " Fatal", " Nonfatal") ? XID_FATAL : XID_HARMLESS;
	return look_up(code)->kind;
}

/* The number after a prefix, or -1. */
static int32_t number_after(const char **cursor, const char *prefix)
{
	const char *rest = skip_prefix(*cursor, prefix);
	uint64_t number = 0;

	if (!rest || parse_digits(&rest, 10, &number) < 0 || number > INT32_MAX)
		return -1;
	*cursor = rest;
	return (int32_t)number;
}

/* "NVRM: Xid (PCI:0000:0f:00[ GPU-I:01...]): 31[, pid=4711, name=python], DETAILS" */
bool xid_parse(char *record, struct xid *ret)
{
	char slot[GPU_ADDRESS_SIZE], address[GPU_ADDRESS_SIZE + 2];
	const char *cursor;
	pid_t pid;

	*ret = (struct xid){ 0 };
	cursor = skip_prefix(kernel_log_message(record, &ret->sequence) ?: "", "NVRM: Xid (");
	if (!cursor)
		return false;
	cursor = skip_prefix(cursor, "PCI:") ?: cursor;
	if (!next_word(&cursor, " )", slot, sizeof(slot)))
		return false;
	FORMAT(address, "%.*s.0", (int)strcspn(slot, "."), slot);
	/* Some of the kernel's lines begin with a process's name, which has room only for a short address. */
	if (!pci_address_parse(address, ret->slot) || strlen(address) < strlen(ret->slot))
		return false;
	*strchrnul(ret->slot, '.') = '\0';
	ret->gpu_instance = number_after(&cursor, " GPU-I:");
	cursor = strchrnul(cursor, ')');
	ret->code = number_after(&cursor, "): ");
	ret->kind = classify(ret->code, cursor);
	pid = number_after(&cursor, ", pid=");
	ret->pid = MAX(pid, 0);
	if (pid > 0 && (cursor = skip_prefix(cursor, ", name=")))
		next_word(&cursor, ",", ret->comm, sizeof(ret->comm));
	return ret->code > 0;
}

bool xid_slot_has(const char *slot, const char *address)
{
	const char *function = skip_prefix(address, slot);

	return function && *function == '.';
}

void text_add_xid(struct text *text, int32_t code)
{
	text_addf(text, "Xid %d", code);
	if (look_up(code)->meaning[0])
		text_addf(text, " (%s)", look_up(code)->meaning);
}

void xid_state_update(struct xid_state *state, const struct xid *xid)
{
	if (xid->sequence <= state->sequence || (xid->kind != XID_FATAL && xid->kind != XID_RECOVERED))
		return;
	state->sequence = xid->sequence;
	state->recovery_requested = xid->kind == XID_FATAL && xid->code == XID_RECOVERY_ACTION;
	if (xid->kind == XID_RECOVERED)
		state->fatal_code = 0;
	else if (!state->recovery_requested || !state->fatal_code)
		state->fatal_code = xid->code;
}
