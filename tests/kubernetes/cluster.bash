# A single-node cluster on the VM's own systemd and containerd. The VM has no network device.

# shellcheck source=tests/integration/lib/common.bash
source "${BASH_SOURCE[0]%/*}/../integration/lib/common.bash"

NODE_ADDRESS=10.99.0.1
export KUBECONFIG=$WORK/kubeconfig
# Go's garbage collection is slow to emulate.
export GOGC=400

# Polls slowly, since each kubectl takes seconds of the CPU that the cluster needs.
patiently() {
	local deadline=$((SECONDS + 600))
	until "$@" >/dev/null 2>&1; do
		if ((SECONDS > deadline)); then
			describe_cluster >&2
			"$@"
			return
		fi
		sleep 4
	done
}

describe_cluster() {
	kubectl get events --all-namespaces --request-timeout=60s || true
	for unit in kube-apiserver kubelet containerd; do journalctl --no-pager --lines=25 --unit="$unit"; done
}

# import_image TAG DIRECTORY [ENTRYPOINT...]: the tests' image with that directory laid over it.
import_image() {
	local parts layers
	parts=$(mktemp -d -p "$WORK")
	cp "$WORK/image/layer.tar" "$parts/base.tar"
	tar -C "$2" -cf "$parts/top.tar" .
	layers=$(sha256sum "$parts"/{base,top}.tar | jq -Rn '[inputs | "sha256:" + .[:64]]')
	jq --argjson layers "$layers" '.rootfs.diff_ids = $layers
		| .config = {Env: ["PATH=/usr/local/bin:/usr/bin:/bin"], Entrypoint: $ARGS.positional}' \
		"$WORK/image/$(jq -r ".[0].Config" "$WORK/image/manifest.json")" --args -- "${@:3}" >"$parts/config.json"
	jq -n --arg tag "$1" '[{Config: "config.json", RepoTags: [$tag], Layers: ["base.tar", "top.tar"]}]' \
		>"$parts/manifest.json"
	tar -C "$parts" -c manifest.json config.json base.tar top.tar | command ctr -n k8s.io images import - >/dev/null
}

# import_quietus TAG: the chart's image, from the staged programs.
import_quietus() {
	contrib/kubernetes/make-image "localhost/quietus:$1" /opt/payload/usr/bin/{quietus,quietus-nri,containerd-shim-quietus-v2} \
		/opt/payload/usr/libexec/quietus/quietus-{hook,nvml} | command ctr -n k8s.io images import - >/dev/null
}

start_node_runtime() {
	mkdir -p /etc/cni/net.d "$WORK/empty"
	jq -n '{cniVersion: "1.0.0", name: "pods", plugins: [
		{type: "bridge", bridge: "pods", isGateway: true, ipam: {type: "host-local", subnet: "10.98.0.0/24"}}
	]}' >/etc/cni/net.d/pods.conflist
	cat >/etc/containerd/config.toml <<-'TOML'
		version = 2
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:1"
		disable_apparmor = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
		SystemdCgroup = true
	TOML
	systemctl restart containerd
	import_image "$IMAGE" "$WORK/empty"
	import_image localhost/pause:1 "$WORK/empty" sh -c 'trap "exit 0" TERM INT; sleep 2147483647 & wait'
}

daemon() { systemd-run --quiet --unit="$1" --property=Restart=on-failure --setenv=GOGC "$@"; }

start_control_plane() {
	local token key=/opt/service-accounts.key
	token=$(</proc/sys/kernel/random/uuid)
	echo "$token,admin,admin,system:masters" >"$WORK/tokens.csv"
	jq -n --arg token "$token" --arg ca "$WORK/certificates/apiserver.crt" '{
		apiVersion: "v1", kind: "Config", "current-context": "tests",
		clusters: [{name: "tests", cluster: {server: "https://127.0.0.1:6443", "certificate-authority": $ca}}],
		users: [{name: "admin", user: {$token}}],
		contexts: [{name: "tests", context: {cluster: "tests", user: "admin"}}]
	}' >"$KUBECONFIG"
	daemon etcd --data-dir="$WORK/etcd" --log-level=error
	daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir="$WORK/certificates" \
		--bind-address=127.0.0.1 --advertise-address=$NODE_ADDRESS --service-cluster-ip-range=10.97.0.0/24 \
		--token-auth-file="$WORK/tokens.csv" --service-account-issuer=https://localhost \
		--service-account-key-file=$key --service-account-signing-key-file=$key \
		--disable-admission-plugins=ServiceAccount,TaintNodesByCondition --enable-priority-and-fairness=false \
		--kubelet-preferred-address-types=InternalIP --allow-privileged
	patiently curl --silent --fail --cacert "$WORK/certificates/apiserver.crt" --oauth2-bearer "$token" \
		https://127.0.0.1:6443/readyz
	daemon kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
		--controllers=daemonset,garbagecollector
	daemon kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
}

# singleProcessOOMKill turns off the kubelet's own group kill, which would hide what quietus does.
start_kubelet() {
	jq -n '{
		apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration",
		cgroupDriver: "systemd", singleProcessOOMKill: true, resolvConf: "", makeIPTablesUtilChains: false,
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: "AlwaysAllow"},
		runtimeRequestTimeout: "10m", evictionHard: {"memory.available": "10Mi"}, imageGCHighThresholdPercent: 100
	}' >"$WORK/kubelet.json"
	daemon kubelet --config="$WORK/kubelet.json" --kubeconfig="$KUBECONFIG" --hostname-override=node \
		--node-ip=$NODE_ADDRESS
	patiently kubectl wait --for=condition=Ready node/node --timeout=120s
}

start_cluster() {
	ip link set lo up
	ip address add $NODE_ADDRESS/32 dev lo
	build_image
	start_node_runtime
	start_control_plane
	start_kubelet
}

# pod_is POD JQ-FILTER EXPECTED
pod_is() { equal "$(kubectl get pod "$1" --output=json | jq -r "$2")" "$3"; }

# create_pod NAME JQ-FILTER: the filter completes the manifest. RUNTIME_CLASS names one.
create_pod() {
	jq -n --arg name "$1" --arg image "$IMAGE" --arg class "${RUNTIME_CLASS:-}" '
		def container($name; $script): {$name, $image, imagePullPolicy: "Never", command: ["sh", "-c", $script]};
		def serve: "trap \"exit 0\" TERM; sleep 9999 & wait";
		def lose_worker: container("job"; "workload hog; echo survived; " + serve) | .resources.limits.memory = "64Mi";
		{apiVersion: "v1", kind: "Pod", metadata: {$name}, spec: {restartPolicy: "Never"}}
		| if $class != "" then .spec.runtimeClassName = $class else . end
		| '"$2" | kubectl create --validate=false --filename=-
}

# has_logged POD CONTAINER TEXT
has_logged() { contains "$(kubectl logs "$1" --container="$2")" "$3"; }
