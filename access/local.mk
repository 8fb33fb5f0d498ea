# Linked dynamically, so that it can ask the host's user database, LDAP included.
pkglibexec_PROGRAMS += quietus-access
quietus_access_SOURCES = access/main.c
quietus_access_LDFLAGS = $(HARDENED_LINKING) -pie
quietus_access_LDADD = libcommon.a

install-exec-hook:
	chmod 4755 $(DESTDIR)$(pkglibexecdir)/quietus-access
