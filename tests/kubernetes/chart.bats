#!/usr/bin/env bats
# The Helm chart under a real kubelet, seen through kubectl alone. Each test builds on those before it.
# shellcheck disable=SC2016

load cluster

PATH=$PWD/contrib/kubernetes:$PATH

import_exporter() {
	local program=/usr/bin/prometheus-node-exporter
	mkdir "$WORK/exporter"
	ldd $program | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory="$WORK/exporter" $program
	import_image localhost/node-exporter:1 "$WORK/exporter" $program
}

setup_file() {
	start_cluster
	import_quietus 1
	import_quietus 2
	import_exporter
	mount --bind -o ro /usr /usr
}

# release install|upgrade OPTION...
release() { helm "$1" quietus contrib/kubernetes/chart --namespace=kube-system --disable-openapi-validation "${@:2}"; }
system() { kubectl --namespace=kube-system "$@"; }
rolled_out() { system rollout status daemonset/quietus --timeout=60s; }
plugin_is() { prints "$2" query_json system get pods --output=json -- "$1"; }
described() { contains "$(kubectl describe pod "$1")" "$2"; }
explained() { prints "$3" query_json kubectl quietus why --json "$1" -- "$2"; }

# A pod that loses a worker to the OOM killer when /tmp/go appears.
create_waiting_pod() {
	create_pod "$1" '.metadata.annotations["io.quietus.oom-policy"] = "kill" | .spec.containers = [
		lose_worker | .command[2] |= "echo waiting; until [ -e /tmp/go ]; do sleep 2; done; " + .]'
	patiently has_logged "$1" job waiting
}

ends_explained() {
	kubectl exec "$1" -- touch /tmp/go
	patiently pod_is "$1" .status.phase Failed
	has_logged "$1" job 'quietus: '
	described "$1" '64 MiB'
}

@test "on a node with NRI off, the plugin is not ready and says how to turn it on" {
	create_waiting_pod elder
	release install --set image.tag=1
	says_so() { contains "$(system describe pods)" 'disable = false'; }
	patiently says_so
	contains "$(system logs daemonset/quietus)" 'its NRI is off'
	plugin_is '.items[0].status.containerStatuses[0].ready' false
}

@test "with NRI on it becomes ready, and adopts the pod that was there" {
	printf '%s\n' '[plugins."io.containerd.nri.v1.nri"]' 'disable = false' >>/etc/containerd/config.toml
	systemctl restart containerd
	patiently rolled_out
	patiently explained default/elder/job .state running
}

@test "an OOM is explained in logs, in describe and by kubectl quietus why" {
	create_pod greedy '.spec.containers = [container("job"; "exec workload hog") | .resources.limits.memory = "64Mi"]'
	patiently pod_is greedy .status.phase Failed
	has_logged greedy job 'quietus: '
	described greedy '64 MiB'
	explained greedy .cause oom
	contains "$(system exec daemonset/quietus -- quietus why default/greedy/job)" '64 MiB'
}

@test "an annotated pod is warned, and saves its work" {
	create_pod careful '.metadata.annotations = {"io.quietus.oom-signal": "SIGUSR1", "io.quietus.oom-reserve": "16M"}
		| .spec.containers = [container("job"; "exec workload leak") | .resources.limits.memory = "128Mi"]'
	patiently pod_is careful '.status.phase | IN("Succeeded", "Failed")' true
	has_logged careful job saved
	pod_is careful .status.phase Succeeded
}

@test "a pod on its own dead FUSE mount goes away" {
	modprobe fuse
	create_pod mounted '.spec.terminationGracePeriodSeconds = 1 | .spec.containers = [
		container("job"; "exec workload deadfs /tmp workload hang /tmp/x") | .securityContext.privileged = true]'
	patiently has_logged mounted job $'ready\nready'
	kubectl delete pod mounted --timeout=600s
	explained default/mounted/job '[.steps[].step] | index("unstick") != null' true
}

@test "an upgrade under running pods brings new settings, metrics and the shim" {
	create_waiting_pod bystander
	release upgrade --set image.tag=2 --set settings.oom_policy=kill --set shim.enabled=true \
		--set metrics.enabled=true --set metrics.exporter.image=localhost/node-exporter:1
	patiently rolled_out
	plugin_is '.items[].spec.containers[0].image' localhost/quietus:2
	explained elder '[.state, .steps[].step] | join(" ")' 'running start'
	ends_explained elder
	plugin=$(system get pods --output='jsonpath={.items[0].metadata.name}')
	scraped() { contains "$(kubectl get --raw "/api/v1/namespaces/kube-system/pods/$plugin:9100/proxy/metrics")" "$1"; }
	patiently scraped $'\nquietus_oom_warnings_total 1'
}

@test "a pod with the RuntimeClass is supervised once, by the shim and with the chart's settings" {
	RUNTIME_CLASS=quietus create_pod classy '.spec.containers = [lose_worker]'
	patiently pod_is classy .status.phase Failed
	explained default/classy/job '"\(.door) \(.cause) \(.earlier | length)"' 'shim oom 0'
	kubectl delete pod classy --timeout=600s
}

@test "after an uninstall, running pods are still watched and new ones start" {
	helm uninstall quietus --namespace=kube-system
	patiently plugin_is '.items | length' 0
	pod_is bystander .status.phase Running
	ends_explained bystander
	create_pod later '.spec.containers = [container("job"; "echo fine")]'
	patiently pod_is later .status.phase Succeeded
	kubectl delete pods --all --timeout=600s
}
