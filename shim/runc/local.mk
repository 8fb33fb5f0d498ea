bin_PROGRAMS += quietus-runc
quietus_runc_SOURCES = shim/runc/command_line.c shim/runc/command_line.h shim/runc/main.c
quietus_runc_LDFLAGS = $(PROGRAM_LINKING)
quietus_runc_LDADD = $(PROGRAM_LIBS)
