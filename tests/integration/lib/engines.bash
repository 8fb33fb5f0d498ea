# shellcheck shell=bash
# Real engines behind one set of verbs. INTEGRATION picks the engine and the way in:
#
#   runc, crun    a bare bundle with the installed hooks.json    wrapper       a bare bundle, quietus-runc
#   podman        hooks.d                                        docker        quietus-runc
#   ctr           the shim                                       docker-shim   the shim; Docker 23 or later
#
# With STOCK=1 the engine runs without quietus. OOM_POLICY is given to each container that names none of its own.

use_integration() {
	local - && set +T
	INTEGRATION=$1
	build_image
	case $INTEGRATION in
	docker*) start_docker ;;
	ctr) start_containerd ;;
	podman) [[ -d $WORK/podman ]] || podman load -q -i "$WORK/image.tar" >/dev/null ;;
	esac
}

docker() { /usr/bin/docker --host "unix://$WORK/docker.sock" "$@"; }
ctr() { command ctr --address "$WORK/containerd.sock" "$@"; }

podman() {
	local options=(--root "$WORK/podman" --events-backend=file --runtime "${PODMAN_RUNTIME:-/usr/bin/runc}")
	has_systemd || options+=(--cgroup-manager=cgroupfs)
	[[ -n ${STOCK:-} ]] || options+=(--hooks-dir /usr/share/quietus/hooks.d)
	(cd "$WORK" && command podman "${options[@]}" "$@") # conmon leaves a file named oom where it runs
}

# start_docker [OPTION...]
# shellcheck disable=SC2120
start_docker() {
	[[ -e $WORK/dockerd.pid ]] && return 0
	echo '{"runtimes": {"quietus": {"path": "/usr/bin/quietus-runc"}}}' >"$WORK/daemon.json"
	dockerd --config-file "$WORK/daemon.json" --host "unix://$WORK/docker.sock" --data-root "$WORK/docker" \
		--pidfile "$WORK/dockerd.own-pid" --bridge=none --iptables=false --ip6tables=false --ip-forward=false \
		"$@" </dev/null >>"$WORK/engine.log" 2>&1 3>&- &
	echo $! >"$WORK/dockerd.pid"
	WAIT=60 eventually docker info
	docker load -q -i "$WORK/image.tar" >/dev/null
}

start_containerd() {
	[[ -e $WORK/containerd.pid ]] && return 0
	printf '%s\n' 'version = 2' 'disabled_plugins = ["io.containerd.grpc.v1.cri"]' >"$WORK/containerd.toml"
	containerd --config "$WORK/containerd.toml" --address "$WORK/containerd.sock" --root "$WORK/containerd" \
		--state "$WORK/containerd-state" </dev/null >>"$WORK/engine.log" 2>&1 3>&- &
	echo $! >"$WORK/containerd.pid"
	WAIT=60 eventually ctr version
	[[ -n $(ctr images ls -q) ]] || ctr images import "$WORK/image.tar" >/dev/null
}

# stop_daemon dockerd|containerd [SIGNAL]
stop_daemon() {
	[[ -e $WORK/$1.pid ]] || return 0
	local pid
	pid=$(<"$WORK/$1.pid")
	kill "-${2:-TERM}" "$pid"
	WAIT=60 eventually not is_alive "$pid"
	rm "$WORK/$1.pid"
}

# For teardown_file.
stop_engines() {
	stop_daemon dockerd
	stop_daemon containerd
}

bare_runtime() {
	case $INTEGRATION in
	wrapper) quietus-runc "$@" ;;
	# crun refuses to run where v2 is mounted beside v1, so it gets a view without the v2 mount.
	crun) unshare --mount sh -c 'umount /sys/fs/cgroup/unified 2>/dev/null; exec crun "$@"' crun "$@" ;;
	*) runc "$@" ;;
	esac
}

