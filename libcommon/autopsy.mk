# The sources of the autopsy, and of the lines in a container's log.
libcommon_a_SOURCES += \
	libcommon/memory/autopsy.c \
	libcommon/memory/autopsy.h \
	libcommon/memory/oom_report.c \
	libcommon/memory/oom_report.h \
	libcommon/memory/processes.c \
	libcommon/memory/processes.h \
	libcommon/memory/stat.c \
	libcommon/memory/stat.h \
	libcommon/model/autopsy.c \
	libcommon/model/autopsy.h \
	libcommon/report/container_log.c \
	libcommon/report/container_log.h \
	libcommon/report/log_lines.c \
	libcommon/report/log_lines.h \
	libcommon/report/memory.c \
	libcommon/report/memory.h \
	libcommon/report/termination_log.c \
	libcommon/report/termination_log.h \
	libcommon/store/autopsy_lines.c \
	libcommon/store/autopsy_lines.h \
	libcommon/watcher/announce.c \
	libcommon/watcher/announce.h \
	libcommon/watcher/autopsy.c \
	libcommon/watcher/autopsy.h
