noinst_LIBRARIES += libcommon.a

libcommon_a_SOURCES = \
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
	libcommon/sys/mounts.c \
	libcommon/sys/mounts.h \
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
	libcommon/format/oci.c \
	libcommon/format/oci.h \
	libcommon/cgroup/cgroup.c \
	libcommon/cgroup/cgroup.h \
	libcommon/cgroup/control.c \
	libcommon/cgroup/control.h \
	libcommon/cgroup/members.c \
	libcommon/cgroup/members.h \
	libcommon/cgroup/oom.c \
	libcommon/cgroup/oom.h \
	libcommon/cgroup/oom_log.c \
	libcommon/cgroup/oom_log.h \
	libcommon/cgroup/proof.c \
	libcommon/cgroup/proof.h \
	libcommon/cgroup/shelter.c \
	libcommon/cgroup/shelter.h \
	libcommon/cgroup/usage.c \
	libcommon/cgroup/usage.h \
	libcommon/store/cgroup_lines.c \
	libcommon/store/cgroup_lines.h \
	libcommon/store/counters.c \
	libcommon/store/counters.h \
	libcommon/store/events.c \
	libcommon/store/events.h \
	libcommon/store/history.c \
	libcommon/store/history.h \
	libcommon/store/live.c \
	libcommon/store/live.h \
	libcommon/store/record.c \
	libcommon/store/record.h \
	libcommon/store/request.h \
	libcommon/store/runtime_pin.c \
	libcommon/store/runtime_pin.h \
	libcommon/store/store.c \
	libcommon/store/store.h \
	libcommon/store/tenancy.c \
	libcommon/store/tenancy.h \
	libcommon/store/unwatched.c \
	libcommon/store/unwatched.h \
	libcommon/policy/config_file.c \
	libcommon/policy/container_settings.c \
	libcommon/policy/ladder.c \
	libcommon/policy/ladder.h \
	libcommon/policy/setting_table.c \
	libcommon/policy/setting_table.h \
	libcommon/policy/settings.h \
	libcommon/policy/verdict.c \
	libcommon/policy/verdict.h \
	libcommon/lifecycle/admit.c \
	libcommon/lifecycle/admit.h \
	libcommon/lifecycle/blockage.c \
	libcommon/lifecycle/blockage.h \
	libcommon/lifecycle/detach.c \
	libcommon/lifecycle/detach.h \
	libcommon/lifecycle/diagnose.c \
	libcommon/lifecycle/diagnose.h \
	libcommon/lifecycle/host.c \
	libcommon/lifecycle/host.h \
	libcommon/lifecycle/reconcile.c \
	libcommon/lifecycle/reconcile.h \
	libcommon/lifecycle/recover.c \
	libcommon/lifecycle/recover.h \
	libcommon/lifecycle/stop.c \
	libcommon/lifecycle/stop.h \
	libcommon/lifecycle/story.c \
	libcommon/lifecycle/story.h \
	libcommon/lifecycle/story_json.c \
	libcommon/lifecycle/succession.c \
	libcommon/lifecycle/succession.h \
	libcommon/lifecycle/task_mounts.c \
	libcommon/lifecycle/task_mounts.h \
	libcommon/lifecycle/terminate.c \
	libcommon/lifecycle/terminate.h \
	libcommon/lifecycle/watcher.c \
	libcommon/lifecycle/watcher.h \
	libcommon/lifecycle/watcher_books.c \
	libcommon/lifecycle/watcher_end.c \
	libcommon/lifecycle/watcher_memory.c \
	libcommon/lifecycle/watcher_parts.h \
	libcommon/lifecycle/watcher_stuck.c

include libcommon/gpu/local.mk

include libcommon/loop/local.mk
include libcommon/ttrpc/local.mk

noinst_PROGRAMS = libcommon/sys/make_filter
libcommon_sys_make_filter_LDADD = $(CONFINE_LIBS)
BUILT_SOURCES += libcommon/sys/filter.inc
CLEANFILES += libcommon/sys/filter.inc

libcommon/sys/filter.inc: libcommon/sys/make_filter$(EXEEXT)
	$(AM_V_GEN)$< >$@.new && mv $@.new $@
