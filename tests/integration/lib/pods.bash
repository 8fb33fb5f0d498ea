# shellcheck shell=bash
# Pods on a containerd with CRI and NRI, which needs trixie's. Load common first.

POD_LIBRARY=${BASH_SOURCE[0]%/*}

# cri VERB NAME [OPTION...] [-- COMMAND...]: see cri.py.
cri() { WORK=$WORK PATIENCE=$PATIENCE python3 -BS "$POD_LIBRARY/cri.py" "$@"; }

# The handlers "kata-qemu" and "krun" are runc under other names, since no test host can run a sandboxed runtime. With
# its usual timeouts, the engine would drop a plugin that a busy machine has kept waiting.
start_cri() {
	build_image
	cat >"$WORK/containerd.toml" <<-TOML
		version = 2
		[plugins."io.containerd.nri.v1.nri"]
		disable = ${NRI_OFF:-false}
		plugin_registration_timeout = "60s"
		plugin_request_timeout = "${NRI_TIMEOUT:-60s}"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:1"
		restrict_oom_score_adj = true
		disable_apparmor = true
		disable_hugetlb_controller = true
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
		runc.runtime_type = "io.containerd.runc.v2"
		kata-qemu.runtime_type = "io.containerd.runc.v2"
		krun.runtime_type = "io.containerd.runc.v2"
		quietus.runtime_type = "io.containerd.quietus.v2"
	TOML
	containerd --config "$WORK/containerd.toml" --address "$WORK/containerd.sock" --root "$WORK/containerd" \
		--state "$WORK/containerd-state" </dev/null >>"$WORK/engine.log" 2>&1 3>&- &
	echo $! >"$WORK/containerd.pid"
	WAIT=60 eventually cri ready containerd
	[[ -e $WORK/pause.tar ]] || import_pod_images
}

# import_for_pods ARCHIVE NAME
import_for_pods() {
	ctr --namespace k8s.io images import "$1" >/dev/null
	# CRI hears of an image a moment later, and then labels it.
	eventually is_known_to_cri "$2"
}
is_known_to_cri() { contains "$(ctr --namespace k8s.io images ls "name==$1")" io.cri-containerd.image=managed; }

import_pod_images() {
	cp -r "$WORK/image" "$WORK/pause"
	jq '.config.Entrypoint = ["sleep", "2147483647"]' "$WORK/image/$(jq -r '.[0].Config' "$WORK/image/manifest.json")" \
		>"$WORK/pause/config.json"
	echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' >"$WORK/pause/manifest.json"
	tar -C "$WORK/pause" -cf "$WORK/pause.tar" manifest.json config.json layer.tar
	import_for_pods "$WORK/pause.tar" localhost/pause:1
	import_for_pods "$WORK/image.tar" "$IMAGE"
}

# start_plugin [OPTION...]: sets $PLUGIN.
# shellcheck disable=SC2120
start_plugin() {
	background quietus-nri "$@" >>"$WORK/plugin.log" 2>&1
	PLUGIN=$!
	eventually quietus-nri --check
}

stop_plugin() {
	kill "$PLUGIN"
	wait "$PLUGIN"
}

remove_pods() {
	local file
	for file in "$WORK"/*.pod; do
		[[ ! -e $file ]] || cri remove "$(basename "$file" .pod)"
	done
}
