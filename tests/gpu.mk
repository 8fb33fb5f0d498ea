# The GPU layer's tests and the stand-ins for its hardware.
GPU_RIG = tests/unit/gpu_rig.c tests/unit/gpu_rig.h
GPU_TEST_CPPFLAGS = -DGPU_FIXTURES='"$(abs_top_srcdir)/tests/fixtures"'
GPU_TEST_CFLAGS = $(TEST_CFLAGS) $(GPU_TEST_CPPFLAGS)
LINT_CPPFLAGS += $(GPU_TEST_CPPFLAGS)

UNIT_TESTS += tests/unit/test_gpu_inventory tests/unit/test_gpu_registry tests/unit/test_gpu_requests
tests_unit_test_gpu_inventory_SOURCES = tests/unit/test_gpu_inventory.c $(GPU_RIG)
tests_unit_test_gpu_inventory_CFLAGS = $(GPU_TEST_CFLAGS)
tests_unit_test_gpu_inventory_LDADD = $(TEST_LIBS)
tests_unit_test_gpu_registry_SOURCES = tests/unit/test_gpu_registry.c $(GPU_RIG)
tests_unit_test_gpu_registry_CFLAGS = $(GPU_TEST_CFLAGS)
tests_unit_test_gpu_registry_LDADD = $(TEST_LIBS)
tests_unit_test_gpu_requests_SOURCES = tests/unit/test_gpu_requests.c $(GPU_RIG)
tests_unit_test_gpu_requests_CFLAGS = $(GPU_TEST_CFLAGS)
tests_unit_test_gpu_requests_LDADD = $(TEST_LIBS)

UNIT_TESTS += tests/unit/test_gpu_order
tests_unit_test_gpu_order_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_gpu_order_LDADD = $(TEST_LIBS)

TEST_TOOLS += tests/tools/gpu-stress tests/tools/nvml-stand-in
tests_tools_gpu_stress_CFLAGS = $(COMMON_CFLAGS)
tests_tools_gpu_stress_LDFLAGS = $(PROGRAM_LINKING)
tests_tools_gpu_stress_LDADD = $(PROGRAM_LIBS)
tests_tools_nvml_stand_in_CFLAGS = $(COMMON_CFLAGS) -fPIC
tests_tools_nvml_stand_in_LDFLAGS = -shared

TEST_TOOLS += tests/tools/cuda-stand-in
tests_tools_cuda_stand_in_CFLAGS = $(COMMON_CFLAGS) -fPIC
tests_tools_cuda_stand_in_LDFLAGS = -shared

EXTRA_DIST += tests/fixtures/gpu-formats tests/fixtures/gpu-host tests/hardware
