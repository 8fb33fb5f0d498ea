# A library of its own, so that only the programs that speak ttrpc link protobuf-c.
noinst_LIBRARIES += libttrpc.a libttrpcproto.a
TTRPC_LIBS = libttrpc.a libttrpcproto.a

libttrpc_a_CPPFLAGS = $(AM_CPPFLAGS) $(PROTOBUF_C_CFLAGS)
libttrpc_a_SOURCES = \
	libcommon/ttrpc/channel.c libcommon/ttrpc/channel.h \
	libcommon/ttrpc/message.c libcommon/ttrpc/message.h \
	libcommon/ttrpc/server.c libcommon/ttrpc/server.h

nodist_libttrpcproto_a_SOURCES = libcommon/ttrpc/ttrpc.pb-c.c
libttrpcproto_a_CFLAGS = $(COMMON_CFLAGS) $(PROTOBUF_C_CFLAGS)
BUILT_SOURCES += libcommon/ttrpc/ttrpc.pb-c.c
CLEANFILES += libcommon/ttrpc/ttrpc.pb-c.c libcommon/ttrpc/ttrpc.pb-c.h
EXTRA_DIST += libcommon/ttrpc/ttrpc.proto

%.pb-c.c %.pb-c.h: %.proto
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<
