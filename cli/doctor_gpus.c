/* SPDX-License-Identifier: Apache-2.0 */
#include "doctor.h"

void check_gpus(struct checkup *checkup)
{
	const struct gpu_site site = host_gpu_site(checkup->host);
	unsigned counts[GPU_STATES] = {};
	struct error error;

	if (checkup->host->store.rootless)
		return;
	if (gpu_count_states(&site, counts, &error) < 0)
		add_finding(checkup, VERDICT_PROBLEM, "correct gpu_device in " CONFIG_PATH, "%s", error.text);
	else
		add_finding(checkup, VERDICT_OK, NULL, "%u free, %u held", counts[GPU_FREE],
		            counts[GPU_HELD]);
	if (counts[GPU_QUARANTINED])
		add_finding(checkup, VERDICT_PROBLEM, "quietus gpu list", "%u quarantined",
		            counts[GPU_QUARANTINED]);
}
