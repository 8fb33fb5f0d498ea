# Tests are built with the warnings of the source, without its static analyser.
TEST_CFLAGS = $(COMMON_CFLAGS) $(CMOCKA_CFLAGS)
TEST_LIBS = libcommon.a $(YAJL_LIBS) $(CONFINE_LIBS) $(CMOCKA_LIBS)

# Programs that the integration tests use. They are static, to run in any throwaway host or container.
TEST_TOOLS = tests/tools/workload
tests_tools_workload_CFLAGS = $(COMMON_CFLAGS)
tests_tools_workload_LDFLAGS = -static -pthread

TEST_TOOLS += tests/tools/deny
tests_tools_deny_CFLAGS = $(COMMON_CFLAGS)
tests_tools_deny_LDFLAGS = -static
tests_tools_deny_LDADD = $(CONFINE_LIBS)
TEST_TOOLS += tests/bench/stopwatch
tests_bench_stopwatch_CFLAGS = $(COMMON_CFLAGS)
tests_bench_stopwatch_LDFLAGS = -static
EXTRA_DIST += tests/bench/measure tests/bench/pods tests/bench/recovery tests/bench/run tests/bench/table.awk \
	tests/bench/waiters

UNIT_TESTS =

include tests/unit/local.mk
include tests/gpu.mk
include tests/fuzz/local.mk
include tests/faults/local.mk

EXTRA_PROGRAMS = $(TEST_TOOLS)
CLEANFILES += $(TEST_TOOLS)

# `make stage-tests DESTDIR=...` puts the tools beside a staged installation.
.PHONY: stage-tests
stage-tests: $(TEST_TOOLS)
	$(MKDIR_P) $(DESTDIR)$(libexecdir)/quietus-tests
	$(INSTALL) $(TEST_TOOLS) $(DESTDIR)$(libexecdir)/quietus-tests

if HAVE_CMOCKA
check_PROGRAMS += $(UNIT_TESTS)
TESTS += $(UNIT_TESTS)
endif
LOG_DRIVER = env CMOCKA_MESSAGE_OUTPUT=TAP AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh

EXTRA_DIST += tests/host tests/hosts tests/integration tests/install-packages tests/packages tests/run tests/soak \
	tests/stage tests/stage-release
