# A new user's walk: set an engine up through its own config file, see a worker's OOM handled, and undo it.

# loses_worker NAME: the main job, through the current integration.
loses_worker() {
	start "$1" --memory 32 --env QUIETUS_OOM_POLICY=kill "${@:2}" -- sh -c 'workload hog; exec sleep 999'
	equal "$(exit_code_of "$1")" 137
	eventually why_is "$1" '"\(.state) \(.cause)"' 'exited oom'
	remove_containers
}

has_runtime() { contains "$(docker info --format '{{json .Runtimes}}')" '"quietus"'; }
reload_docker() { kill -HUP "$(<"$WORK/dockerd.pid")"; }

start_own_docker() {
	# shellcheck disable=SC2034
	INTEGRATION=docker
	build_image
	stop_daemon dockerd
	start_docker --config-file /etc/docker/daemon.json
}

walk_docker() {
	local before='{ "log-level": "warn", "labels": ["rack=7"] }'
	mkdir -p /etc/docker
	echo "$before" >/etc/docker/daemon.json
	quietus setup docker
	start_own_docker
	loses_worker by-docker
	quietus setup docker --undo
	equal "$(</etc/docker/daemon.json)" "$before"
	stop_daemon dockerd
}

walk_podman() {
	use_integration podman
	# Podman's own choice is crun, which refuses a host that has both versions of cgroups.
	mkdir -p /etc/containers/containers.conf.d
	printf '[engine]\nruntime = "runc"\n' >/etc/containers/containers.conf.d/50-runc.conf
	quietus setup podman
	STOCK=1 PODMAN_RUNTIME=quietus loses_worker by-podman
	quietus setup podman --undo
	rm /etc/containers/containers.conf.d/50-runc.conf
	prints '' ls -A /etc/containers/containers.conf.d
}

# ctr reads no runtime from the config, so it is given the path that containerd reports.
# tests/kubernetes goes through CRI itself.
walk_containerd() {
	local before=$'version = 2\n\n[plugins."io.containerd.grpc.v1.cri"]\n  restrict_oom_score_adj = true' shim
	mkdir -p /etc/containerd
	echo "$before" >/etc/containerd/config.toml
	quietus setup containerd
	shim=$(containerd config dump | sed -n '/runtimes.quietus]/,$s/^ *runtime_path = "\(.*\)"/\1/p' | head -n 1)
	build_image
	containerd --address "$WORK/containerd.sock" --root "$WORK/containerd" --state "$WORK/containerd-state" \
		</dev/null >>"$WORK/engine.log" 2>&1 3>&- &
	echo $! >"$WORK/containerd.pid"
	WAIT=60 eventually ctr images import "$WORK/image.tar"
	equal "$(ctr plugins ls | awk '$2 == "cri" { print $NF }')" ok
	INTEGRATION=ctr STOCK=1 loses_worker by-containerd --option "--runtime=$shim"
	quietus setup containerd --undo
	equal "$(</etc/containerd/config.toml)" "$before"
	stop_daemon containerd
}
