bin_PROGRAMS += quietus-nri
noinst_LIBRARIES += libnri.a libnriproto.a

NRI_CPPFLAGS = $(AM_CPPFLAGS) $(PROTOBUF_C_CFLAGS)
NRI_LIBS = libnri.a libnriproto.a $(TTRPC_LIBS)

quietus_nri_SOURCES = nri/main.c
quietus_nri_CPPFLAGS = $(NRI_CPPFLAGS)
quietus_nri_LDFLAGS = $(PROGRAM_LINKING)
quietus_nri_LDADD = $(NRI_LIBS) $(PROGRAM_LIBS) $(PROTOBUF_C_LIBS)

libnri_a_CPPFLAGS = $(NRI_CPPFLAGS)
libnri_a_SOURCES = \
	nri/install.c nri/install.h \
	nri/mux.c nri/mux.h \
	nri/service.c nri/service.h \
	nri/worker.c nri/worker.h

nodist_libnriproto_a_SOURCES = nri/api.pb-c.c
libnriproto_a_CFLAGS = $(COMMON_CFLAGS) $(PROTOBUF_C_CFLAGS)
BUILT_SOURCES += nri/api.pb-c.c
CLEANFILES += nri/api.pb-c.c nri/api.pb-c.h
EXTRA_DIST += nri/api.proto

# The Helm chart's image, as an archive for `docker load` and the like.
IMAGE_NAME = localhost/quietus:$(VERSION)
IMAGE_CONTENTS = containerd-shim-quietus-v2 quietus quietus-hook quietus-nri quietus-nvml
CLEANFILES += quietus-image.tar

.PHONY: image
image: all
	@test '$(PIE_LDFLAGS) $(sysconfdir) $(localstatedir) $(runstatedir)' = '-static-pie /etc /var /run' || { \
		echo 'The image needs: configure --enable-static --sysconfdir=/etc --localstatedir=/var --runstatedir=/run' >&2; \
		exit 1; }
	$(AM_V_GEN)STRIP='$(or $(STRIP),strip)' $(srcdir)/contrib/kubernetes/make-image '$(IMAGE_NAME)' $(IMAGE_CONTENTS) >quietus-image.tar
