bin_PROGRAMS += containerd-shim-quietus-v2
noinst_LIBRARIES += libshim.a libshimproto.a

SHIM_CPPFLAGS = $(AM_CPPFLAGS) $(PROTOBUF_C_CFLAGS) $(MD_CFLAGS) \
	-iquote $(srcdir)/shim/containerd -iquote shim/containerd
SHIM_LIBS = libshim.a libshimproto.a $(TTRPC_LIBS)
LINT_CPPFLAGS += $(PROTOBUF_C_CFLAGS) -iquote $(srcdir)/shim/containerd -iquote shim/containerd

containerd_shim_quietus_v2_SOURCES = shim/containerd/main.c
containerd_shim_quietus_v2_CPPFLAGS = $(SHIM_CPPFLAGS)
containerd_shim_quietus_v2_LDFLAGS = $(PROGRAM_LINKING)
containerd_shim_quietus_v2_LDADD = $(SHIM_LIBS) $(PROGRAM_LIBS) $(PROTOBUF_C_LIBS) $(MD_LIBS)

libshim_a_CPPFLAGS = $(SHIM_CPPFLAGS)
libshim_a_SOURCES = \
	shim/containerd/api.c shim/containerd/api.h \
	shim/containerd/io/logger.c shim/containerd/io/logger.h \
	shim/containerd/io/pump.c shim/containerd/io/pump.h \
	shim/containerd/io/relay.c shim/containerd/io/relay.h \
	shim/containerd/io/streams.c shim/containerd/io/streams.h \
	shim/containerd/publisher.c shim/containerd/publisher.h \
	shim/containerd/rootfs.c shim/containerd/rootfs.h \
	shim/containerd/runtime.c shim/containerd/runtime.h \
	shim/containerd/service.c shim/containerd/service.h \
	shim/containerd/stats/report.c shim/containerd/stats/report.h \
	shim/containerd/stats/stats.c shim/containerd/stats/stats.h \
	shim/containerd/stats/v1.c \
	shim/containerd/stats/v2.c \
	shim/containerd/task/container.c shim/containerd/task/container.h \
	shim/containerd/task/control.c shim/containerd/task/control.h \
	shim/containerd/task/create.c shim/containerd/task/create.h \
	shim/containerd/task/delete.c shim/containerd/task/delete.h \
	shim/containerd/task/exec.c shim/containerd/task/exec.h \
	shim/containerd/task/exit.c shim/containerd/task/exit.h \
	shim/containerd/task/launch.c shim/containerd/task/launch.h \
	shim/containerd/task/supervision.c shim/containerd/task/supervision.h \
	shim/containerd/task/task.c shim/containerd/task/task.h

SHIM_PROTOS = \
	shim/containerd/proto/events.proto \
	shim/containerd/proto/options.proto \
	shim/containerd/proto/task.proto \
	shim/containerd/proto/types.proto
SHIM_GENERATED = \
	shim/containerd/proto/events.pb-c.c \
	shim/containerd/proto/options.pb-c.c \
	shim/containerd/proto/task.pb-c.c \
	shim/containerd/proto/types.pb-c.c

nodist_libshimproto_a_SOURCES = $(SHIM_GENERATED)
libshimproto_a_CFLAGS = $(COMMON_CFLAGS) $(PROTOBUF_C_CFLAGS)
BUILT_SOURCES += $(SHIM_GENERATED)
CLEANFILES += $(SHIM_GENERATED) $(SHIM_GENERATED:.c=.h)
EXTRA_DIST += $(SHIM_PROTOS)
