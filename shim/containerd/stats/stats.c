/* SPDX-License-Identifier: Apache-2.0 */
#include "stats/stats.h"

#include "base/parse.h"
#include "base/text.h"
#include "stats/versions.h"

#define REPORT_SIZE_MAX MIB

/* Beside v1, a v2 hierarchy has no controllers worth reading. */
static bool has_v1(const struct cgroup_id *cgroup)
{
	for (unsigned i = 0; i < cgroup->count; i++)
		if (!cgroup_dir_is_v2(&cgroup->dirs[i]) && !skip_prefix(cgroup->dirs[i].controllers, "name="))
			return true;
	return false;
}

int open_controller(const struct cgroup_id *cgroup, const char *controller)
{
	const struct cgroup_dir *dir = cgroup_id_find(cgroup, controller);

	return dir ? cgroup_dir_open(cgroup, dir) : -ENOENT;
}

bool parse_device(const char **cursor, uint64_t *ret_major, uint64_t *ret_minor)
{
	return parse_digits(cursor, 10, ret_major) >= 0 && *(*cursor)++ == ':' &&
	       parse_digits(cursor, 10, ret_minor) >= 0;
}

/* "mlx4_0 hca_handle=2 hca_object=max" */
static void report_rdma_device(struct report *report, unsigned field, const char *line)
{
	size_t entry = report_open(report, field);

	report_string(report, 1, line, strcspn(line, " "));
	report_pairs(report, line, "-|hca_handle|hca_object");
	report_close(report, entry);
}

void report_rdma(struct report *report, unsigned field, int dir)
{
	size_t rdma;

	if (dir < 0)
		return;
	rdma = report_open(report, field);
	report_lines(report, 1, dir, "rdma.current", report_rdma_device);
	report_lines(report, 2, dir, "rdma.max", report_rdma_device);
	report_close(report, rdma);
}

void report_page_sizes(struct report *report, unsigned field, int dir, const char *usage, page_size_fn visit)
{
	cleanup_dir struct dir files = { .fd = -1 };

	if (dir < 0 || dir_open(&files, dir, ".") < 0)
		return;
	for (const char *name; (name = dir_next(&files));) {
		const char *rest = skip_prefix(name, "hugetlb.");
		char size[16], prefix[32];
		size_t entry;

		if (!rest || !next_word(&rest, ".", size, sizeof(size)) ||
		    !streq(rest + strspn(rest, "."), usage))
			continue;
		FORMAT(prefix, "hugetlb.%s.", size);
		entry = report_open(report, field);
		visit(report, dir, prefix, size);
		report_close(report, entry);
	}
}

int stats_collect(struct scratch *scratch, const struct cgroup_id *cgroup, Api__Any *ret)
{
	struct report report = { .bytes = scratch_alloc(scratch, REPORT_SIZE_MAX), .size = REPORT_SIZE_MAX };

	if (!report.bytes)
		return -ENOMEM;
	if (has_v1(cgroup)) {
		ret->type_url = "io.containerd.cgroups.v1.Metrics";
		report_v1(&report, cgroup);
	} else {
		ret->type_url = "io.containerd.cgroups.v2.Metrics";
		report_v2(&report, cgroup);
	}
	ret->value = (ProtobufCBinaryData){ report.length, report.bytes };
	return report.truncated ? -EFBIG : 0;
}

uint64_t stats_oom_kills(const struct cgroup_id *cgroup)
{
	bool v1 = has_v1(cgroup);
	cleanup_close int dir = open_controller(cgroup, v1 ? "memory" : "");
	uint64_t kills = 0;
	char counters[256];

	if (dir >= 0 &&
	    file_read(dir, v1 ? "memory.oom_control" : "memory.events", counters, sizeof(counters)) > 0)
		keyed_u64(counters, "oom_kill", &kills);
	return kills;
}
