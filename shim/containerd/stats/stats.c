/* SPDX-License-Identifier: Apache-2.0 */
#include "stats/stats.h"

#include "stats/report.h"

#define REPORT_SIZE_MAX MIB

/* Beside v1, a v2 hierarchy has no controllers worth reading. */
static bool has_v1(const struct cgroup_id *cgroup)
{
	for (unsigned i = 0; i < cgroup->count; i++)
		if (!cgroup_dir_is_v2(cgroup, &cgroup->dirs[i]) &&
		    !skip_prefix(cgroup_dir_controllers(cgroup, &cgroup->dirs[i]), "name="))
			return true;
	return false;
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
