# The one dynamically linked program: a static one cannot load NVIDIA's library.
pkglibexec_PROGRAMS += quietus-nvml
quietus_nvml_SOURCES = nvml/main.c
quietus_nvml_LDFLAGS = $(HARDENED_LINKING) -pie
quietus_nvml_LDADD = libcommon.a -ldl
