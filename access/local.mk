# Linked dynamically, so that it can ask the host's user database, LDAP included.
pkglibexec_PROGRAMS += quietus-access
quietus_access_SOURCES = access/main.c access/peer.c access/protocol.c
quietus_access_LDFLAGS = $(HARDENED_LINKING) -pie
quietus_access_LDADD = libcommon.a

# Both ends of a connection that quietus-access has let in are `quietus`.
quietus_SOURCES += \
	access/client.c access/client.h \
	access/peer.c access/peer.h \
	access/protocol.c access/protocol.h \
	access/server.c access/server.h
AM_CPPFLAGS += -iquote $(srcdir)
