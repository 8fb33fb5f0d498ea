MAN_PAGES = \
	docs/man/containerd-shim-quietus-v2.8 \
	docs/man/quietus-access.8 \
	docs/man/quietus-hook.8 \
	docs/man/quietus-nri.8 \
	docs/man/quietus-nvml.8 \
	docs/man/quietus-runc.8 \
	docs/man/quietus.8 \
	docs/man/quietus.conf.5

if HAVE_SCDOC
man_MANS = $(MAN_PAGES)
CLEANFILES += $(MAN_PAGES)

$(MAN_PAGES): %: %.scd
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SCDOC) <$< >$@.new && mv $@.new $@
endif

MANUAL = $(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/docs/*.md))
doc_DATA = README.md $(MANUAL)
EXTRA_DIST += $(MAN_PAGES:=.scd) $(MANUAL)
