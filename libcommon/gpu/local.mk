GPU_SOURCES = \
	libcommon/gpu/gpu.h \
	libcommon/gpu/rules.h
