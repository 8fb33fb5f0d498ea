/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Xids: the errors that NVIDIA's driver writes to the kernel's log. */

#include "gpu/devices/inventory.h"
#include "sys/procfs.h"

/* In place of a code, where the driver says without an Xid that a GPU has fallen off the bus. */
#define XID_NONE_OFF_BUS (-1)
#define XID_CONTEXT_SWITCH_TIMEOUT 109

enum xid_kind {
	XID_HARMLESS,
	XID_APPLICATION, /* a program's error. After this and the next three, the GPU stays in use. */
	XID_HARDWARE,    /* an error of the GPU or its firmware */
	XID_SECONDARY,   /* the result of an earlier Xid */
	XID_UNEXPLAINED, /* its number does not tell what caused it */
	XID_FATAL,       /* the GPU needs a reset or a reboot */
	XID_RECOVERED,   /* the driver no longer asks for either */
};

struct xid {
	enum xid_kind kind;
	int32_t code;
	int32_t caused_by;           /* the earlier Xid, for a secondary one */
	uint64_t sequence;           /* of its record in the log */
	char slot[GPU_ADDRESS_SIZE]; /* a PCI address without its function: "0000:0f:00" */
	int32_t gpu_instance;        /* negative outside MIG */
	pid_t pid;                   /* 0 if the driver names no process */
	char comm[COMM_SIZE];
};

/* Whether a /dev/kmsg record is the kernel's own report of an Xid or a lost GPU. Parses in place. */
bool xid_parse(char *record, struct xid *ret);
/* By its code alone. */
enum xid_kind xid_kind_of(int32_t code);
/* Whether it affects only the process that it names, and not the GPU's other users. */
bool xid_hits_one_process(const struct xid *xid);
bool xid_slot_has(const char *slot, const char *address);
/* "Xid 79 (it fell off the bus)" */
void text_add_xid(struct text *text, int32_t code);

/* The state of one GPU after its Xids so far. */
struct xid_state {
	uint64_t sequence;       /* of the last one that mattered, or 0 */
	int32_t fatal_code;      /* 0 if it needs no reset */
	bool recovery_requested; /* NVML reports that too, until the GPU is reset */
};

void xid_state_update(struct xid_state *state, const struct xid *xid);
