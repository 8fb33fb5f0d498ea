/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/devices/xid.h"

#include "base/parse.h"
#include "sys/kernel_log.h"

#define XID_ABORTED 45
#define XID_OFF_BUS 79
#define XID_CONTAINED 94
#define XID_NVLINK_FIRST 144
#define XID_NVLINK_LAST 150
#define XID_RECOVERY_ACTION 154

/*
 * After NVIDIA's catalogue and the driver's nverror.h. An unlisted Xid is attributed to no process
 * and quarantines no GPU: if it is fatal, Xid 154 follows.
 */
static const struct known_xid {
	uint8_t code, kind;
	char meaning[38];
} known_xids[] = {
	{ 13, XID_APPLICATION, "an exception in a GPU program" },
	{ 31, XID_APPLICATION, "an illegal memory access" },
	{ 38, XID_HARDWARE, "an error in its firmware" },
	{ 43, XID_APPLICATION, "a program was stopped after a fault" },
	{ XID_ABORTED, XID_APPLICATION, "a program's work was aborted" },
	{ 46, XID_FATAL, "it stopped processing" },
	{ 48, XID_FATAL, "an uncorrectable memory error" },
	{ 62, XID_FATAL, "its microcontroller halted" },
	{ 63, XID_HARMLESS },
	{ 64, XID_FATAL, "bad memory could not be remapped" },
	{ 68, XID_UNEXPLAINED, "an exception in the video decoder" },
	{ 74, XID_FATAL, "an NVLink error" },
	{ XID_OFF_BUS, XID_FATAL, "it fell off the bus" },
	{ 92, XID_HARMLESS },
	{ 93, XID_HARDWARE },
	{ XID_CONTAINED, XID_HARDWARE, "a memory error that hit one program" },
	{ 95, XID_FATAL, "an uncontained memory error" },
	{ XID_CONTEXT_SWITCH_TIMEOUT, XID_UNEXPLAINED, "a context switch timed out" },
	{ 110, XID_FATAL },
	{ 119, XID_FATAL, "its firmware does not answer" },
	{ 120, XID_FATAL, "an error in its firmware" },
	{ 121, XID_HARDWARE },
	{ 136, XID_FATAL },
	{ 140, XID_FATAL, "an unrecovered memory error" },
	{ 143, XID_FATAL, "it failed to initialise" },
	{ XID_RECOVERY_ACTION, XID_FATAL, "the driver asks for a recovery" },
	{ 155, XID_FATAL },
	{ 156, XID_FATAL },
	{ 157, XID_HARDWARE },
	{ 158, XID_FATAL },
	{ 160, XID_HARDWARE },
	{ 161, XID_HARDWARE },
	{ 167, XID_HARDWARE },
	{ 169, XID_HARDWARE },
	{ 171, XID_HARDWARE },
	{ 172, XID_HARDWARE },
	{ 173, XID_HARDWARE },
	{ 175, XID_HARDWARE },
};

static const struct known_xid *look_up(int32_t code)
{
	static const struct known_xid other = { .kind = XID_UNEXPLAINED };

	for (size_t i = 0; i < ARRAY_SIZE(known_xids); i++)
		if (known_xids[i].code == code)
			return &known_xids[i];
	return &other;
}

/* Whether `word` comes after every `rival`. A process can forge its name, but not the text after it. */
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
	/* That action concerns the IMEX domain, and not the GPU. */
	if (code == XID_RECOVERY_ACTION && has_last_word(details, " to 0x5 ", " to 0x"))
		return XID_UNEXPLAINED;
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

/* The phrase is longer than a comm, so a process cannot forge it. */
static int32_t find_earlier_xid(const char *details)
{
	static const char words[] = "caused by previous Xid ";
	const char *cursor = strstr(details, words);
	int32_t code = cursor ? number_after(&cursor, words) : 0;

	return MAX(code, 0);
}