# make_bundle NAME COMMAND...: writes $WORK/bundles/NAME from the options that start parsed.
make_bundle() {
	local bundle=$WORK/bundles/$1 hooks=null device nodes=()
	mkdir -p "$bundle"
	[[ -e $WORK/config.json ]] || runc spec --bundle "$WORK"
	[[ $INTEGRATION == wrapper || -n ${STOCK:-} ]] || hooks=$(</usr/share/quietus/hooks.json)
	for device in "${devices[@]}"; do nodes+=("$(stat -L -c '{"path": "%n", "major": %Hr, "minor": %Lr}' "$device")"); done
	jq --arg name "$1" --arg root "$WORK/rootfs" --argjson hooks "$hooks" --argjson mib "${memory:-0}" \
		--argjson host_pid "${host_pid:-false}" --argjson nodes "[$(IFS=, && echo "${nodes[*]}")]" \
		--arg env "$(printf '%s\n' "${variables[@]}")" --arg mounts "$(printf '%s\n' "${mounts[@]}")" '
		.root.path = $root | .process.terminal = false | .process.args = $ARGS.positional
		| .process.env = ["PATH=/bin"] + ($env | split("\n"))
		| .mounts += ($mounts | split("\n") | map({source: ., destination: ., options: ["rbind"]}))
		| .linux.cgroupsPath = "/tests/" + $name
		| .linux.namespaces |= map(select(.type != "pid" or ($host_pid | not)))
		| if $mib > 0 then .linux.resources.memory = {limit: ($mib * 1048576), swap: ($mib * 1048576)} else . end
		| .linux.devices = ($nodes | map(. + {type: "c"}))
		| .linux.resources.devices += ($nodes | map({allow: true, access: "rwm", type: "c", major, minor}))
		| if $hooks then .hooks = $hooks.hooks else . end
		| '"${SPEC_EDIT:-.}" "$WORK/config.json" --args -- "${@:2}" >"$bundle/config.json"
}

start_bare() {
	local bundle=$WORK/bundles/$1
	make_bundle "$@"
	rm -f "$bundle"/{pid,status}
	{
		status=0
		bare_runtime run --bundle "$bundle" --pid-file "$bundle/pid" "$1" >"$WORK/$1.log" 2>&1 || status=$?
		echo "$status" >"$bundle/status.new" && mv "$bundle/status.new" "$bundle/status"
	} </dev/null >/dev/null 2>&1 3>&- &
	WAIT=60 eventually test -e "$bundle/pid" -o -e "$bundle/status"
	[[ -e $bundle/pid ]] || { cat "$WORK/$1.log" >&2 && return 1; }
}

start_with_ctr() {
	local options=(--runtime io.containerd.quietus.v2) mount
	[[ -z ${STOCK:-} ]] || options=()
	[[ -z $memory ]] || options+=("--memory-limit=$((memory << 20))")
	[[ -z $host_pid ]] || options+=(--with-ns=pid:/proc/1/ns/pid)
	for mount in "${mounts[@]}"; do options+=("--mount=type=bind,src=$mount,dst=$mount,options=rbind:rw"); done
	ctr run -d "--log-uri=file://$WORK/$1.log" "${options[@]}" "${variables[@]/#/--env=}" \
		"${devices[@]/#/--device=}" "${extra[@]}" "$IMAGE" "$@" </dev/null
}

start_with_docker_or_podman() {
	local options=(--network=none --name "$1") mount
	case $INTEGRATION,${STOCK:-} in
	docker,) options+=(--runtime quietus) ;;
	docker-shim,) options+=(--runtime io.containerd.quietus.v2) ;;
	podman,*) options+=(--ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024 --log-driver=k8s-file --stop-timeout=0) ;;
	esac
	[[ -z $memory ]] || options+=("--memory=${memory}m" "--memory-swap=${memory}m")
	[[ -z $host_pid ]] || options+=(--pid=host)
	for mount in "${mounts[@]}"; do options+=("--volume=$mount:$mount"); done
	"${INTEGRATION%-shim}" run -d "${options[@]}" "${variables[@]/#/--env=}" "${devices[@]/#/--device=}" "${extra[@]}" \
		"$IMAGE" "${@:2}" </dev/null >"$WORK/$1.id" 3>&-
}

# start NAME [--memory MIB] [--env K=V] [--mount DIR] [--device PATH] [--host-pid] [--option FLAG] -- COMMAND...
# --option passes a flag to the engine. For a bare bundle, SPEC_EDIT is a jq filter on the spec.
start() {
	local - && set +T
	local name=$1 memory='' host_pid='' variables=() mounts=() devices=() extra=()
	shift
	while [[ $1 != -- ]]; do
		case $1 in
		--memory) memory=$2 ;;
		--env) variables+=("$2") ;;
		--mount) mounts+=("$2") ;;
		--device) devices+=("$2") ;;
		--option) extra+=("$2") ;;
		--host-pid) host_pid=true && shift && continue ;;
		esac
		shift 2
	done
	shift
	[[ -z ${OOM_POLICY:-} || ${variables[*]} == *QUIETUS_OOM_POLICY=* ]] || variables+=("QUIETUS_OOM_POLICY=$OOM_POLICY")
	echo "$INTEGRATION $name" >>"$WORK/containers"
	echo "$name" >"$WORK/$name.id"
	: >"$WORK/$name.log"
	case $INTEGRATION in
	docker* | podman) start_with_docker_or_podman "$name" "$@" ;;
	ctr) start_with_ctr "$name" "$@" ;;
	*) start_bare "$name" "$@" ;;
	esac
}

