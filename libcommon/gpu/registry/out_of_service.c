/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/registry/out_of_service.h"

#include "format/document.h"
#include "sys/clock.h"

struct fault {
	char slot[GPU_ADDRESS_SIZE]; /* the file's name */
	char boot_id[BOOT_ID_SIZE];
	struct xid_state xids;
	bool seen_by_nvml; /* so NVML will also show when it is over */
};

static const struct field fault_fields[] = {
	FIELD("boot", FIELD_STRING, struct fault, boot_id),
	FIELD("sequence", FIELD_U64, struct fault, xids.sequence),
	FIELD("xid", FIELD_I32, struct fault, xids.fatal_code),
	FIELD("recovery-requested", FIELD_BOOL, struct fault, xids.recovery_requested),
	FIELD("seen-by-nvml", FIELD_BOOL, struct fault, seen_by_nvml),
	{},
};

static const struct line_type fault_lines[] = { { "fault", fault_fields }, {} };
static const struct schema fault_schema = { "quietus-gpu-fault", 1, .lines = fault_lines };

/* Without a usable file, the log alone counts. */
static struct fault load(const struct store *store, const char *address)
{
	cleanup_close int dir = store_open(store, STORE_RUN, FAULTS_DIR);
	struct fault none = { 0 }, fault;

	FORMAT(none.slot, "%.*s", (int)strcspn(address, "."), address);
	fault = none;
	if (dir < 0 || document_load(&fault_schema, dir, none.slot, &fault) < 0 ||
	    boot_is_earlier(fault.boot_id))
		return none;
	return fault;
}

static int save(const struct store *store, struct fault *fault)
{
	cleanup_close int dir = store->read_only ? -EROFS : store_ensure(store, STORE_RUN, FAULTS_DIR);

	if (dir < 0)
		return dir;
	boot_id_read(fault->boot_id);
	return document_save(&fault_schema, dir, fault->slot, fault);
}

/* A clean NVML report proves a reset only if the driver had reported the fault before. */
static bool was_reset(const struct fault *fault, const struct gpu_health *health)
{
	return health->answered && !health->fault[0] &&
	       (fault->seen_by_nvml || (fault->xids.recovery_requested && health->needs_no_recovery));
}

/* Returns whether the fault has changed. */
static bool update(struct fault *fault, const struct gpu_health *health)
{
	bool logged = health->xids.sequence > fault->xids.sequence;

	if (logged) {
		fault->xids = health->xids;
		fault->seen_by_nvml = false;
	}
	if (!fault->xids.fatal_code)
		return logged;
	if (was_reset(fault, health))
		fault->xids.fatal_code = 0;
	else if (health->fault[0] && !fault->seen_by_nvml)
		fault->seen_by_nvml = true;
	else
		return logged;
	return true;
}

static void describe(const struct fault *fault, const struct gpu *gpu, struct gpu_health *health)
{
	struct text text = { health->fault, sizeof(health->fault), strlen(health->fault) };

	text_separate(&text, "; ");
	text_add(&text, "the driver logged ");
	text_add_xid(&text, fault->xids.fatal_code);
	if (!fault->seen_by_nvml)
		text_addf(&text, "; reset it, then run `quietus gpu enable %s`", gpu->id);
}

void gpu_faults_apply(const struct store *store, const struct inventory *inventory,
                      struct gpu_health health[static GPUS_MAX])
{
	for (unsigned i = 0; i < inventory->count; i++) {
		const struct gpu *gpu = &inventory->gpus[i];
		struct fault fault;

		if (gpu->vendor != GPU_VENDOR_NVIDIA)
			continue;
		fault = load(store, gpu->address);
		if (update(&fault, &health[i]))
			save(store, &fault);
		if (fault.xids.fatal_code)
			describe(&fault, gpu, &health[i]);
	}
}

void gpu_fault_note(const struct store *store, const struct xid *xid)
{
	struct fault fault = load(store, xid->slot);
	uint64_t known = fault.xids.sequence;

	xid_state_update(&fault.xids, xid);
	fault.seen_by_nvml = false;
	if (fault.xids.sequence != known)
		save(store, &fault);
}

/* For an operator who has reset the GPU. Returns whether it had a fatal Xid. */
static int gpu_fault_clear(const struct store *store, const struct gpu *gpu)
{
	struct fault fault = load(store, gpu->address);

	if (gpu->vendor != GPU_VENDOR_NVIDIA || !fault.xids.fatal_code)
		return false;
	fault.xids.fatal_code = 0;
	return save(store, &fault) ?: true;
}

static const struct field mark_fields[] = {
	FIELD("address", FIELD_STRING, struct disabled_mark, address),
	FIELD("since", FIELD_U64, struct disabled_mark, since_ms),
	FIELD("reason", FIELD_STRING, struct disabled_mark, reason),
	{},
};

static const struct line_type mark_lines[] = { { "disabled", mark_fields }, {} };
static const struct schema mark_schema = { "quietus-disabled-gpu", 1, REPLACE_SYNC, .lines = mark_lines };

/* MIG slices and AMD partitions share an address with others, so it does not identify them. */
static const char *own_address(const struct gpu *gpu)
{
	bool is_part = gpu->is_slice || (skip_prefix(gpu->id, gpu->address) && !streq(gpu->id, gpu->address));

	return is_part ? "" : gpu->address;
}

int gpu_disable(const struct store *store, const struct gpu *gpu, const char *reason)
{
	cleanup_close int dir = store_ensure(store, STORE_LIB, DISABLED_DIR);
	struct disabled_mark mark = { .since_ms = wall_ms() };

	if (dir < 0)
		return dir;
	COPY(mark.address, own_address(gpu));
	COPY(mark.reason, reason);
	return document_save(&mark_schema, dir, gpu->id, &mark);
}

int gpu_enable(const struct store *store, const struct disabled_mark *marks, const struct gpu *gpu)
{
	cleanup_close int dir = store_open(store, STORE_LIB, DISABLED_DIR);
	int removed = gpu_fault_clear(store, gpu), r = MIN(removed, 0);

	for (const struct disabled_mark *mark = marks; r == 0 && mark; mark = mark->next)
		if (disabled_mark_is_for(mark, gpu)) {
			r = or_errno(unlinkat(dir, mark->gpu, 0));
			removed++;
		}
	return r < 0 ? r : removed;
}

int disabled_mark_parse(char *data, struct disabled_mark *mark)
{
	return document_parse(&mark_schema, data, mark);
}

int disabled_marks_load(const struct store *store, struct arena *arena, struct disabled_mark **ret)
{
	cleanup_dir struct dir dir = { .fd = store_open(store, STORE_LIB, DISABLED_DIR) };

	*ret = NULL;
	if (dir.fd < 0)
		return dir.fd == -ENOENT ? 0 : dir.fd;
	for (const char *name; (name = dir_next(&dir));) {
		struct disabled_mark *mark;

		if (name[0] == '.')
			continue;
		mark = arena_alloc(arena, sizeof(*mark));
		if (!mark)
			return -ENOMEM;
		if (document_load(&mark_schema, dir.fd, name, mark) < 0)
			*mark = (struct disabled_mark){ .reason = "its mark cannot be read" };
		COPY(mark->gpu, name);
		mark->next = *ret;
		*ret = mark;
	}
	return dir.error;
}

bool disabled_mark_is_for(const struct disabled_mark *mark, const struct gpu *gpu)
{
	return streq(mark->gpu, gpu->id) || (mark->address[0] && streq(mark->address, own_address(gpu)));
}
