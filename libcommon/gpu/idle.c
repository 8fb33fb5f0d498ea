/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/idle.h"

#include "gpu/registry/status.h"

#define LOCK_DIR "gpu-idle"
#define READINGS_PER_LIMIT 10
#define INTERVAL_MAX_MS (10 * SECOND_MS)
#define READING_LIMIT_MS (3 * NVML_LIMIT_MS)
/* Loading a model is work too. A smaller change may be the driver's own. */
#define MEMORY_CHANGE_BYTES (64 * MIB)

_Static_assert(INTERVAL_MAX_MS < GPU_SAMPLES_SPAN_MS, "work between two readings must show in the second");

/* Zeroed, as a helper that fails leaves it, it is not idle. */
struct reading {
	bool idle; /* and somebody waits */
	uint64_t used_bytes;
};

static bool is_idle(const struct gpu_load *load)
{
	return load->has_utilization && load->utilization_percent == 0 && !load->worked_lately;
}

/* Whether the driver says of each of these GPUs that it does no work. */
static bool all_are_idle(const struct gpu_context *context, const char *ids, uint64_t *ret_used_bytes)
{
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	struct gpu_set gpus;

	/* Not a deeper one, which would also scan every process of the host. */
	if (gpu_snapshot_new(context, GPU_DEPTH_INVENTORY, &snapshot, NULL) < 0 ||
	    !(snapshot->holders = pages_new(sizeof(*snapshot->holders))))
		return false;
	if (context->nvml->fd >= 0)
		nvml_query(context->nvml, &snapshot->inventory, snapshot->holders, "", snapshot->health);
	inventory_read_amd_load(&snapshot->inventory);
	if (!inventory_parse_ids(&snapshot->inventory, ids, &gpus))
		return false;
	gpu_set_foreach(i, &gpus) {
		if (!is_idle(&snapshot->inventory.gpus[i].load))
			return false;
		*ret_used_bytes += snapshot->inventory.gpus[i].load.used_bytes;
	}
	return true;
}

/* Stricter than queue_wants_gpus(): the waiter can use one of these GPUs, and is not about to get others. */
static bool are_needed(const struct gpu_context *context, const char *ids)
{
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	struct gpu_set held, wanted;

	if (gpu_inspect(context, GPU_DEPTH_NVML, &snapshot, NULL) < 0 ||
	    !inventory_parse_ids(&snapshot->inventory, ids, &held))
		return false;
	for (const struct waiter *waiter = snapshot->waiters; waiter; waiter = waiter->next) {
		if (waiter->state != WAITER_WAITING || waiter->turn == TURN_NOW ||
		    !gpu_candidates(&waiter->request, &snapshot->inventory, &wanted))
			continue;
		gpu_set_foreach(i, &held)
			gpu_set_foreach(j, &wanted)
				if (gpu_snapshot_overlap(snapshot, i, j))
					return true;
	}
	return false;
}

static void read_gpus(void *argument)
{
	struct gpu_idle_monitor *monitor = argument;
	const struct gpu_context context = monitor->open_context(monitor);
	struct reading *reading = monitor->helper.result;
	const char *ids = monitor->run->record.gpus;

	reading->idle = all_are_idle(&context, ids, &reading->used_bytes) && are_needed(&context, ids);
}

static void forget_idle_time(struct gpu_idle_monitor *monitor)
{
	monitor->since_ms = monitor->warned_ms = 0;
	close_fd(&monitor->lock);
}

/*
 * One waiter must not end several idle runs. So they are stopped one at a time, each only if
 * somebody still waits at the reading after it got the lock.
 */
static void stop_in_turn(struct gpu_idle_monitor *monitor)
{
	struct watched_run *run = monitor->run;

	if (monitor->lock < 0) {
		monitor->lock = store_ensure(run->store, STORE_RUN, LOCK_DIR);
		if (file_lock(monitor->lock, 0) < 0)
			close_fd(&monitor->lock);
		return;
	}
	time_limit_tighten(
		&run->record.time_limit,
		(struct time_limit){ run->now_ms, run->record.settings.gpu_idle_limit_ms, LIMIT_GPU_IDLE });
	watched_wake_by(run, run->now_ms);
}

static void take_reading(struct gpu_idle_monitor *monitor, struct reading reading)
{
	struct watched_run *run = monitor->run;
	uint64_t half_ms = run->record.settings.gpu_idle_limit_ms / 2;
	uint64_t change =
		MAX(reading.used_bytes, monitor->used_bytes) - MIN(reading.used_bytes, monitor->used_bytes);

	if (!reading.idle || change >= MEMORY_CHANGE_BYTES)
		forget_idle_time(monitor);
	if (!reading.idle)
		return;
	if (monitor->since_ms == 0) {
		monitor->since_ms = run->now_ms;
		monitor->used_bytes = reading.used_bytes;
	} else if (monitor->warned_ms == 0 && run->now_ms - monitor->since_ms >= half_ms) {
		monitor->warned_ms = run->now_ms;
		watched_note(run, STEP_GPU_IDLE);
	} else if (monitor->warned_ms > 0 && run->now_ms - monitor->warned_ms >= half_ms) {
		stop_in_turn(monitor);
	}
}

static void start_reading(struct gpu_idle_monitor *monitor, int nvml)
{
	struct watched_run *run = monitor->run;
	uint64_t interval_ms = run->record.settings.gpu_idle_limit_ms / READINGS_PER_LIMIT;

	/* At the same instants as the watchers' checks, so that the host does not wake for this alone. */
	interval_ms = MIN(MAX(interval_ms, 1), INTERVAL_MAX_MS);
	monitor->next_ms = (run->now_ms / interval_ms + 1) * interval_ms;
	if (!queue_wants_gpus(run->store, run->record.gpus) ||
	    !helper_share(&monitor->helper, sizeof(struct reading)) ||
	    watched_start_helper(run, &monitor->helper, READING_LIMIT_MS, read_gpus, monitor, nvml) < 0)
		forget_idle_time(monitor);
}

void gpu_idle_monitor_poll(struct gpu_idle_monitor *monitor, const struct launcher *nvml)
{
	struct watched_run *run = monitor->run;
	struct helper *helper = &monitor->helper;

	if (!gpu_idle_limit_applies(&run->record))
		return;
	if (run->record.state >= STATE_STUCK)
		gpu_idle_monitor_close(monitor);
	if (run->record.state != STATE_RUNNING || run->init_ended)
		return;
	if (helper_collect(helper))
		take_reading(monitor, *(const struct reading *)helper->result);
	else if (!helper_is_running(helper) && run->now_ms >= monitor->next_ms)
		start_reading(monitor, nvml->fd);
	watched_wake_by(run, helper_is_running(helper) ? helper->deadline_ms : monitor->next_ms);
}

void gpu_idle_monitor_close(struct gpu_idle_monitor *monitor)
{
	helper_done(&monitor->helper);
	close_fd(&monitor->lock);
}
