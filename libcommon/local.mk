noinst_LIBRARIES += libcommon.a

include libcommon/gpu/local.mk

LIBCOMMON_SOURCES = \
	$(GPU_SOURCES) \
	libcommon/base/error.c \
	libcommon/base/error.h \
	libcommon/base/memory.c \
	libcommon/base/memory.h \
	libcommon/base/parse.c \
	libcommon/base/parse.h \
	libcommon/base/text.c \
	libcommon/base/text.h \
	libcommon/base/util.h \
	libcommon/sys/child.c \
	libcommon/sys/child.h \
	libcommon/sys/clock.c \
	libcommon/sys/clock.h \
	libcommon/sys/confine.c \
	libcommon/sys/confine.h \
	libcommon/sys/dir.c \
	libcommon/sys/dir.h \
	libcommon/sys/file.c \
	libcommon/sys/file.h \
	libcommon/sys/launcher.c \
	libcommon/sys/launcher.h \
	libcommon/sys/log.c \
	libcommon/sys/log.h \
	libcommon/sys/process.c \
	libcommon/sys/process.h \
	libcommon/sys/procfs.c \
	libcommon/sys/procfs.h \
	libcommon/format/fields.c \
	libcommon/format/fields.h \
	libcommon/format/json.c \
	libcommon/format/json.h \
	libcommon/format/json_alloc.c \
	libcommon/format/json_alloc.h \
	libcommon/format/json_parse.c \
	libcommon/format/json_print.c \
	libcommon/format/oci.h \
	libcommon/cgroup/cgroup.h \
	libcommon/cgroup/members.h \
	libcommon/store/cgroup_lines.h \
	libcommon/store/events.h \
	libcommon/store/live.h \
	libcommon/store/record.h \
	libcommon/store/request.h \
	libcommon/store/store.h \
	libcommon/store/tenancy.h \
	libcommon/policy/settings.h \
	libcommon/lifecycle/admit.h \
	libcommon/lifecycle/host.h \
	libcommon/lifecycle/reconcile.h \
	libcommon/lifecycle/watcher.h

libcommon_a_SOURCES = $(LIBCOMMON_SOURCES)
