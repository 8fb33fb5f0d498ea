/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu/usage.h"
#include "gpu_rig.h"

#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "sys/clock.h"

static void set_disabled(const char *id, bool disabled)
{
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	const struct gpu *gpu;

	assert_int_equal(gpu_inspect(&rig.context, GPU_DEPTH_NVML, &snapshot, NULL), 0);
	gpu = &snapshot->inventory.gpus[inventory_find_id(&snapshot->inventory, id)];
	assert_true((disabled ? gpu_disable(&rig.store, gpu, "too hot")
	                      : gpu_enable(&rig.store, snapshot->marks, gpu)) >= 0);
}

static struct queue_entry wait_for(int32_t count, const char *ids, uint64_t deadline_ms)
{
	struct waiter waiter = { .id = "patient", .deadline_ms = deadline_ms, .request.count = count };
	struct queue_entry entry;

	COPY(waiter.request.ids, ids);
	assert_int_equal(queue_join(&rig.store, &waiter, &entry), 0);
	return entry;
}

static void a_claim_is_all_or_nothing(void **state)
{
	rig_open("nvidia");
	assert_int_equal(
		rig_ask("0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", "device=1"), 1);
	assert_refused(rig_ask("b", "device=0,1"), "GPU " GPU1 " is held: in use by 0123456789ab,");
	assert_refused(rig_ask("b", "4"), "4 GPUs asked for, but 3 of 4 free");
	assert_refused(rig_ask("b", "all"), "free: " GPU0 ", " GPU2 ", " GPU3);
	assert_int_equal(rig_ask("b", "3"), 3);
}

static void a_pick_stays_on_one_numa_node_and_leaves_whole_nodes_whole(void **state)
{
	rig_open("nvidia");
	assert_int_equal(rig_ask("a", "device=0"), 1);
	assert_int_equal(rig_ask("b", "2"), 2);
	assert_string_equal(rig.record->gpus, GPU2 "," GPU3);
	rig_remove("/run/gpus");
	assert_int_equal(rig_ask("a", "device=2"), 1);
	assert_int_equal(rig_ask("b", "1"), 1);
	assert_string_equal(rig.record->gpus, GPU3);
}

static void an_unbound_lease_ends_with_its_creator_and_a_bound_one_with_init(void **state)
{
	int creator_line, init_line;
	pid_t init = start_idler(&init_line);
	struct record *bound = record_new();

	rig_open("nvidia");
	rig.admission.creator = start_idler(&creator_line);
	assert_int_equal(rig_ask("bound", "device=0"), 1);
	record_copy(bound, rig.record);
	assert_int_equal(process_identify(init, &bound->init), 0);
	assert_int_equal(gpu_bind(&rig.context, bound, NULL), 0);
	assert_int_equal(rig_ask("unbound", "device=1"), 1);

	end_idler(rig.admission.creator, creator_line);
	assert_int_equal(rig_status(GPU0)->state, GPU_HELD);
	assert_int_equal(rig_status(GPU1)->state, GPU_FREE);
	rig.record->init = bound->init;
	assert_refused(gpu_bind(&rig.context, rig.record, &rig.error), "ended before the container started");

	end_idler(init, init_line);
	assert_int_equal(rig_status(GPU0)->state, GPU_FREE);
	assert_int_equal(gpu_sweep(&rig.context), 1);
	record_free(&bound);
}

static void a_hook_adopts_the_leases_of_the_wrapper(void **state)
{
	struct run wrapper;

	rig_open("nvidia");
	COPY(rig.options.gpus, "2");
	assert_int_equal(rig_admit("job", "{}"), 2);
	wrapper = rig.record->run;
	rig.admission.edits_spec = false;
	assert_int_equal(rig_admit("job", NULL), 2);
	assert_string_equal(rig.record->run.token, wrapper.token);
	assert_contains(rig.record->gpus, GPU0);
	assert_contains(rig.record->gpus, GPU1);
	rig.options.gpus[0] = '\0';
	assert_refused(rig_admit("other", NULL), "in use by job");
	assert_int_equal(rig_admit("job", "{}"), 2);
	assert_int_equal(gpu_release(&rig.store, &wrapper), 2);
}