# Like start, and then waits for the workload to print "ready".
launch() { start "$@" && eventually has_printed "$1" ready; }

id_of() { if [[ -f $WORK/$1.id ]]; then echo "$(<"$WORK/$1.id")"; else echo "$1"; fi; }
has_printed() { [[ $(output_of "$1") == *"$2"* ]]; }
ctr_column() { ctr task ls | awk -v name="$1" -v column="$2" '$1 == name { print $column }'; }

output_of() {
	case $INTEGRATION in
	docker* | podman) "${INTEGRATION%-shim}" logs "$1" 2>&1 ;;
	*) cat "$WORK/$1.log" ;;
	esac
}

pid_of() {
	case $INTEGRATION in
	docker* | podman) "${INTEGRATION%-shim}" inspect -f '{{.State.Pid}}' "$1" ;;
	ctr) ctr_column "$1" 2 ;;
	*) cat "$WORK/bundles/$1/pid" ;;
	esac
}

parent_of() { awk '$1 == "PPid:" { print $2 }' "/proc/$1/status"; }
first_child_of() { pgrep --oldest --parent "$1"; }

# end_on_record NAME COMMAND...: the command makes init end. Any parent but the shim is stopped until that is on record,
# since it would remove the cgroup with its counters, and before Linux 6.15 the exit code too.
end_on_record() {
	local parent status=0
	parent=$(parent_of "$(pid_of "$1")")
	[[ $INTEGRATION == @(ctr|docker-shim) ]] || kill -STOP "$parent"
	{ "${@:2}" && has_ended "$1"; } || status=$?
	[[ $INTEGRATION == @(ctr|docker-shim) ]] || kill -CONT "$parent"
	return "$status"
}

# let_exit NAME: kills the child that init waits for.
let_exit() { end_on_record "$1" kill -KILL "$(first_child_of "$(pid_of "$1")")"; }

# As the engine sees it.
is_running() {
	local said
	case $INTEGRATION in
	docker* | podman)
		said=$("${INTEGRATION%-shim}" inspect -f 'is {{.State.Status}}' "$1" 2>&1) || [[ ${said,,} == *'no such object'* ]] ||
			no_answer "$said" || return 2
		[[ $said =~ is\ (running|paused|stopping) ]]
		;;
	ctr)
		said=$(ctr task ls) || return 2
		[[ $said =~ $'\n'"$1"\ +[0-9]+\ +(RUNNING|PAUSED) ]]
		;;
	*) [[ -d $WORK/bundles/$1 ]] || return 2 && [[ ! -e $WORK/bundles/$1/status ]] ;;
	esac
}

# Waits for the engine to see the exit. Under ctr this deletes the task.
exit_code_of() {
	local - said && set +T
	eventually not is_running "$1" || return
	case $INTEGRATION in
	docker* | podman) "${INTEGRATION%-shim}" inspect -f '{{.State.ExitCode}}' "$1" ;;
	ctr)
		said=$(ctr task rm "$1" 2>&1) || [[ $said == *'exit code'* ]] || no_answer "$said" || return 2
		if [[ $said =~ exit\ code\ ([0-9]+) ]]; then echo "${BASH_REMATCH[1]}"; else echo 0; fi
		;;
	*) cat "$WORK/bundles/$1/status" ;;
	esac
}

# The engine's own SIGKILL.
engine_kill() {
	case $INTEGRATION in
	docker* | podman) "${INTEGRATION%-shim}" kill "$1" >/dev/null ;;
	ctr) ctr task kill -s KILL "$1" ;;
	*) bare_runtime kill "$1" KILL ;;
	esac
}

remove() {
	case $INTEGRATION in
	docker* | podman) "${INTEGRATION%-shim}" rm -f "$1" ;;
	ctr) ctr task rm -f "$1" || true && ctr container rm "$1" ;;
	*) bare_runtime delete --force "$1" || true && eventually not is_running "$1" ;;
	esac >/dev/null 2>&1 3>&-
}

remove_containers() {
	local integration name
	[[ -e $WORK/containers ]] || return 0
	while read -r integration name; do INTEGRATION=$integration remove "$name" </dev/null || true; done <"$WORK/containers"
	rm "$WORK/containers"
}
