# `make check` replays each target's corpus. tests/fuzz/run builds the same programs with libFuzzer.
FUZZ_TARGETS = \
	tests/fuzz/fuzz_crash_report \
	tests/fuzz/fuzz_job \
	tests/fuzz/fuzz_kernel \
	tests/fuzz/fuzz_nri \
	tests/fuzz/fuzz_oom_report \
	tests/fuzz/fuzz_records \
	tests/fuzz/fuzz_settings \
	tests/fuzz/fuzz_spec \
	tests/fuzz/fuzz_toml \
	tests/fuzz/fuzz_ttrpc
check_PROGRAMS += $(FUZZ_TARGETS)
TESTS += $(FUZZ_TARGETS)
EXTRA_DIST += tests/fuzz/corpus tests/fuzz/run

check_LIBRARIES = tests/fuzz/libfuzz.a
tests_fuzz_libfuzz_a_SOURCES = tests/fuzz/fuzz.h tests/fuzz/heap_arena.c tests/fuzz/replay.c
tests_fuzz_libfuzz_a_CFLAGS = $(COMMON_CFLAGS) -DCORPORA='"$(abs_srcdir)/tests/fuzz/corpus"'
LINT_CPPFLAGS += -DCORPORA=__FILE__

FUZZ_LINKING = $(FUZZ_ENGINE) -Wl,-u,__wrap_arena_alloc,--wrap=arena_alloc,--wrap=arena_copy,--wrap=arena_done
FUZZ_LIBS = tests/fuzz/libfuzz.a libcommon.a $(YAJL_LIBS) $(CONFINE_LIBS)

tests_fuzz_fuzz_crash_report_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_crash_report_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_crash_report_LDADD = $(FUZZ_LIBS)

tests_fuzz_fuzz_job_SOURCES = tests/fuzz/fuzz_job.c access/protocol.c
tests_fuzz_fuzz_job_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_job_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_job_LDADD = $(FUZZ_LIBS)

tests_fuzz_fuzz_kernel_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_kernel_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_kernel_LDADD = $(FUZZ_LIBS)

tests_fuzz_fuzz_nri_CPPFLAGS = $(NRI_CPPFLAGS) -iquote $(srcdir)
tests_fuzz_fuzz_nri_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_nri_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_nri_LDADD = $(NRI_LIBS) $(FUZZ_LIBS) $(PROTOBUF_C_LIBS)
tests_fuzz_fuzz_oom_report_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_oom_report_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_oom_report_LDADD = $(FUZZ_LIBS)

tests_fuzz_fuzz_records_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_records_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_records_LDADD = $(FUZZ_LIBS)

tests_fuzz_fuzz_settings_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_settings_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_settings_LDADD = $(FUZZ_LIBS)

tests_fuzz_fuzz_spec_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_spec_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_spec_LDADD = $(FUZZ_LIBS)

tests_fuzz_fuzz_toml_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_toml_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_toml_LDADD = $(FUZZ_LIBS)

tests_fuzz_fuzz_ttrpc_CPPFLAGS = $(SHIM_CPPFLAGS)
tests_fuzz_fuzz_ttrpc_CFLAGS = $(COMMON_CFLAGS)
tests_fuzz_fuzz_ttrpc_LDFLAGS = $(FUZZ_LINKING)
tests_fuzz_fuzz_ttrpc_LDADD = $(SHIM_LIBS) $(FUZZ_LIBS) $(PROTOBUF_C_LIBS)

.PHONY: fuzz-sources
fuzz-sources: $(BUILT_SOURCES)
