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
	libcommon/format/toml.c \
	libcommon/format/toml.h \
	libcommon/format/wrapper_link.h \
	libcommon/cgroup/cgroup.c \
	libcommon/cgroup/cgroup.h \
	libcommon/cgroup/control.c \
	libcommon/cgroup/control.h \
	libcommon/cgroup/members.c \
	libcommon/cgroup/members.h \
	libcommon/cgroup/ownership.c \
	libcommon/cgroup/ownership.h \
	libcommon/model/record.c \
	libcommon/model/record.h \
	libcommon/model/request.h \
	libcommon/policy/escalation.c \
	libcommon/policy/escalation.h \
	libcommon/policy/exit_cause.c \
	libcommon/policy/exit_cause.h \
	libcommon/store/cgroup_lines.c \
	libcommon/store/cgroup_lines.h \
	libcommon/store/cgroup_owner.c \
	libcommon/store/cgroup_owner.h \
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
	libcommon/store/runtime_pin.c \
	libcommon/store/runtime_pin.h \
	libcommon/store/store.c \
	libcommon/store/store.h \
	libcommon/store/unwatched.c \
	libcommon/store/unwatched.h \
	libcommon/memory/oom.c \
	libcommon/memory/oom.h \
	libcommon/memory/oom_log.c \
	libcommon/memory/oom_log.h \
	libcommon/memory/usage.c \
	libcommon/memory/usage.h \
	libcommon/config/config_file.c \
	libcommon/config/container_settings.c \
	libcommon/config/host.c \
	libcommon/config/host.h \
	libcommon/config/setting_table.c \
	libcommon/config/setting_table.h \
	libcommon/config/settings.h \
	libcommon/kill/termination.c \
	libcommon/kill/termination.h \
	libcommon/diagnose/blockage.c \
	libcommon/diagnose/blockage.h \
	libcommon/diagnose/survivors.c \
	libcommon/diagnose/survivors.h \
	libcommon/diagnose/task_mounts.c \
	libcommon/diagnose/task_mounts.h \
	libcommon/report/report.c \
	libcommon/report/report.h \
	libcommon/report/report_json.c \
	libcommon/watcher/cgroup.c \
	libcommon/watcher/cgroup.h \
	libcommon/watcher/finish.c \
	libcommon/watcher/flush.c \
	libcommon/watcher/memory.c \
	libcommon/watcher/process.c \
	libcommon/watcher/process.h \
	libcommon/watcher/state.h \
	libcommon/watcher/stuck.c \
	libcommon/watcher/watcher.c \
	libcommon/watcher/watcher.h \
	libcommon/lifecycle/admit.c \
	libcommon/lifecycle/admit.h \
	libcommon/lifecycle/previous_runs.c \
	libcommon/lifecycle/previous_runs.h \
	libcommon/lifecycle/reconcile.c \
	libcommon/lifecycle/reconcile.h \
	libcommon/lifecycle/recover.c \
	libcommon/lifecycle/recover.h \
	libcommon/lifecycle/stop.c \
	libcommon/lifecycle/stop.h

include libcommon/gpu/local.mk

include libcommon/loop/local.mk
include libcommon/ttrpc/local.mk

noinst_PROGRAMS = libcommon/sys/make_filter
libcommon_sys_make_filter_LDADD = $(CONFINE_LIBS)
BUILT_SOURCES += libcommon/sys/filter.inc
CLEANFILES += libcommon/sys/filter.inc

libcommon/sys/filter.inc: libcommon/sys/make_filter$(EXEEXT)
	$(AM_V_GEN)$< >$@.new && mv $@.new $@
