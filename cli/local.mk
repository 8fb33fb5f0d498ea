bin_PROGRAMS += quietus
quietus_SOURCES = \
	cli/cli.c \
	cli/cli.h \
	cli/containers.c \
	cli/containers.h \
	cli/doctor.c \
	cli/doctor.h \
	cli/doctor_containers.c \
	cli/doctor_engines.c \
	cli/doctor_gpus.c \
	cli/doctor_host.c \
	cli/events.c \
	cli/gpu.c \
	cli/gpu_list.c \
	cli/gpu_list.h \
	cli/kill.c \
	cli/main.c \
	cli/metrics.c \
	cli/ps.c \
	cli/recover.c \
	cli/setup.c \
	cli/setup_docker.c \
	cli/setup_engine.c \
	cli/setup_engine.h \
	cli/setup_toml.c \
	cli/setup_toml.h \
	cli/setup_toml_engines.c \
	cli/setup_toml_scan.c \
	cli/terminal.c \
	cli/terminal.h \
	cli/why.c
quietus_LDFLAGS = $(PROGRAM_LINKING)
quietus_LDADD = $(PROGRAM_LIBS)
