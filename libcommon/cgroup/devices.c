/* SPDX-License-Identifier: Apache-2.0 */
#include "cgroup/devices.h"

#include <linux/bpf.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include "base/parse.h"
#include "base/text.h"

#define PROGRAMS_MAX 256
/* More than any kernel has, since it may be newer than these headers. */
#define ATTACH_TYPES 128

bool device_list_add(struct device_list *list, dev_t device)
{
	for (unsigned i = 0; i < list->count; i++)
		if (list->devices[i] == device)
			return true;
	if (list->count == ARRAY_SIZE(list->devices))
		return false;
	list->devices[list->count++] = device;
	return true;
}

/* Under an allow-list, v1 takes away only an entry that names the very device, and not one with a "*". */
static bool allows_by_wildcard(int dir, dev_t device)
{
	cleanup_close int fd = file_open(dir, "devices.list", O_RDONLY);
	struct lines lines = { .fd = fd };
	char any_minor[24], any_major[24];

	FORMAT(any_minor, "c %u:* ", major(device));
	FORMAT(any_major, "c *:%u ", minor(device));
	for (const char *line; (line = lines_next(&lines));) {
		const char *access = skip_prefix(line, any_minor) ?: skip_prefix(line, any_major);

		if (strpbrk(access ?: skip_prefix(line, "c *:* ") ?: "", "rw"))
			return true;
	}
	return false;
}

static int deny_by_controller(int dir, const struct device_list *denied)
{
	char rule[40];
	int r = 0;

	for (unsigned i = 0; i < denied->count; i++)
		if (allows_by_wildcard(dir, denied->devices[i]))
			return -EOPNOTSUPP;
	for (unsigned i = 0; r == 0 && i < denied->count; i++) {
		FORMAT(rule, "c %u:%u rwm", major(denied->devices[i]), minor(denied->devices[i]));
		r = file_write(dir, "devices.deny", rule);
	}
	return r;
}

static int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
	return or_errno(syscall(SYS_bpf, command, attributes, sizeof(*attributes)));
}

/* The kernel refuses attributes that have anything in their unused bytes. */
static union bpf_attr *cleared(union bpf_attr *attributes)
{
	return memset(attributes, 0, sizeof(*attributes));
}

static int attach(int dir, int program, unsigned type)
{
	union bpf_attr attributes;

	cleared(&attributes)->target_fd = (uint32_t)dir;
	attributes.attach_bpf_fd = (uint32_t)program;
	attributes.attach_type = type;
	attributes.attach_flags = BPF_F_ALLOW_MULTI;
	return bpf(BPF_PROG_ATTACH, &attributes);
}

#define LOAD(to, member)                                                                                     \
	((struct bpf_insn){ BPF_LDX | BPF_MEM | BPF_W, to, BPF_REG_1,                                        \
	                    offsetof(struct bpf_cgroup_dev_ctx, member) })
#define AND(to, mask) ((struct bpf_insn){ BPF_ALU64 | BPF_AND | BPF_K, to, .imm = (mask) })
#define SKIP_UNLESS(what, value, count)                                                                      \
	((struct bpf_insn){ BPF_JMP | BPF_JNE | BPF_K, what, .off = (int16_t)(count), .imm = (int)(value) })
#define SET_RESULT(allowed) ((struct bpf_insn){ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, .imm = (allowed) })
#define EXIT ((struct bpf_insn){ BPF_JMP | BPF_EXIT })
#define STEPS_PER_DEVICE 4

static int load_program(const struct device_list *denied)
{
	struct bpf_insn program[ARRAY_SIZE(denied->devices) * STEPS_PER_DEVICE + 16], *next = program;
	union bpf_attr attributes;

	*next++ = LOAD(BPF_REG_2, access_type);
	*next++ = AND(BPF_REG_2, 0xffff);
	*next++ = LOAD(BPF_REG_3, major);
	*next++ = LOAD(BPF_REG_4, minor);
	*next++ = SKIP_UNLESS(BPF_REG_2, BPF_DEVCG_DEV_CHAR, denied->count * STEPS_PER_DEVICE);
	for (unsigned i = 0; i < denied->count; i++) {
		*next++ = SKIP_UNLESS(BPF_REG_3, major(denied->devices[i]), 3);
		*next++ = SKIP_UNLESS(BPF_REG_4, minor(denied->devices[i]), 2);
		*next++ = SET_RESULT(false);
		*next++ = EXIT;
	}
	*next++ = SET_RESULT(true);
	*next++ = EXIT;

	/* Before Linux 5.11, all of root's programs together count against this limit. */
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	cleared(&attributes)->prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
	attributes.insns = (uintptr_t)program;
	attributes.insn_cnt = (uint32_t)(next - program);
	attributes.license = (uintptr_t) "Apache-2.0";
	COPY(attributes.prog_name, "quietus_fence");
	return bpf(BPF_PROG_LOAD, &attributes);
}

int cgroup_deny_devices(const struct cgroup_id *id, const struct device_list *denied)
{
	const struct cgroup_dir *own = cgroup_id_find(id, "devices") ?: cgroup_id_find(id, "");
	cleanup_close int dir = -1, program = -1;

	if (denied->count == 0)
		return 0;
	dir = own ? cgroup_dir_open(id, own) : -EOPNOTSUPP;
	if (dir < 0)
		return dir;
	if (!cgroup_dir_is_v2(id, own))
		return deny_by_controller(dir, denied);
	program = load_program(denied);
	return program < 0 ? program : attach(dir, program, BPF_CGROUP_DEVICE);
}

struct programs {
	uint32_t count, ids[PROGRAMS_MAX];
};

/* Those of the parents too. A type that the kernel does not have for cgroups has none. */
static struct programs programs_of(int dir, unsigned type)
{
	struct programs found = {};
	union bpf_attr attributes;

	cleared(&attributes)->query.target_fd = (uint32_t)dir;
	attributes.query.attach_type = type;
	attributes.query.query_flags = BPF_F_QUERY_EFFECTIVE;
	attributes.query.prog_ids = (uintptr_t)found.ids;
	attributes.query.prog_cnt = PROGRAMS_MAX;
	if (bpf(BPF_PROG_QUERY, &attributes) == 0)
		found.count = attributes.query.prog_cnt;
	return found;
}

static int copy_program(uint32_t id, int to, unsigned type)
{
	const struct programs present = programs_of(to, type);
	cleanup_close int program = -1;
	union bpf_attr attributes;

	for (unsigned i = 0; i < present.count; i++)
		if (present.ids[i] == id)
			return 0;
	cleared(&attributes)->prog_id = id;
	program = bpf(BPF_PROG_GET_FD_BY_ID, &attributes);
	return program < 0 ? program : attach(to, program, type);
}

int cgroup_copy_programs(int from, int to)
{
	int r = 0;

	for (unsigned type = 0; r == 0 && type < ATTACH_TYPES; type++) {
		const struct programs wanted = programs_of(from, type);

		for (unsigned i = 0; r == 0 && i < wanted.count; i++)
			r = copy_program(wanted.ids[i], to, type);
	}
	return r;
}
