bin_PROGRAMS += quietus
quietus_SOURCES = \
	cli/cli.c cli/cli.h \
	cli/commands/events.c \
	cli/commands/gpu.c \
	cli/commands/job_parent.c cli/commands/job_parent.h \
	cli/commands/kill.c \
	cli/commands/metrics.c \
	cli/commands/ps.c \
	cli/commands/recover.c \
	cli/commands/run.c \
	cli/commands/unstick.c \
	cli/commands/waiters.c cli/commands/waiters.h \
	cli/commands/why.c \
	cli/doctor/checkup.c cli/doctor/checkup.h \
	cli/doctor/containers.c \
	cli/doctor/doctor.c \
	cli/doctor/engines.c \
	cli/doctor/gpus.c \
	cli/doctor/host.c \
	cli/main.c \
	cli/member.c cli/member.h \
	cli/processes.c cli/processes.h \
	cli/setup/containerd.c \
	cli/setup/crio.c \
	cli/setup/docker.c cli/setup/docker.h \
	cli/setup/engine.c cli/setup/engine.h \
	cli/setup/podman.c \
	cli/setup/setup.c \
	cli/terminal.c cli/terminal.h
AM_CPPFLAGS += -iquote $(srcdir)/cli
quietus_LDFLAGS = $(PROGRAM_LINKING)
quietus_LDADD = $(PROGRAM_LIBS)
