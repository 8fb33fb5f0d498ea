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

# render_for ENGINE [IMAGE]: with the exporter, for a cluster whose one node has that engine. A script stands in for its API.
render_for() {
	python3 -B - "$1" helm template quietus $CHART --dry-run=server --disable-openapi-validation \
		--set metrics.enabled=true ${2:+--set "metrics.exporter.image=$2"} 2>&1 <<-'PYTHON'
		import http.server, json, subprocess, sys, threading
		node = {"metadata": {"name": "one"}, "status": {"nodeInfo": {"containerRuntimeVersion": sys.argv[1]}}}
		answers = {
		    "/version": {"major": "1", "minor": "34", "gitVersion": "v1.34.0"},
		    "/api": {"versions": ["v1"]},
		    "/api/v1": {"groupVersion": "v1", "resources": [{"name": "nodes", "kind": "Node"}, {"name": "configmaps", "kind": "ConfigMap"}]},
		    "/apis": {"groups": [{"name": "apps", "versions": [{"groupVersion": "apps/v1", "version": "v1"}]}]},
		    "/apis/apps/v1": {"groupVersion": "apps/v1", "resources": [{"name": "daemonsets", "kind": "DaemonSet"}]},
		    "/api/v1/nodes": {"apiVersion": "v1", "kind": "NodeList", "items": [node]},
		}
		class Api(http.server.BaseHTTPRequestHandler):
		    def do_GET(self):
		        answer = answers.get(self.path.split("?")[0])
		        self.send_response(200 if answer else 404)
		        self.send_header("Content-Type", "application/json")
		        self.end_headers()
		        self.wfile.write(json.dumps(answer).encode())
		server = http.server.HTTPServer(("127.0.0.1", 0), Api)
		threading.Thread(target=server.serve_forever, daemon=True).start()
		sys.exit(subprocess.call([*sys.argv[2:], "--kubeconfig=/dev/null", f"--kube-apiserver=http://127.0.0.1:{server.server_port}"]))
	PYTHON
}

@test "the exporter's short image name is refused only where CRI-O may refuse it" {
	run render_for cri-o://1.34.1-2.el9
	contains "$output" 'node one runs cri-o://1.34.1-2.el9, which can refuse a short image name: set metrics.exporter.image'
	contains "$(render_for cri-o://1.34.1 localhost/node-exporter:1)" 'image: "localhost/node-exporter:1"'
	for engine in cri-o://1.33.5 containerd://2.1.4; do
		contains "$(render_for $engine)" 'image: "prom/node-exporter:'
	done
}

@test "the alerts and the dashboard are the project's, with commands for a cluster" {
	render monitoring <<<'metrics: {alerts: {enabled: true}}' | sed '1,/^spec:/d' >"$BATS_TEST_TMPDIR/rules.yml"
	promtool check rules "$BATS_TEST_TMPDIR/rules.yml"
	grep -q 'kubectl quietus --node={{ $labels.instance }} doctor' "$BATS_TEST_TMPDIR/rules.yml"
	render monitoring <<<'metrics: {dashboard: {enabled: true}}' | sed -n 's/^  quietus.json: //p' | jq -j . |
		cmp - contrib/prometheus/grafana-dashboard.json
}
