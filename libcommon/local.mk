noinst_LIBRARIES += libcommon.a

libcommon_a_SOURCES = \
	libcommon/base/error.c libcommon/base/error.h \
	libcommon/base/memory.c libcommon/base/memory.h \
	libcommon/base/parse.c libcommon/base/parse.h \
	libcommon/base/text.c libcommon/base/text.h \
	libcommon/base/util.h \
	libcommon/cgroup/caller_limits.c libcommon/cgroup/caller_limits.h \
	libcommon/cgroup/cgroup.c libcommon/cgroup/cgroup.h \
	libcommon/cgroup/control.c libcommon/cgroup/control.h \
	libcommon/cgroup/devices.c libcommon/cgroup/devices.h \
	libcommon/cgroup/job.c libcommon/cgroup/job.h \
	libcommon/cgroup/members.c libcommon/cgroup/members.h \
	libcommon/cgroup/ownership.c libcommon/cgroup/ownership.h \
	libcommon/cgroup/scope.c libcommon/cgroup/scope.h \
	libcommon/config/config_file.c libcommon/config/config_file.h \
	libcommon/config/container_settings.c libcommon/config/container_settings.h \
	libcommon/config/host.c libcommon/config/host.h \
	libcommon/config/settings.c libcommon/config/settings.h \
	libcommon/engine/container.c libcommon/engine/container.h \
	libcommon/engine/cri.c libcommon/engine/cri.h \
	libcommon/findings/cpu.c \
	libcommon/findings/crash.c \
	libcommon/findings/crash_report.c libcommon/findings/crash_report.h \
	libcommon/findings/deaths.c libcommon/findings/deaths.h \
	libcommon/findings/filesystems.c \
	libcommon/findings/kind.c libcommon/findings/kind.h \
	libcommon/findings/monitor.c libcommon/findings/monitor.h \
	libcommon/findings/pids.c \
	libcommon/findings/stop_handler.c \
	libcommon/format/document.c libcommon/format/document.h \
	libcommon/format/file_set.c libcommon/format/file_set.h \
	libcommon/format/json.c libcommon/format/json.h \
	libcommon/format/json_yajl.c \
	libcommon/format/oci.c libcommon/format/oci.h \
	libcommon/format/toml.c libcommon/format/toml.h \
	libcommon/gpu/container.c libcommon/gpu/container.h \
	libcommon/gpu/devices/discover.c libcommon/gpu/devices/discover.h \
	libcommon/gpu/devices/holders.c libcommon/gpu/devices/holders.h \
	libcommon/gpu/devices/inventory.c libcommon/gpu/devices/inventory.h \
	libcommon/gpu/devices/nvml.c libcommon/gpu/devices/nvml.h \
	libcommon/gpu/devices/nvml_report.h \
	libcommon/gpu/devices/xid.c libcommon/gpu/devices/xid.h \
	libcommon/gpu/errors.c libcommon/gpu/errors.h \
	libcommon/gpu/idle.c libcommon/gpu/idle.h \
	libcommon/gpu/inject.c libcommon/gpu/inject.h \
	libcommon/gpu/registry/claim.c libcommon/gpu/registry/claim.h \
	libcommon/gpu/registry/lease.c libcommon/gpu/registry/lease.h \
	libcommon/gpu/registry/order.c libcommon/gpu/registry/order.h \
	libcommon/gpu/registry/out_of_service.c libcommon/gpu/registry/out_of_service.h \
	libcommon/gpu/registry/queue.c libcommon/gpu/registry/queue.h \
	libcommon/gpu/registry/select.c libcommon/gpu/registry/select.h \
	libcommon/gpu/registry/settings.h \
	libcommon/gpu/registry/snapshot.c libcommon/gpu/registry/snapshot.h \
	libcommon/gpu/registry/status.c libcommon/gpu/registry/status.h \
	libcommon/gpu/registry/ticket.c libcommon/gpu/registry/ticket.h \
	libcommon/gpu/requests.c libcommon/gpu/requests.h \
	libcommon/gpu/usage.c libcommon/gpu/usage.h \
	libcommon/kill/escalation.c libcommon/kill/escalation.h \
	libcommon/kill/escape.c libcommon/kill/escape.h \
	libcommon/kill/termination.c libcommon/kill/termination.h \
	libcommon/kill/watched_run.c libcommon/kill/watched_run.h \
	libcommon/lifecycle/admit.c libcommon/lifecycle/admit.h \
	libcommon/lifecycle/adopt.c libcommon/lifecycle/adopt.h \
	libcommon/lifecycle/job.c libcommon/lifecycle/job.h \
	libcommon/lifecycle/reconcile.c libcommon/lifecycle/reconcile.h \
	libcommon/lifecycle/recover.c libcommon/lifecycle/recover.h \
	libcommon/lifecycle/stop.c libcommon/lifecycle/stop.h \
	libcommon/oom/autopsy.c libcommon/oom/autopsy.h \
	libcommon/oom/detect.c libcommon/oom/detect.h \
	libcommon/oom/headroom.c libcommon/oom/headroom.h \
	libcommon/oom/kernel_report.c libcommon/oom/kernel_report.h \
	libcommon/oom/messages.c libcommon/oom/messages.h \
	libcommon/oom/monitor.c libcommon/oom/monitor.h \
	libcommon/oom/policy.c libcommon/oom/policy.h \
	libcommon/oom/sampler.c libcommon/oom/sampler.h \
	libcommon/oom/usage.c libcommon/oom/usage.h \
	libcommon/oom/warning.c libcommon/oom/warning.h \
	libcommon/report/announce.c libcommon/report/announce.h \
	libcommon/report/container_log.c libcommon/report/container_log.h \
	libcommon/report/log_lines.c libcommon/report/log_lines.h \
	libcommon/report/report.c libcommon/report/report.h \
	libcommon/report/report_json.c \
	libcommon/run/events.c libcommon/run/events.h \
	libcommon/run/exit_cause.c libcommon/run/exit_cause.h \
	libcommon/run/history.c libcommon/run/history.h \
	libcommon/run/iterator.c libcommon/run/iterator.h \
	libcommon/run/live.c libcommon/run/live.h \
	libcommon/run/liveness.c libcommon/run/liveness.h \
	libcommon/run/lookup.c libcommon/run/lookup.h \
	libcommon/run/oom_facts.c libcommon/run/oom_facts.h \
	libcommon/run/record.c libcommon/run/record.h \
	libcommon/run/record_format.c libcommon/run/record_format.h \
	libcommon/run/runtime.c libcommon/run/runtime.h \
	libcommon/run/store.c libcommon/run/store.h \
	libcommon/run/viewer.c libcommon/run/viewer.h \
	libcommon/stuck/blockage.c libcommon/stuck/blockage.h \
	libcommon/stuck/dead_mounts.c libcommon/stuck/dead_mounts.h \
	libcommon/stuck/mount_control.c libcommon/stuck/mount_control.h \
	libcommon/stuck/monitor.c libcommon/stuck/monitor.h \
	libcommon/stuck/survivors.c libcommon/stuck/survivors.h \
	libcommon/stuck/unstick.c libcommon/stuck/unstick.h \
	libcommon/sys/child.c libcommon/sys/child.h \
	libcommon/sys/clock.c libcommon/sys/clock.h \
	libcommon/sys/confine.c libcommon/sys/confine.h \
	libcommon/sys/file.c libcommon/sys/file.h \
	libcommon/sys/kernel_log.c libcommon/sys/kernel_log.h \
	libcommon/sys/launcher.c libcommon/sys/launcher.h \
	libcommon/sys/log.c libcommon/sys/log.h \
	libcommon/sys/loop.c libcommon/sys/loop.h \
	libcommon/sys/mounts.c libcommon/sys/mounts.h \
	libcommon/sys/process.c libcommon/sys/process.h \
	libcommon/sys/procfs.c libcommon/sys/procfs.h \
	libcommon/sys/shared_pipe.c libcommon/sys/shared_pipe.h \
	libcommon/sys/unix_socket.c libcommon/sys/unix_socket.h \
	libcommon/sys/users.c libcommon/sys/users.h \
	libcommon/sys/worker.c libcommon/sys/worker.h \
	libcommon/watcher/process.c libcommon/watcher/process.h \
	libcommon/watcher/watcher.c libcommon/watcher/watcher.h


include libcommon/ttrpc/local.mk

noinst_PROGRAMS = libcommon/sys/make_filter
libcommon_sys_make_filter_LDADD = $(CONFINE_LIBS)
BUILT_SOURCES += libcommon/sys/filter.inc libcommon/sys/call_names.inc
CLEANFILES += libcommon/sys/filter.inc libcommon/sys/call_names.inc

libcommon/sys/filter.inc: libcommon/sys/make_filter$(EXEEXT)
	$(AM_V_GEN)$< >$@.new && mv $@.new $@

libcommon/sys/call_names.inc: libcommon/sys/make_filter$(EXEEXT)
	$(AM_V_GEN)$< --names >$@.new && mv $@.new $@
