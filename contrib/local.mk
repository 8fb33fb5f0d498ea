hooksdir = $(pkgdatadir)/hooks.d
systemdunitdir = $(prefix)/lib/systemd/system

pkgdata_DATA = contrib/hooks/hooks.json
dist_pkgdata_DATA = contrib/quietus.conf
hooks_DATA = contrib/hooks/quietus-poststop.json contrib/hooks/quietus-prestart.json
systemdunit_DATA = contrib/systemd/quietus-metrics.service contrib/systemd/quietus-recover.service
dist_systemdunit_DATA = contrib/systemd/quietus-metrics.timer contrib/systemd/quietus-recover.timer

CONTRIB_FILLED = $(pkgdata_DATA) $(hooks_DATA) $(systemdunit_DATA)
$(CONTRIB_FILLED): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SUBSTITUTE) -e 's|@localstatedir[@]|$(localstatedir)|g' <$< >$@

CLEANFILES += $(CONTRIB_FILLED)
EXTRA_DIST += $(CONTRIB_FILLED:=.in)