static void an_unreadable_lease_holds_until_its_run_is_released(void **state)
{
	static const char *const contents[] = { "", "quietus-lease 1\nend\n",
		                                "quietus-lease 1\nowner id=a pid=1",
		                                "quietus-lease 2\nend\n" };
	struct run run = { .token = "0123456789abcdef" };

	rig_open("nvidia");
	for (size_t i = 0; i < ARRAY_SIZE(contents); i++) {
		rig_write("/run/gpus/" GPU0 "@0123456789abcdef", contents[i]);
		assert_int_equal(gpu_sweep(&rig.context), 0);
		assert_refused(rig_ask("x", "device=0"),
		               i == 3 ? "is from a newer quietus" : "cannot be read");
		assert_int_equal(gpu_release(&rig.store, &run), 1);
		assert_int_equal(rig_status(GPU0)->state, GPU_FREE);
	}
}

static void a_lease_follows_its_gpu_through_a_rename_or_a_disappearance(void **state)
{
	rig_open("");
	COPY(rig.settings.devices, "old /dev/zero\n");
	assert_int_equal(rig_ask("a", "1"), 1);
	COPY(rig.settings.devices, "new /dev/zero\n");
	assert_refused(rig_ask("b", "1"), "in use by a");
	COPY(rig.settings.devices, "other /dev/full\n");
	assert_string_equal(rig_status("old")->reason, "its device is missing");
	assert_int_equal(rig_ask("b", "all"), 1);
}

static void report_grants_a_held_gpu_and_observe_grants_any(void **state)
{
	rig_open("nvidia");
	assert_int_equal(rig_ask("a", "all"), 4);
	set_disabled(GPU1, true);
	rig.options.conflict = GPU_CONFLICT_REPORT;
	assert_int_equal(rig_ask("b", "device=0"), 1);
	assert_int_equal(rig_status(GPU0)->owners, 2);
	assert_refused(rig_ask("c", "device=1"), "is disabled: an operator took it out of use: too hot");
	assert_refused(rig_ask("c", "1"), "0 of 4 free");
	rig.mode = MODE_OBSERVE;
	assert_int_equal(rig_ask("c", "device=1"), 1);
}

static void a_waiter_for_many_is_not_overtaken(void **state)
{
	struct queue_entry entry;

	rig_open("nvidia");
	assert_int_equal(rig_ask("a", "1"), 1);
	entry = wait_for(4, "", NEVER);
	assert_refused(rig_ask("small", "1"), "kept for patient, which is waiting");
	assert_int_equal(rig_status(GPU3)->state, GPU_HELD);
	/* As if the waiter had died: its file stays, and its lock goes. */
	close_fd(&entry.fd);
	assert_int_equal(rig_ask("small", "1"), 1);
	queue_leave(&entry);
}

static void a_waiter_of_the_last_release_keeps_its_place(void **state)
{
	char path[PATH_MAX];
	cleanup_close int entry = -1;

	rig_open("nvidia");
	assert_int_equal(rig_ask("a", "1"), 1);
	rig_write("/run/gpu-queue/1",
	          "quietus-waiter 1\nwaiter id=old deadline=18446744073709551615 count=4\nend\n");
	FORMAT(path, "%s/run/gpu-queue/1", rig.root);
	entry = file_open(AT_FDCWD, path, O_RDONLY);
	assert_int_equal(file_lock(entry, 0), 0);
	assert_refused(rig_ask("small", "1"), "kept for old, which is waiting");
	close_fd(&entry);
	assert_int_equal(rig_ask("small", "1"), 1);
	assert_int_equal(access(path, F_OK), -1);
}

static bool is_woken(const struct queue_entry *entry)
{
	struct pollfd polled[] = { { entry->wake_fd, POLLIN }, { entry->ahead_fd } };

	return poll(polled, ARRAY_SIZE(polled), 0) > 0;
}

static void a_change_wakes_few_and_a_claim_reads_few_of_a_long_queue(void **state)
{
	cleanup_arena struct arena arena = { .limit = 256 * MIB };
	struct queue_entry entries[100];
	struct waiter *front;
	unsigned woken = 0;

	rig_open("nvidia");
	assert_int_equal(rig_ask("a", "all"), 4);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		entries[i] = wait_for(4, "", NEVER);
		queue_follow(&entries[i]);
	}
	assert_int_equal(queue_load_front(&rig.store, &arena, 1, NULL, &front), ARRAY_SIZE(entries));
	assert_true(front->followers == ARRAY_SIZE(entries) - 1 && !front->next);
	rig_release();
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		woken += is_woken(&entries[i]);
		queue_acknowledge(&entries[i]);
	}
	assert_int_equal(woken, 1);
	assert_refused(rig_ask("b", "1"), "kept for patient");
	assert_int_equal(queue_acknowledge(&entries[0]), TURN_NOW);
	/* As if it had been killed. */
	close_fd(&entries[0].wake_fd);
	assert_true(is_woken(&entries[1]) && !is_woken(&entries[2]));
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		queue_leave(&entries[i]);
}

