bin_PROGRAMS += quietus
quietus_SOURCES = \
	cli/cli.c \
	cli/cli.h \
	cli/containers.c \
	cli/containers.h \
	cli/doctor/doctor.c \
	cli/doctor/doctor.h \
	cli/doctor/containers.c \
	cli/doctor/engines.c \
	cli/doctor/gpus.c \
	cli/doctor/host.c \
	cli/events.c \
	cli/gpu.c \
	cli/gpu_list.c \
	cli/gpu_list.h \
	cli/kill.c \
	cli/main.c \
	cli/metrics.c \
	cli/ps.c \
	cli/recover.c \
	cli/setup/setup.c \
	cli/setup/docker.c \
	cli/setup/engine.c \
	cli/setup/engine.h \
	cli/setup/toml.c \
	cli/setup/toml.h \
	cli/setup/toml_engines.c \
	cli/setup/toml_scan.c \
	cli/terminal.c \
	cli/terminal.h \
	cli/why.c
AM_CPPFLAGS += -iquote $(srcdir)/cli
quietus_LDFLAGS = $(PROGRAM_LINKING)
quietus_LDADD = $(PROGRAM_LIBS)

libcommon_a_SOURCES += \
	libcommon/format/toml.c \
	libcommon/format/toml.h \
	libcommon/format/wrapper_link.h
