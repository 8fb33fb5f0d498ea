/* SPDX-License-Identifier: Apache-2.0 */
#include "gpu_rig.h"

#include <sys/sysmacros.h>

static struct inventory inventory;

static void load(const char *parts, const char *devices)
{
	rig_open(parts);
	assert_int_equal(inventory_load(&inventory, devices), 0);
}

static const struct gpu *resolve(const char *name, enum gpu_vendor vendor)
{
	int place = inventory_resolve(&inventory, name, vendor, &rig.error);

	if (place < 0)
		fail_msg("%s", rig.error.text);
	return &inventory.gpus[place];
}

static const char *ids_of(struct gpu_set set)
{
	static char ids[GPU_IDS_SIZE];
	struct text text = TEXT(ids);

	text_add_gpu_ids(&text, &inventory, &set, " ");
	return ids;
}

static void an_index_follows_the_address_and_not_the_minor(void **state)
{
	static const struct {
		const char *index, *id;
		unsigned minor;
		int numa_node;
	} expected[] = { { "0", GPU0, 2, 0 }, { "1", GPU1, 3, 0 }, { "2", GPU2, 0, 1 }, { "3", GPU3, 1, 1 } };

	load("nvidia", "");
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		const struct gpu *gpu = resolve(expected[i].index, GPU_VENDOR_NONE);

		assert_string_equal(gpu->id, expected[i].id);
		assert_int_equal(gpu->nodes[0].device, makedev(195, expected[i].minor));
		assert_int_equal(gpu->numa_node, expected[i].numa_node);
	}
	assert_string_equal(resolve(GPU0, GPU_VENDOR_NONE)->model, "NVIDIA A100-SXM4-40GB");
	assert_string_equal(resolve(GPU2, GPU_VENDOR_NONE)->uuid, "");
	assert_string_equal(resolve(GPU3, GPU_VENDOR_NONE)->uuid, "");
	assert_string_equal(ids_of(inventory_all(&inventory, GPU_VENDOR_NONE)),
	                    GPU0 " " GPU1 " " GPU2 " " GPU3);
}

static void every_spelling_finds_the_gpu(void **state)
{
	static const char *const names[] = {
		GPU0, "00000000:0F:00.0", "0f:00.0", UUID0, "gpu-AAAAAAAA", "0"
	};
	static const char *const wrong[] = {
		"", "4", "GPU-", "GPU-aaaaaaab", "0:0", "0f:00", "MIG-/1/", "-1"
	};

	load("nvidia", "");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_string_equal(resolve(names[i], GPU_VENDOR_NVIDIA)->id, GPU0);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_refused(inventory_resolve(&inventory, wrong[i], GPU_VENDOR_NONE, &rig.error),
		               "this host has " GPU0 " (0), " GPU1 " (1), " GPU2 " (2)");
}

static void control_nodes_and_other_drm_devices_are_no_gpus(void **state)
{
	load("nvidia amd", "");
	assert_int_equal(inventory_find_device(&inventory, makedev(195, 255)), -ENOENT);
	assert_int_equal(inventory_find_device(&inventory, makedev(195, 254)), -ENOENT);
	assert_int_equal(inventory_find_device(&inventory, makedev(226, 128)), -ENOENT);
	assert_true(gpu_owns_device(resolve(GPU0, GPU_VENDOR_NONE), makedev(226, 140)));
}

static void a_slice_overlaps_its_gpu_and_not_its_siblings(void **state)
{
	const struct gpu *first, *second, *third;

	load("nvidia mig", "");
	first = resolve("1:0", GPU_VENDOR_NVIDIA);
	second = resolve("MIG-" UUID1 "/2/0", GPU_VENDOR_NVIDIA);
	third = resolve(GPU1 "-gi2-ci1", GPU_VENDOR_NONE);
	assert_string_equal(first->id, GPU1 "-gi1-ci0");
	assert_string_equal(second->index, "1:1");
	assert_true(gpu_owns_device(third, makedev(508, 428)));
	assert_true(gpus_overlap(third, resolve("1", GPU_VENDOR_NONE)));
	assert_false(gpus_overlap(third, resolve("0", GPU_VENDOR_NONE)));
	assert_false(gpus_overlap(first, second));
	assert_false(gpus_overlap(second, third));
	assert_string_equal(ids_of(inventory_pool(&inventory, GPU_VENDOR_NONE)), GPU0 " " GPU2 " " GPU3);
}