static void a_waiter_that_does_not_answer_keeps_nothing(void **state)
{
	const struct timespec long_ago[2] = { { 1 }, { 1 } };
	struct queue_entry entry;

	rig_open("nvidia");
	entry = wait_for(4, "", NEVER);
	assert_refused(rig_ask("a", "1"), "kept for patient");
	assert_int_equal(futimens(entry.wake_fd, long_ago), 0);
	assert_false(queue_wants_gpus(&rig.store, GPU0));
	assert_int_equal(rig_ask("a", "1"), 1);
	queue_acknowledge(&entry);
	assert_true(queue_wants_gpus(&rig.store, GPU0));
	assert_refused(rig_ask("b", "1"), "kept for patient");
	queue_leave(&entry);
}

static void a_waiter_wants_the_gpus_that_overlap_those_it_names(void **state)
{
	struct queue_entry entry;

	rig_open("nvidia mig");
	assert_false(queue_wants_gpus(&rig.store, GPU1));
	entry = wait_for(0, GPU1, NEVER);
	assert_true(queue_wants_gpus(&rig.store, GPU0 "," GPU1 "-gi1-ci0"));
	assert_false(queue_wants_gpus(&rig.store, GPU0 "," GPU1 "1"));
	queue_leave(&entry);
}

static void a_waiter_keeps_only_what_can_serve_it(void **state)
{
	struct queue_entry named, servable, hopeless, late;

	rig_open("nvidia");
	assert_int_equal(rig_ask("a", "device=0"), 1);
	set_disabled(GPU3, true);
	hopeless = wait_for(4, "", NEVER);
	late = wait_for(3, "", now_ms() - 1);
	named = wait_for(0, GPU0, NEVER);
	servable = wait_for(1, "", NEVER);
	assert_int_equal(rig_ask("b", "1"), 1);
	assert_refused(rig_ask("c", "1"), "kept for patient");
	queue_leave(&named);
	queue_leave(&servable);
	queue_leave(&hopeless);
	queue_leave(&late);
}

static void sharers_do_not_starve_a_waiter(void **state)
{
	struct queue_entry entry;

	rig_open("nvidia");
	rig.options.mode = GPU_MODE_SHARED;
	assert_int_equal(rig_ask("a", "device=0"), 1);
	entry = wait_for(0, GPU0, NEVER);
	assert_refused(rig_ask("b", "device=0"), "another is waiting for it");
	queue_leave(&entry);
	assert_int_equal(rig_ask("b", "device=0"), 1);
}

static void a_wait_ends_at_its_deadline_and_leaves_the_queue(void **state)
{
	uint64_t began;
	struct run holder;

	rig_open("nvidia");
	assert_int_equal(rig_ask("a", "device=0"), 1);
	holder = rig.record->run;
	rig.options.wait_ms = 200;
	began = now_ms();
	assert_refused(rig_ask("b", "device=0"), "after a wait of ");
	assert_true(now_ms() - began >= 200);
	gpu_release(&rig.store, &holder);
	assert_int_equal(rig_status(GPU0)->state, GPU_FREE);
}

static void refuse_all_lists_nothing_as_free(void **state)
{
	rig_open("");
	COPY(rig.settings.devices, "good /dev/zero\nbad /dev/no-such-node\n");
	assert_int_equal(rig_status("good")->state, GPU_FREE);
	rig.settings.leak_action = GPU_LEAK_REFUSE_ALL;
	assert_int_equal(rig_status("good")->state, GPU_QUARANTINED);
	assert_refused(rig_ask("a", "1"), "gpu_leak_action is refuse-all, and bad is quarantined");
}

