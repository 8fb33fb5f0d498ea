pkglibexec_PROGRAMS += quietus-hook
quietus_hook_SOURCES = hooks/main.c
quietus_hook_LDFLAGS = $(PROGRAM_LINKING)
quietus_hook_LDADD = $(PROGRAM_LIBS)
