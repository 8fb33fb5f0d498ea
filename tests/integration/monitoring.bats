#!/usr/bin/env bats
# The metrics and the alert rules, through a real node_exporter and Prometheus.

load lib/common

export OOM_POLICY=kill

RULES=$BATS_TEST_DIRNAME/../../contrib/prometheus

teardown() { clean_up; }

expressions() {
	jq -r '.panels[].targets[].expr | gsub("\\$instance"; ".*")' "$RULES/grafana-dashboard.json"
}

query() { curl --silent --fail --noproxy '*' --data-urlencode "query=$1" http://127.0.0.1:9090/api/v1/query; }
has_result() { prints true query_json query "$1" -- '.data.result | length > 0'; }

@test "the alert rules pass their tests" {
	promtool check rules "$RULES/alerts.yml"
	promtool test rules "$RULES/alerts_test.yml"
}

@test "the rules and the dashboard name only series that exist" {
	names=$(grep -ohP 'quietus_\w+' "$RULES"/{alerts.yml,grafana-dashboard.json})
	metrics=$(quietus metrics)
	for name in $names; do contains "$metrics" "# TYPE $name "; done
}

@test "a worker's OOM becomes an alert through node_exporter and Prometheus, which can run the dashboard" {
	use_integration runc
	textfiles=$BATS_TEST_TMPDIR
	quietus metrics --output="$textfiles/quietus.prom"
	promtool check metrics <"$textfiles/quietus.prom"
	jq -n --arg rules "$RULES/alerts.yml" '{
		global: {scrape_interval: "500ms", evaluation_interval: "500ms"}, rule_files: [$rules],
		scrape_configs: [{job_name: "node", static_configs: [{targets: ["127.0.0.1:9100"]}]}]
	}' >"$WORK/prometheus.yml"
	background prometheus-node-exporter --web.listen-address=127.0.0.1:9100 --collector.disable-defaults \
		--collector.textfile --collector.textfile.directory="$textfiles"
	background prometheus --web.listen-address=127.0.0.1:9090 --config.file="$WORK/prometheus.yml" \
		--storage.tsdb.path="$WORK/prometheus"
	WAIT=60 eventually has_result quietus_oom_kills_total
	not has_result ALERTS

	start service --memory 32 -- sh -c 'workload hog; exec sleep 999'
	eventually why_is service .state exited
	quietus metrics --output="$textfiles/quietus.prom"
	eventually has_result 'ALERTS{alertname="QuietusOomKills", alertstate="firing"}'
	has_result 'node_textfile_mtime_seconds{file=~"(.*/)?quietus\\.prom"}'
	while read -r expression; do has_result "${expression% > 0}"; done <<<"$(expressions)"
}