static char *fixture(const char *name)
{
	static char data[4096];
	char path[PATH_MAX];

	FORMAT(path, GPU_FIXTURES "/gpu-formats/%s", name);
	assert_true(file_read(AT_FDCWD, path, data, sizeof(data)) > 0);
	return data;
}

/* These files never change: every later release must read them. */
static void version_1_of_each_format_opens(void **state)
{
	static struct lease lease;
	static struct waiter waiter;
	struct disabled_mark mark = { 0 };

	assert_int_equal(lease_parse(fixture("lease-1"), &lease), 0);
	assert_string_equal(lease.run.id, "trainer");
	assert_string_equal(lease.name, "big job");
	assert_true(lease.bound && lease.mode == GPU_MODE_SHARED && lease.claim_size == 2 &&
	            lease.device == 49922);
	assert_true(lease.process.pid == 4242 && lease.process.start_ticks == 987654 &&
	            lease.process.inode == 5150);
	assert_string_equal(cgroup_dir_path(&lease.cgroup, &lease.cgroup.dirs[0]),
	                    "/system.slice/docker-trainer.scope");
	assert_int_equal(lease.cgroup.dirs[0].inode, 7001);

	lease = (struct lease){};
	assert_int_equal(lease_parse(fixture("lease-1-appended"), &lease), 0);
	assert_string_equal(lease.name, "big job");
	assert_true(lease.bound && lease.process.pid == 4242 && lease.process.start_ticks == 987654);
	assert_true(lease.person.uid == 1000 && lease.time_limit.deadline_ms == 5400000);
	assert_int_equal(lease.cgroup.dirs[0].inode, 7001);

	assert_int_equal(waiter_parse(fixture("waiter-1"), &waiter), 0);
	assert_string_equal(waiter.request.ids, GPU0 "," GPU1);
	assert_int_equal(waiter.deadline_ms, 86400000);

	assert_int_equal(disabled_mark_parse(fixture("disabled-1"), &mark), 0);
	assert_string_equal(mark.address, GPU0);
	assert_string_equal(mark.reason, "fan failed");
}

static void a_lease_of_an_earlier_boot_is_void(void **state)
{
	char lease[256];

	rig_open("nvidia");
	FORMAT(lease, "quietus-lease 1\nowner id=a boot=6a1f0c52-7d3e-4b8a-9c41-0e5d2f7b8a63 pid=%d\nend\n",
	       getpid());
	rig_write("/run/gpus/" GPU0 "@0123456789abcdef", lease);
	assert_int_equal(rig_ask("b", "all"), 4);
}

static void what_a_later_release_adds_to_a_lease_is_skipped(void **state)
{
	char data[4096];
	struct process_id self;

	rig_open("nvidia");
	assert_int_equal(process_identify(getpid(), &self), 0);
	FORMAT(data,
	       "quietus-lease 1\nowner id=a bundle=/bundles/a user=ada mode=timeshared claim-size=1 pid=%d "
	       "start=%ju\nticket uses=1\nend\n",
	       self.pid, (uintmax_t)self.start_ticks);
	rig_write("/run/gpus/" GPU0 "@0123456789abcdef", data);
	rig.admission.edits_spec = false;
	assert_int_equal(rig_admit("a", "{}"), 1);
	rig.record->init = self;
	assert_int_equal(gpu_bind(&rig.context, rig.record, NULL), 0);
	assert_string_equal(rig_status(GPU0)->reason, "in use by a");
}

static void a_waiter_and_a_mark_of_a_later_release_still_count(void **state)
{
	char waiting[] = "quietus-waiter 1\nwaiter id=a user=ada mode=timeshared vendor=intel count=2\nend\n";
	char disabled[] = "quietus-disabled-gpu 1\ndisabled by=ada reason=hot\nxid number=79\nend\n";
	static struct waiter waiter;
	struct disabled_mark mark = { 0 };

	assert_int_equal(waiter_parse(waiting, &waiter), 0);
	assert_true(waiter.request.count == 2 && waiter.request.mode == GPU_MODE_EXCLUSIVE &&
	            waiter.request.vendor == GPU_VENDOR_NONE);
	assert_int_equal(disabled_mark_parse(disabled, &mark), 0);
	assert_string_equal(mark.reason, "hot");
}

