#!/usr/bin/env bats
# What Helm makes of the chart's values. This file needs no cluster.
# shellcheck disable=SC2016

load ../integration/lib/common

CHART=contrib/kubernetes/chart

# render TEMPLATE <VALUES
render() { helm template quietus $CHART --show-only="templates/$1.yaml" --values=- 2>"$BATS_TEST_TMPDIR/errors"; }

# refuses VALUES TEXT
refuses() { not render daemonset <<<"$1" && contains "$(<"$BATS_TEST_TMPDIR/errors")" "$2"; }

@test "the chart passes Helm's lint" {
	helm lint --strict $CHART
}

@test "settings as YAML has them make a valid config file" {
	mkdir -p /etc/quietus
	render configmap <<-'YAML' | sed '1,/quietus.conf:/d' >/etc/quietus/quietus.conf
		settings:
		  unstick: off
		  announce: true
		  history_limit: 1000000
		  stop_grace: 1.5
		  oom_reserve: 20%
		  container_settings: [oom_policy, oom_signal]
		  gpu_ignore_holder: [/bin/a, /bin/b]
	YAML
	prints 8 grep -c = /etc/quietus/quietus.conf
	run quietus doctor
	contains "$output" 'quietus.conf is valid'
}

@test "a tag that YAML reads as a number keeps its digits" {
	contains "$(render daemonset <<<'{image: {tag: 20300101}, podLabels: null}')" 'quietus:20300101"'
}

@test "the schema refuses a misspelt key and a value of the wrong kind" {
	refuses 'hostDirectroy: /opt/q' hostDirectroy
	refuses 'settings: {oom_polcy: kill}' oom_polcy
	refuses 'settings: {oom_policy: explode}' report
	refuses 'hostDirectory: opt/q' hostDirectory
	refuses 'settings: {stop_grace: "1s\nruntime = x"}' settings
	refuses 'metrics: {podMonitor: {enabled: true}}' 'needs metrics.enabled'
}

@test "the alerts and the dashboard are the project's, with commands for a cluster" {
	render monitoring <<<'metrics: {alerts: {enabled: true}}' | sed '1,/^spec:/d' >"$BATS_TEST_TMPDIR/rules.yml"
	promtool check rules "$BATS_TEST_TMPDIR/rules.yml"
	grep -q 'kubectl quietus --node={{ $labels.instance }} doctor' "$BATS_TEST_TMPDIR/rules.yml"
	render monitoring <<<'metrics: {dashboard: {enabled: true}}' | sed -n 's/^  quietus.json: //p' | jq -j . |
		cmp - contrib/prometheus/grafana-dashboard.json
}