static bool parse_slot(const char **cursor, struct xid *ret)
{
	char slot[GPU_ADDRESS_SIZE], address[GPU_ADDRESS_SIZE + 2];

	*cursor = skip_prefix(*cursor, "PCI:") ?: *cursor;
	if (!next_word(cursor, " )\n", slot, sizeof(slot)))
		return false;
	FORMAT(address, "%.*s.0", (int)strcspn(slot, "."), slot);
	/* Some of the kernel's lines begin with a process's name, which has room only for a short address. */
	if (!pci_address_parse(address, ret->slot) || strlen(address) < strlen(ret->slot))
		return false;
	*strchrnul(ret->slot, '.') = '\0';
	return true;
}

/* "NVRM: GPU 0000:0f:00.0: GPU has fallen off the bus.", or the like over three lines of one record. */
static bool parse_off_bus(const char *message, struct xid *ret)
{
	static const char openings[][24] = { "NVRM: The NVIDIA GPU ", "NVRM: GPU at ", "NVRM: GPU " };
	const char *cursor = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(openings) && !cursor; i++)
		cursor = skip_prefix(message, openings[i]);
	ret->kind = XID_FATAL;
	ret->code = XID_NONE_OFF_BUS;
	ret->gpu_instance = -1;
	return cursor && parse_slot(&cursor, ret) && strstr(cursor, "fallen off the bus");
}

/* "NVRM: Xid (PCI:0000:0f:00[ GPU-I:01...]): 31[, pid=4711, name=python], DETAILS" */
bool xid_parse(char *record, struct xid *ret)
{
	const char *message, *cursor;
	pid_t pid;

	*ret = (struct xid){ 0 };
	message = kernel_log_message(record, &ret->sequence) ?: "";
	cursor = skip_prefix(message, "NVRM: Xid (");
	if (!cursor)
		return parse_off_bus(message, ret);
	if (!parse_slot(&cursor, ret))
		return false;
	ret->gpu_instance = number_after(&cursor, " GPU-I:");
	cursor = strchrnul(cursor, ')');
	ret->code = number_after(&cursor, "): ");
	ret->caused_by = ret->code == XID_ABORTED ? find_earlier_xid(cursor) : 0;
	ret->kind = ret->caused_by ? XID_SECONDARY : classify(ret->code, cursor);
	pid = number_after(&cursor, ", pid=");
	ret->pid = MAX(pid, 0);
	if (pid > 0 && (cursor = skip_prefix(cursor, ", name=")))
		next_word(&cursor, ",", ret->comm, sizeof(ret->comm));
	return ret->code > 0;
}

enum xid_kind xid_kind_of(int32_t code)
{
	return look_up(code)->kind;
}

bool xid_hits_one_process(const struct xid *xid)
{
	return xid->kind != XID_HARDWARE || xid->code == XID_CONTAINED;
}

bool xid_slot_has(const char *slot, const char *address)
{
	const char *function = skip_prefix(address, slot);

	return function && *function == '.';
}

void text_add_xid(struct text *text, int32_t code)
{
	if (code == XID_NONE_OFF_BUS) {
		text_add(text, "\"fallen off the bus\"");
		return;
	}
	text_addf(text, "Xid %d", code);
	if (look_up(code)->meaning[0])
		text_addf(text, " (%s)", look_up(code)->meaning);
}

void xid_state_update(struct xid_state *state, const struct xid *xid)
{
	if (xid->sequence <= state->sequence || (xid->kind != XID_FATAL && xid->kind != XID_RECOVERED))
		return;
	state->sequence = xid->sequence;
	/* After Xid 79 the driver logs the same in plain text. */
	if (xid->code == XID_NONE_OFF_BUS && state->fatal_code == XID_OFF_BUS)
		return;
	state->recovery_requested = xid->kind == XID_FATAL && xid->code == XID_RECOVERY_ACTION;
	if (xid->kind == XID_RECOVERED)
		state->fatal_code = 0;
	else if (!state->recovery_requested || !state->fatal_code)
		state->fatal_code = xid->code;
}
