# The sources that find a container's name, its earlier runs and its waiting tasks.
libcommon_a_SOURCES += \
	libcommon/config/user_group.h \
	libcommon/diagnose/waiting.c \
	libcommon/diagnose/waiting.h \
	libcommon/engine/describe.c \
	libcommon/engine/describe.h \
	libcommon/engine/docker.c \
	libcommon/engine/docker.h \
	libcommon/engine/paths.h \
	libcommon/engine/podman.c \
	libcommon/engine/podman.h \
	libcommon/report/task_groups.c \
	libcommon/report/task_groups.h \
	libcommon/store/past_runs.c \
	libcommon/store/past_runs.h
