#!/usr/bin/env bats
# The shim under a real kubelet. NRI stays off, so the chart's plugin does nothing. Each test builds on those before it.

load cluster

export RUNTIME_CLASS=quietus
PATH=$PATH:/opt/quietus

setup_file() {
	start_cluster
	import_quietus 1
	cp /etc/containerd/config.toml "$WORK/config.before"
}

container_id() { kubectl get pod "$1" --output=json | jq -r '.status.containerStatuses[0].containerID[13:]'; }
has_no_shim() { not pgrep -f containerd-shim-quietus; }

@test "the manifests of helm template install the shim on a labelled node" {
	not command -v quietus
	helm template quietus contrib/kubernetes/chart --namespace=kube-system \
		--set image.tag=1 --set shim.enabled=true --set nodeSelector.quietus=enabled >"$WORK/quietus.yaml"
	kubectl create --filename="$WORK/quietus.yaml"
	kubectl label node node quietus=enabled
	patiently prints 0 query_json kubectl --namespace=kube-system get pods --output=json -- \
		'.items[0].status.initContainerStatuses[0].state.terminated.exitCode'
	contains "$(quietus doctor)" 'has the shim'
}

@test "a pod of two containers starts, execs and logs through one shim" {
	create_pod pair '.spec.containers = [container("first"; "echo one; " + serve), container("second"; "echo two; " + serve)]'
	patiently pod_is pair '[.status.containerStatuses[].ready] | all' true
	# A relay has the shim's arguments too, and stays for some seconds after the last output.
	eventually prints 1 pgrep -fc containerd-shim-quietus
	equal "$(quietus ps --json | jq length)" 3
	patiently has_logged pair first one
	patiently has_logged pair second two
	equal "$(echo hello | kubectl exec --stdin pair --container=second -- tr a-z A-Z)" HELLO
	run kubectl exec pair --container=first -- sh -c 'exit 7'
	equal "$status" 7
}

@test "the pod outlives a restart of containerd, and then stops cleanly" {
	id=$(container_id pair)
	systemctl restart containerd
	patiently kubectl exec pair --container=first -- true
	kubectl delete pod pair --timeout=600s
	why_is "$id" '[.state, .exit_code] | join(" ")' 'exited 0'
	patiently has_no_shim
}

@test "a pod with oom_policy = kill shows OOMKilled when its worker is killed" {
	create_pod strict '.metadata.annotations["io.quietus.oom-policy"] = "kill" | .spec.containers = [lose_worker]'
	patiently pod_is strict '.status.containerStatuses[0].state.terminated | "\(.reason) \(.exitCode)"' 'OOMKilled 137'
}

@test "quietus why finds the container by its Kubernetes names" {
	id=$(container_id strict)
	for name in job strict default/strict default/strict/job; do
		why_is "$name" '"\(.id) \(.cause)"' "$id oom"
	done
}

@test "by default a pod's lost worker is only reported" {
	create_pod lenient '.spec.containers = [lose_worker]'
	patiently has_logged lenient job survived
	eventually why_is "$(container_id lenient)" '"\(.state) \(.oom.kills)"' 'running 1'
	pod_is lenient .status.phase Running
	kubectl delete pod strict lenient --timeout=600s
	patiently has_no_shim
	equal "$(quietus ps --json | jq length)" 0
}

@test "once the manifests are deleted, --undo gives containerd its config back" {
	kubectl delete --filename="$WORK/quietus.yaml" --timeout=600s
	quietus setup containerd --undo
	cmp /etc/containerd/config.toml "$WORK/config.before"
}