static void nothing_that_can_block_is_opened_under_the_lock(void **state)
{
	rig_open("nvidia");
	assert_int_equal(rig_ask("a", "1"), 1);
	assert_int_equal(rig_ask("b", "1"), 1);
	assert_int_equal(process_identify(getpid(), &rig.record->init), 0);
	assert_int_equal(gpu_bind(&rig.context, rig.record, NULL), 0);
	assert_int_equal(gpu_sweep(&rig.context), 0);
	assert_true(rig.slow_opens > 0);
	assert_int_equal(rig.slow_opens_under_lock, 0);
}

/* The model for the property test knows nothing of the registry. Each unit is the hardware that it covers. */
static const struct unit {
	const char *id;
	unsigned hardware;
	bool pooled;
} units[] = {
	{ GPU0, 0x01, true },      { GPU2, 0x02, true },      { GPU3, 0x04, true },      { GPU1, 0x70 },
	{ GPU1 "-gi1-ci0", 0x10 }, { GPU1 "-gi2-ci0", 0x20 }, { GPU1 "-gi2-ci1", 0x40 },
};

struct model {
	unsigned seed;
	bool disabled[ARRAY_SIZE(units)];
	struct owner {
		unsigned hardware;
		enum gpu_mode mode;
		struct run run;
		pid_t pid;
		int lifeline;
	} owners[6];
};

static unsigned draw(struct model *model, size_t below)
{
	return (unsigned)((size_t)rand_r(&model->seed) % below);
}

static bool model_allows(const struct model *model, size_t unit, enum gpu_mode mode)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (model->disabled[i] && (units[i].hardware & units[unit].hardware))
			return false;
	for (size_t i = 0; i < ARRAY_SIZE(model->owners); i++)
		if ((model->owners[i].hardware & units[unit].hardware) &&
		    (mode != GPU_MODE_SHARED || model->owners[i].mode != GPU_MODE_SHARED))
			return false;
	return true;
}

static void model_claim(struct model *model, struct owner *owner)
{
	size_t first = draw(model, ARRAY_SIZE(units)), second = draw(model, ARRAY_SIZE(units));
	unsigned count = draw(model, 2) ? 0 : 1 + draw(model, 3), available = 0, hardware = 0;
	enum gpu_mode mode = rig.options.mode = draw(model, 3) ? GPU_MODE_EXCLUSIVE : GPU_MODE_SHARED;
	const char *cursor = rig.record->gpus;
	char request[128], id[GPU_ID_SIZE];
	bool possible;

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		available += units[i].pooled && model_allows(model, i, mode);
	possible = count ? available >= count
	                 : model_allows(model, first, mode) && model_allows(model, second, mode);
	if (count)
		FORMAT(request, "%u", count);
	else
		FORMAT(request, "device=%s,%s", units[first].id, units[second].id);
	rig.admission.creator = owner->pid = start_idler(&owner->lifeline);
	assert_int_equal(rig_ask("owner", request), !possible ? -EBUSY
	                                            : count   ? (int)count
	                                                      : 1 + (first != second));
	while (next_word(&cursor, ",", id, sizeof(id)))
		for (size_t i = 0; i < ARRAY_SIZE(units); i++)
			if (streq(id, units[i].id)) {
				assert_true(model_allows(model, i, mode));
				hardware |= units[i].hardware;
			}
	*owner = (struct owner){ hardware, mode, rig.record->run, owner->pid, owner->lifeline };
	if (possible && draw(model, 2)) {
		assert_int_equal(process_identify(owner->pid, &rig.record->init), 0);
		assert_int_equal(gpu_bind(&rig.context, rig.record, NULL), 0);
	}
}

static void model_step(struct model *model)
{
	struct owner *owner = &model->owners[draw(model, ARRAY_SIZE(model->owners))];
	size_t unit = draw(model, ARRAY_SIZE(units));

	if (model->disabled[unit] || draw(model, 16) == 0) {
		model->disabled[unit] = !model->disabled[unit];
		set_disabled(units[unit].id, model->disabled[unit]);
	} else if (owner->pid == 0) {
		model_claim(model, owner);
	} else {
		/* Half of them end without a word. */
		if (draw(model, 2))
			gpu_release(&rig.store, &owner->run);
		end_idler(owner->pid, owner->lifeline);
		*owner = (struct owner){ 0 };
	}
}

