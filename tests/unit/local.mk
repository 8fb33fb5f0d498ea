UNIT_TESTS += tests/unit/test_manual
tests_unit_test_manual_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_manual_LDADD = $(TEST_LIBS)

UNIT_TESTS += tests/unit/test_engine
tests_unit_test_engine_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_engine_LDADD = $(TEST_LIBS)

UNIT_TESTS += tests/unit/test_toml
tests_unit_test_toml_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_toml_LDADD = $(TEST_LIBS)

UNIT_TESTS += tests/unit/test_base
tests_unit_test_base_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_base_LDADD = $(TEST_LIBS)

UNIT_TESTS += tests/unit/test_settings
tests_unit_test_settings_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_settings_LDADD = $(TEST_LIBS)

UNIT_TESTS += tests/unit/test_escalation
tests_unit_test_escalation_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_escalation_LDADD = $(TEST_LIBS)

UNIT_TESTS += tests/unit/test_warning
tests_unit_test_warning_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_warning_LDADD = $(TEST_LIBS)

UNIT_TESTS += tests/unit/test_autopsy
tests_unit_test_autopsy_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_autopsy_LDADD = $(TEST_LIBS)

UNIT_TESTS += tests/unit/test_evidence
tests_unit_test_evidence_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_evidence_LDADD = $(TEST_LIBS)
EXTRA_DIST += tests/unit/unit.h
UNIT_TESTS += tests/unit/test_shim
tests_unit_test_shim_CPPFLAGS = $(SHIM_CPPFLAGS)
tests_unit_test_shim_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_shim_LDADD = $(SHIM_LIBS) $(TEST_LIBS) $(PROTOBUF_C_LIBS)


UNIT_TESTS += tests/unit/test_formats
tests_unit_test_formats_CFLAGS = $(TEST_CFLAGS) -DFIXTURES='"$(abs_srcdir)/tests/fixtures"'
tests_unit_test_formats_CPPFLAGS = $(SHIM_CPPFLAGS)
tests_unit_test_formats_LDADD = $(SHIM_LIBS) $(TEST_LIBS) $(PROTOBUF_C_LIBS)
LINT_CPPFLAGS += -DFIXTURES=__FILE__