static void a_host_with_only_divided_gpus_offers_slices(void **state)
{
	load("nvidia mig", "");
	rig_remove("/proc/driver/nvidia/gpus/" GPU0);
	rig_remove("/proc/driver/nvidia/gpus/" GPU2);
	rig_remove("/proc/driver/nvidia/gpus/" GPU3);
	inventory_load(&inventory, "");
	assert_string_equal(ids_of(inventory_pool(&inventory, GPU_VENDOR_NONE)),
	                    GPU1 "-gi1-ci0 " GPU1 "-gi2-ci0 " GPU1 "-gi2-ci1");
}

static void amd_gpus_and_partitions_are_found(void **state)
{
	const struct gpu *gpu;

	load("amd", "");
	assert_string_equal(ids_of(inventory_pool(&inventory, GPU_VENDOR_NONE)),
	                    "0000:83:00.0 0000:c6:00.0 0000:c6:00.0-render131");
	gpu = resolve("0x1A1A1A1A1A1A1A1A", GPU_VENDOR_NONE);
	assert_string_equal(gpu->index, "0");
	assert_string_equal(gpu->model, "AMD Instinct MI210");
	assert_int_equal(gpu->numa_node, -1);
	assert_string_equal(gpu->nodes[0].path, "/dev/dri/renderD129");
	assert_string_equal(gpu->nodes[1].path, "/dev/dri/card1");
	assert_string_equal(resolve("2", GPU_VENDOR_AMD)->nodes[1].path, "/dev/dri/card3");
}

static void an_index_that_two_vendors_have_is_ambiguous(void **state)
{
	load("nvidia amd", "");
	assert_refused(inventory_resolve(&inventory, "0", GPU_VENDOR_NONE, &rig.error), "ambiguous GPU '0'");
	assert_string_equal(resolve("0", GPU_VENDOR_AMD)->id, "0000:83:00.0");
	assert_string_equal(resolve("0", GPU_VENDOR_NVIDIA)->id, GPU0);
}

static void a_damaged_driver_file_moves_no_index(void **state)
{
	load("nvidia", "");
	rig_write("/proc/driver/nvidia/gpus/" GPU0 "/information", "Model: \t\t NVI");
	inventory_load(&inventory, "");
	assert_string_equal(resolve("1", GPU_VENDOR_NONE)->id, GPU1);
	assert_string_equal(ids_of(inventory_pool(&inventory, GPU_VENDOR_NONE)), GPU1 " " GPU2 " " GPU3);
}

static void a_static_inventory_replaces_discovery(void **state)
{
	load("nvidia",
	     "a /dev/zero /dev/random\nb /dev/full /dev/random\nlost /dev/no-such-node\nalias /dev/zero\n");
	assert_int_equal(inventory.count, 4);
	assert_string_equal(resolve("1", GPU_VENDOR_NVIDIA)->id, "b");
	assert_int_equal(inventory_find_device(&inventory, makedev(1, 8)), -ENOENT);
	assert_false(gpus_overlap(&inventory.gpus[0], &inventory.gpus[1]));
	assert_true(gpus_overlap(&inventory.gpus[0], &inventory.gpus[3]));
	assert_string_equal(ids_of(inventory_pool(&inventory, GPU_VENDOR_NONE)), "a b");
}

static void a_listed_gpu_keeps_the_names_that_discovery_gives_it(void **state)
{
	char link[128];

	load("nvidia", "");
	rig_write("/dev/null", "");
	FORMAT(link, "%s/dev/nvidia3", rig.root);
	assert_int_equal(symlink("/dev/zero", link), 0);
	inventory_load(&inventory, "mine /dev/zero\n");
	assert_string_equal(resolve(UUID1, GPU_VENDOR_NVIDIA)->id, "mine");
	assert_string_equal(resolve("1", GPU_VENDOR_NVIDIA)->id, "mine");
	assert_string_equal(resolve(GPU1, GPU_VENDOR_NONE)->id, "mine");
	assert_true(inventory_resolve(&inventory, "0", GPU_VENDOR_NVIDIA, NULL) < 0);
}