/* The listing of every unit, and a claim on one of them. */
static void model_check(struct model *model)
{
	cleanup_gpu_snapshot struct gpu_snapshot *snapshot = NULL;
	size_t probed = draw(model, ARRAY_SIZE(units));
	char request[128];

	assert_int_equal(gpu_inspect(&rig.context, GPU_DEPTH_NVML, &snapshot, NULL), 0);
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		assert_int_equal(
			snapshot->status[inventory_find_id(&snapshot->inventory, units[i].id)].state ==
				GPU_FREE,
			model_allows(model, i, GPU_MODE_EXCLUSIVE));
	rig.options.mode = GPU_MODE_EXCLUSIVE;
	rig.admission.creator = getpid();
	FORMAT(request, "device=%s", units[probed].id);
	assert_int_equal(rig_ask("probe", request),
	                 model_allows(model, probed, GPU_MODE_EXCLUSIVE) ? 1 : -EBUSY);
	rig_release();
}

static void what_is_listed_as_free_can_be_allocated_and_nothing_else(void **state)
{
	struct model model = { .seed = (unsigned)strtoul(getenv("SEED") ?: "10119", NULL, 10) };

	rig_open("nvidia mig");
	for (int step = 0; step < 250; step++) {
		model_step(&model);
		model_check(&model);
	}
	for (size_t i = 0; i < ARRAY_SIZE(model.owners); i++)
		if (model.owners[i].pid)
			end_idler(model.owners[i].pid, model.owners[i].lifeline);
}

static void a_lack_of_memory_is_no_damage_to_the_usage_file(void **state)
{
	static char data[64 * KIB];
	struct text text = TEXT(data);
	unsigned long long now = wall_ms();
	int r = -ENOMEM;

	rig_open("");
	text_add(&text, "quietus-gpu-usage 1\n");
	for (unsigned uid = 1; uid <= 500; uid++)
		text_addf(&text, "period user=u%u uid=%u from=%llu to=%llu gpu_ms=1\n", uid, uid, now - 1,
		          now);
	text_add(&text, "end\n");
	rig_write("/lib/gpu-usage", data);
	/* Memory runs out at each stage of the reading in turn. */
	for (size_t limit = 4 * KIB; r == -ENOMEM && limit < 64 * MIB; limit += 4 * KIB) {
		cleanup_arena struct arena arena = { .limit = limit };
		struct usage *totals;

		r = gpu_usage_read(&rig.store, 0, &arena, &totals, &rig.error);
	}
	assert_int_equal(r, 0);
	assert_non_null(strstr(rig.error.text, strerror(ENOMEM)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_claim_is_all_or_nothing),
		RIG_TEST(a_pick_stays_on_one_numa_node_and_leaves_whole_nodes_whole),
		RIG_TEST(an_unbound_lease_ends_with_its_creator_and_a_bound_one_with_init),
		RIG_TEST(a_hook_adopts_the_leases_of_the_wrapper),
		RIG_TEST(an_unreadable_lease_holds_until_its_run_is_released),
		RIG_TEST(a_lease_follows_its_gpu_through_a_rename_or_a_disappearance),
		RIG_TEST(report_grants_a_held_gpu_and_observe_grants_any),
		RIG_TEST(a_waiter_for_many_is_not_overtaken),
		RIG_TEST(a_waiter_of_the_last_release_keeps_its_place),
		RIG_TEST(a_change_wakes_few_and_a_claim_reads_few_of_a_long_queue),
		RIG_TEST(a_waiter_that_does_not_answer_keeps_nothing),
		RIG_TEST(a_waiter_wants_the_gpus_that_overlap_those_it_names),
		RIG_TEST(a_waiter_keeps_only_what_can_serve_it),
		RIG_TEST(sharers_do_not_starve_a_waiter),
		RIG_TEST(a_wait_ends_at_its_deadline_and_leaves_the_queue),
		RIG_TEST(refuse_all_lists_nothing_as_free),
		cmocka_unit_test(version_1_of_each_format_opens),
		RIG_TEST(a_lease_of_an_earlier_boot_is_void),
		RIG_TEST(what_a_later_release_adds_to_a_lease_is_skipped),
		cmocka_unit_test(a_waiter_and_a_mark_of_a_later_release_still_count),
		RIG_TEST(nothing_that_can_block_is_opened_under_the_lock),
		RIG_TEST(what_is_listed_as_free_can_be_allocated_and_nothing_else),
		RIG_TEST(a_lack_of_memory_is_no_damage_to_the_usage_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
