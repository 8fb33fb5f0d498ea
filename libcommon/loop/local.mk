libcommon_a_SOURCES += \
	libcommon/loop/job.c \
	libcommon/loop/job.h \
	libcommon/loop/loop.c \
	libcommon/loop/loop.h \
	libcommon/loop/reaper.c \
	libcommon/loop/reaper.h \
	libcommon/loop/signals.c \
	libcommon/loop/signals.h