static void add_nvidia_gpus(unsigned first, unsigned last)
{
	char path[96], information[32];

	for (unsigned i = first; i <= last; i++) {
		FORMAT(path, "/proc/driver/nvidia/gpus/%04x:01:00.0/information", i);
		FORMAT(information, "Device Minor: %u\n", i);
		rig_write(path, information);
	}
}

static void every_gpu_is_found_or_the_host_is_refused(void **state)
{
	rig_open("");
	add_nvidia_gpus(0, 69);
	assert_int_equal(rig_ask("last", "device=69"), 1);
	add_nvidia_gpus(70, GPUS_MAX);
	assert_refused(rig_ask("first", "device=0"), "more than 256 GPUs");
}

static void long_lines_and_lists_are_read_whole(void **state)
{
	char data[8192];
	struct text text = TEXT(data);

	text_addf(&text, "wide /dev/zero %4000s\n", "/dev/full");
	load("nvidia mig", data);
	assert_true(gpu_owns_device(resolve("wide", GPU_VENDOR_NONE), makedev(1, 7)));
	text = TEXT(data);
	for (unsigned major = 1; major < 300; major++)
		text_addf(&text, "%3u some-other-driver\n", major);
	text_add(&text, "508 nvidia-caps\n");
	rig_write("/proc/devices", data);
	inventory_load(&inventory, "");
	assert_true(gpu_owns_device(resolve(GPU1 "-gi2-ci1", GPU_VENDOR_NONE), makedev(508, 428)));
}

static void settings_are_checked(void **state)
{
	static const char *const bad_lines[] = {
		"",          "gpu",        "gpu dev/x",  "a/b /dev/x", "a@b /dev/x",
		".. /dev/x", "a,b /dev/x", "all /dev/x", "old /dev/x", "g /1 /2 /3 /4 /5 /6 /7 /8 /9"
	};
	static const char *const bad_requests[] = { "0", "-1", "two", "device=", "device=,", "1,2", "1.5" };
	static const char *const good_requests[] = { "", "none", "1", "16", "all", "device=0", "device=a,b" };

	assert_null(gpu_device_line_check("older /dev/a\t/dev/b", "old /dev/y\n"));
	for (size_t i = 0; i < ARRAY_SIZE(bad_lines); i++)
		assert_non_null(gpu_device_line_check(bad_lines[i], "first /dev/z\nold /dev/y\n"));
	for (size_t i = 0; i < ARRAY_SIZE(bad_requests); i++)
		assert_non_null(gpu_request_check(bad_requests[i]));
	for (size_t i = 0; i < ARRAY_SIZE(good_requests); i++)
		assert_null(gpu_request_check(good_requests[i]));
}

static bool parse_xid(const char *header, const char *message, struct xid *xid)
{
	char record[256];

	FORMAT(record, "%s,77,5000,-;%s", header, message);
	return xid_parse(record, xid);
}

