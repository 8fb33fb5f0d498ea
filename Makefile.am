# One non-recursive build. Each folder lists its own files in a local.mk.

AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -include config.h -iquote $(srcdir)/libcommon \
	-DBINDIR='"$(bindir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' -DPKGDATADIR='"$(pkgdatadir)"' \
	-DSYSCONFDIR='"$(sysconfdir)"' -DRUNSTATEDIR='"$(runstatedir)"' -DLOCALSTATEDIR='"$(localstatedir)"' \
	$(YAJL_CFLAGS) $(CONFINE_CFLAGS)

COMMON_CFLAGS = -std=gnu11 -fPIE -ffunction-sections -fdata-sections -fstack-protector-strong \
	-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef \
	-Wno-unused-parameter -Wno-missing-field-initializers
# Tests set their own _CFLAGS to COMMON_CFLAGS, which leaves the analyser to the source.
AM_CFLAGS = $(COMMON_CFLAGS) $(STRICT_CFLAGS)
HARDENED_LINKING = -Wl,--gc-sections,-z,relro,-z,now
AM_LDFLAGS = $(HARDENED_LINKING)
PROGRAM_LINKING = $(HARDENED_LINKING) $(PIE_LDFLAGS)
PROGRAM_LIBS = libcommon.a $(COMMON_LIBS)

# Fills in the install paths of a template: $(SUBSTITUTE) <file.in >file
SUBSTITUTE = $(SED) -e 's|@bindir[@]|$(bindir)|g' -e 's|@pkglibexecdir[@]|$(pkglibexecdir)|g' \
	-e 's|@pkgdatadir[@]|$(pkgdatadir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' -e 's|@VERSION[@]|$(VERSION)|g'

bin_PROGRAMS =
pkglibexec_PROGRAMS =
check_PROGRAMS =
noinst_LIBRARIES =
LINT_CPPFLAGS =
BUILT_SOURCES =
CLEANFILES =
TESTS =
EXTRA_DIST = LICENSE NEWS.md README.md autogen.sh

include libcommon/local.mk
include hooks/local.mk
include shim/runc/local.mk
include shim/containerd/local.mk
include nri/local.mk
include nvml/local.mk
include cli/local.mk
include access/local.mk
include contrib/local.mk
include docs/local.mk
include tests/local.mk

# For .ci/lint: how to compile any file of the tree, one argument on each line.
.PHONY: print-lint-flags
print-lint-flags:
	@printf '%s\n' -std=gnu11 -I. -I$(srcdir) $(AM_CPPFLAGS) $(CMOCKA_CFLAGS) $(LINT_CPPFLAGS)
