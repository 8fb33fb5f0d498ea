hooksdir = $(pkgdatadir)/hooks.d
kubernetesdir = $(pkgdatadir)/kubernetes
chartdir = $(kubernetesdir)/chart
chartfilesdir = $(chartdir)/files
charttemplatesdir = $(chartdir)/templates
prometheusdir = $(pkgdatadir)/prometheus
systemdunitdir = $(prefix)/lib/systemd/system
bashcompletiondir = $(datadir)/bash-completion/completions
fishcompletiondir = $(datadir)/fish/vendor_completions.d
zshcompletiondir = $(datadir)/zsh/site-functions

pkgdata_DATA = contrib/hooks/hooks.json contrib/podman.conf
dist_pkgdata_DATA = contrib/quietus.conf
hooks_DATA = contrib/hooks/quietus-poststop.json contrib/hooks/quietus-prestart.json
pkglibexec_SCRIPTS = contrib/packaging/before-removal
systemdunit_DATA = \
	contrib/systemd/quietus-access.socket \
	contrib/systemd/quietus-access@.service \
	contrib/systemd/quietus-metrics.service \
	contrib/systemd/quietus-recover.service
dist_systemdunit_DATA = contrib/systemd/quietus-metrics.timer contrib/systemd/quietus-recover.timer
dist_kubernetes_DATA = \
	contrib/kubernetes/config-v3.toml.tmpl \
	contrib/kubernetes/config.toml.tmpl \
	contrib/kubernetes/containerd.toml \
	contrib/kubernetes/runtimeclass.yaml
dist_kubernetes_SCRIPTS = contrib/kubernetes/kubectl-quietus contrib/kubernetes/make-image
dist_chart_DATA = \
	contrib/kubernetes/chart/Chart.yaml \
	contrib/kubernetes/chart/values.schema.json \
	contrib/kubernetes/chart/values.yaml
dist_chartfiles_DATA = \
	contrib/kubernetes/chart/files/alerts.yml \
	contrib/kubernetes/chart/files/grafana-dashboard.json
dist_charttemplates_DATA = \
	contrib/kubernetes/chart/templates/NOTES.txt \
	contrib/kubernetes/chart/templates/_helpers.tpl \
	contrib/kubernetes/chart/templates/configmap.yaml \
	contrib/kubernetes/chart/templates/daemonset.yaml \
	contrib/kubernetes/chart/templates/monitoring.yaml \
	contrib/kubernetes/chart/templates/runtimeclass.yaml
dist_prometheus_DATA = contrib/prometheus/alerts.yml contrib/prometheus/grafana-dashboard.json
dist_bashcompletion_DATA = contrib/completions/bash/quietus
dist_fishcompletion_DATA = contrib/completions/fish/quietus.fish
dist_zshcompletion_DATA = contrib/completions/zsh/_quietus

CONTRIB_FILLED = $(pkgdata_DATA) $(hooks_DATA) $(pkglibexec_SCRIPTS) $(systemdunit_DATA)
$(CONTRIB_FILLED): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SUBSTITUTE) -e 's|@localstatedir[@]|$(localstatedir)|g' \
		-e 's|@runstatedir[@]|$(runstatedir)|g' <$< >$@

CLEANFILES += $(CONTRIB_FILLED)
EXTRA_DIST += \
	$(CONTRIB_FILLED:=.in) \
	contrib/demo \
	contrib/install \
	contrib/packaging/quietus.spec \
	contrib/prometheus/alerts_test.yml \
	debian/changelog \
	debian/control \
	debian/copyright \
	debian/postrm \
	debian/prerm \
	debian/quietus.lintian-overrides \
	debian/rules \
	debian/source \
	tests/fixtures/setup-1 \
	tests/kubernetes \
	tests/packaging
