# Copies of the programs, made from the same objects, whose calls fail as tests/faults/plan.h says.
FAULTY_CALLS = malloc calloc realloc mmap64 openat64 open64 dup pipe2 socket socketpair accept4 epoll_create1 \
	eventfd signalfd memfd_create read getdents64 readlinkat write pwrite64 fallocate64 fsync mkdirat mkfifoat \
	symlinkat renameat unlinkat fork flock kill syscall clock_gettime
FAULTY_LINKING = $(PROGRAM_LINKING) $(FAULTY_CALLS:%=-Wl,--wrap=%)
FAULTY_PARTS = tests/faults/inject.c tests/faults/plan.h

TEST_TOOLS += tests/faults/plan tests/faults/faulty-cli tests/faults/faulty-hook tests/faults/faulty-shim \
	tests/faults/faulty-wrapper tests/faults/litter
EXTRA_DIST += tests/faults/faulty.bash tests/faults/scenarios.bash tests/faults/sweep tests/fixtures/state-1

tests_faults_plan_LDFLAGS = $(PROGRAM_LINKING)
tests_faults_plan_LDADD = $(PROGRAM_LIBS)
tests_faults_litter_LDFLAGS = $(PROGRAM_LINKING)
tests_faults_litter_LDADD = $(PROGRAM_LIBS)

tests_faults_faulty_cli_SOURCES = $(FAULTY_PARTS) $(quietus_SOURCES)
tests_faults_faulty_cli_LDFLAGS = $(FAULTY_LINKING)
tests_faults_faulty_cli_LDADD = $(quietus_LDADD)

tests_faults_faulty_hook_SOURCES = $(FAULTY_PARTS) $(quietus_hook_SOURCES)
tests_faults_faulty_hook_LDFLAGS = $(FAULTY_LINKING)
tests_faults_faulty_hook_LDADD = $(quietus_hook_LDADD)

tests_faults_faulty_wrapper_SOURCES = $(FAULTY_PARTS) $(quietus_runc_SOURCES)
tests_faults_faulty_wrapper_LDFLAGS = $(FAULTY_LINKING)
tests_faults_faulty_wrapper_LDADD = $(quietus_runc_LDADD)

tests_faults_faulty_shim_SOURCES = $(FAULTY_PARTS) $(containerd_shim_quietus_v2_SOURCES)
tests_faults_faulty_shim_CPPFLAGS = $(SHIM_CPPFLAGS)
tests_faults_faulty_shim_LDFLAGS = $(FAULTY_LINKING)
tests_faults_faulty_shim_LDADD = $(containerd_shim_quietus_v2_LDADD)