static void xids_are_read_in_every_form_and_a_process_name_cannot_change_their_kind(void **state)
{
	static const struct {
		const char *rest;
		enum xid_kind kind;
	} lines[] = {
		{ "79, GPU has fallen off the bus.", XID_FATAL },
		{ "13, pid='<unknown>', name=<unknown>, Graphics Exception", XID_APPLICATION },
		{ "31, pid=7, name=x): 79, MMU Fault", XID_APPLICATION },
		{ "109, pid=7, name=x, CTX SWITCH TIMEOUT", XID_UNEXPLAINED },
		{ "790, not in the catalogue", XID_UNEXPLAINED },
		{ "45, pid=7, name=x, Ch 00000010", XID_APPLICATION },
		{ "45, pid=7, name=x, Ch 00000010 caused by previous Xid 94", XID_SECONDARY },
		{ "38, pid=7, name=x, firmware", XID_HARDWARE },
		{ "94, pid=7, name=x, Contained: SM (0x1). RST: No, D-RST: No", XID_HARDWARE },
		{ "154, GPU recovery action changed from 0x0 (None) to 0x5 (Recover IMEX Domain)",
		  XID_UNEXPLAINED },
		{ "63, Row Remapper: New row marked", XID_HARMLESS },
		{ "149, pid=7, name= Nonfatal, NETIR_INT  Fatal   XC0 i0 Link -1", XID_FATAL },
		{ "145, pid=7, name= Fatal, RLW_REMAP Nonfatal XC0 i0 Link 00", XID_HARMLESS },
		{ "154, pid=7, name= to 0x0 , GPU recovery action changed from 0x0 (None) to 0x1 (",
		  XID_FATAL },
		{ "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)",
		  XID_RECOVERED },
	};
	char message[200];
	struct xid xid;

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		FORMAT(message, "NVRM: Xid (PCI:0000:0f:00): %s", lines[i].rest);
		assert_true(parse_xid("4", message, &xid) && xid_slot_has(xid.slot, GPU0));
		assert_int_equal(xid.kind, lines[i].kind);
		assert_false(parse_xid("12", message, &xid));
	}
	assert_true(parse_xid("4", "NVRM: Xid (PCI:10000:01:00 GPU-I:02 GPU-CI:00): 94, pid=7, name=a b, x",
	                      &xid));
	assert_true(xid.code == 94 && xid.sequence == 77 && xid.gpu_instance == 2 && xid.pid == 7);
	assert_true(xid_slot_has(xid.slot, GPU3) && streq(xid.comm, "a b"));
	assert_true(parse_xid("4", "NVRM: Xid (0000:0F:00): 79, GPU has fallen off the bus.", &xid));
	assert_false(parse_xid("6", "x\\x0aNVRM: Xid (PCI:0000:0f:00): 79, [7]: segfault at 0", &xid));
	assert_false(parse_xid("6", "NVRM: Xid (f:0 [7]: segfault at 0 ip 0 sp 0 error 4 in ): 79,", &xid));
}

static void only_four_xids_are_the_programs(void **state)
{
	for (int32_t code = 0; code < 1000; code++)
		assert_int_equal(xid_kind_of(code) == XID_APPLICATION,
		                 code == 13 || code == 31 || code == 43 || code == 45);
}

static void a_gpu_can_fall_off_the_bus_without_an_xid(void **state)
{
	static const char *const lines[] = {
		"NVRM: GPU 0000:0f:00.0: GPU has fallen off the bus.",
		"NVRM: GPU at 0000:0f:00.0 has fallen off the bus.",
		("NVRM: The NVIDIA GPU 0000:0f:00.0\\x0aNVRM: (PCI ID: 10de:26b5) installed in this system "
		 "has"
		 "\\x0aNVRM: fallen off the bus and is not responding to commands."),
	};
	struct xid_state after_79 = { .sequence = 1, .fatal_code = 79 };
	struct xid xid;

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		assert_false(parse_xid("12", lines[i], &xid));
		assert_true(parse_xid("4", lines[i], &xid) && xid_slot_has(xid.slot, GPU0));
		assert_true(xid.kind == XID_FATAL && xid.code == XID_NONE_OFF_BUS);
	}
	xid_state_update(&after_79, &xid);
	assert_int_equal(after_79.fatal_code, 79);
	assert_false(parse_xid("4", "NVRM: GPU at PCI:0000:0f:00: " UUID0, &xid));
	assert_false(parse_xid("6", "NVRM: GPU f:0 [7]: segfault at 0 in fallen off the bus", &xid));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(an_index_follows_the_address_and_not_the_minor),
		RIG_TEST(every_spelling_finds_the_gpu),
		RIG_TEST(control_nodes_and_other_drm_devices_are_no_gpus),
		RIG_TEST(a_slice_overlaps_its_gpu_and_not_its_siblings),
		RIG_TEST(a_host_with_only_divided_gpus_offers_slices),
		RIG_TEST(amd_gpus_and_partitions_are_found),
		RIG_TEST(an_index_that_two_vendors_have_is_ambiguous),
		RIG_TEST(a_damaged_driver_file_moves_no_index),
		RIG_TEST(a_static_inventory_replaces_discovery),
		RIG_TEST(a_listed_gpu_keeps_the_names_that_discovery_gives_it),
		RIG_TEST(every_gpu_is_found_or_the_host_is_refused),
		RIG_TEST(long_lines_and_lists_are_read_whole),
		cmocka_unit_test(settings_are_checked),
		cmocka_unit_test(xids_are_read_in_every_form_and_a_process_name_cannot_change_their_kind),
		cmocka_unit_test(only_four_xids_are_the_programs),
		cmocka_unit_test(a_gpu_can_fall_off_the_bus_without_an_xid),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
