bin_PROGRAMS += quietus
quietus_SOURCES = \
	cli/cli.c \
	cli/cli.h \
	cli/diff.c \
	cli/diff.h \
	cli/doctor/checks.h \
	cli/doctor/checkup.c \
	cli/doctor/checkup.h \
	cli/doctor/containers.c \
	cli/doctor/doctor.c \
	cli/doctor/engines.c \
	cli/doctor/gpus.c \
	cli/doctor/host.c \
	cli/doctor/running.c \
	cli/events.c \
	cli/gpu.c \
	cli/gpu_list.c \
	cli/gpu_list.h \
	cli/kill.c \
	cli/main.c \
	cli/metrics.c \
	cli/processes.c \
	cli/processes.h \
	cli/ps.c \
	cli/recover.c \
	cli/setup/config.c \
	cli/setup/config.h \
	cli/setup/containerd.c \
	cli/setup/crio.c \
	cli/setup/docker.c \
	cli/setup/docker.h \
	cli/setup/drop_in.c \
	cli/setup/drop_in.h \
	cli/setup/engine.c \
	cli/setup/engine.h \
	cli/setup/podman.c \
	cli/setup/setup.c \
	cli/terminal.c \
	cli/terminal.h \
	cli/why.c
AM_CPPFLAGS += -iquote $(srcdir)/cli
quietus_LDFLAGS = $(PROGRAM_LINKING)
quietus_LDADD = $(PROGRAM_LIBS)

libcommon_a_SOURCES += \
	libcommon/config/edit.c \
	libcommon/config/edit.h \
	libcommon/format/file_set.c \
	libcommon/format/file_set.h \
	libcommon/format/toml_edit.c \
	libcommon/format/toml_edit.h \
	libcommon/sys/program.c \
	libcommon/sys/program.h \
	libcommon/format/json_compare.c \
	libcommon/format/json_compare.h \
	libcommon/format/toml.c \
	libcommon/format/toml.h \
	libcommon/format/wrapper_link.h
