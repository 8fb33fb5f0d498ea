#!/usr/bin/env bats
# hosts: trixie
# quietus-nri on containerd's CRI, and the chart's image as a pod. tests/kubernetes has the chart on a cluster.
# shellcheck disable=SC2016,SC2030,SC2031

load lib/common
load lib/pods

NODE_DIRECTORY=/var/opt/quietus
KILLS=(--annotation io.quietus.oom-policy=kill --memory 32)
# It loses a worker to the OOM killer at each SIGUSR1.
ON_DEMAND=(sh -c 'trap "workload hog; echo survived" USR1; echo ready; while :; do sleep 3600 & wait $!; done')

setup_file() { start_cri; }
teardown_file() { stop_engines; }
setup() { export INTEGRATION=ctr; }

teardown() {
	[[ -z ${HUNG:-} ]] || abort_mount_of "$HUNG"
	remove_pods
	rm -rf "$WORK/plugin.log" "$NODE_DIRECTORY"
	clean_up
}

init_of() { ctr --namespace k8s.io task ls | awk -v id="$(id_of "$1")" '$1 == id { print $2 }'; }
spec_of() { query_json ctr --namespace k8s.io container info "$(id_of "$1")" -- -c ".Spec | $2"; }
runs_of() { query_json quietus ps --json -- --arg id "$(id_of "$1")" 'map(select(.id == $id)) | length'; }

# Only if a test has failed is that process still there.
abort_mount_of() {
	local connection
	connection=$(awk '/ - fuse.deadfs / { print substr($3, 3) }' "/proc/$1/mountinfo" 2>/dev/null) || return 0
	unshare --mount sh -c "mount -t fusectl none /mnt && echo 1 >/mnt/$connection/abort"
}

lose_worker() {
	eventually has_printed "$1" ready
	kill -USR1 "$(init_of "$1")"
}

ends_explained() {
	eventually why_is "default/$1/job" .cause oom
	eventually has_printed "$1" 'quietus: '
	eventually grep -q '32 MiB' "$WORK/$1.message"
}

# play_engine SCENARIO [ARGUMENT...]
play_engine() {
	background quietus-nri --socket="$WORK/nri.sock" >>"$WORK/plugin.log" 2>&1
	WORK=$WORK PATIENCE=$PATIENCE python3 -BS "$POD_LIBRARY/nri_engine.py" "$@"
}

# As the chart's DaemonSet runs it.
run_plugin_pod() {
	if [[ ! -e $WORK/quietus.tar ]]; then
		"$BATS_TEST_DIRNAME/../../contrib/kubernetes/make-image" localhost/quietus:1 \
			/usr/bin/{quietus,quietus-nri,containerd-shim-quietus-v2} /usr/libexec/quietus/quietus-{hook,nvml} >"$WORK/quietus.tar"
		import_for_pods "$WORK/quietus.tar" localhost/quietus:1
	fi
	mkdir -p "$WORK/settings"
	printf '%s\n' "$@" >"$WORK/settings/quietus.conf"
	cri run plugin --image localhost/quietus:1 --privileged --host-pid --mount "/etc/quietus=$WORK/settings" \
		--env "PATH=$NODE_DIRECTORY:/bin" -- /bin/quietus-nri "--install=$NODE_DIRECTORY" -- quietus-nri
}

@test "a new pod gets the hooks and its own annotations, and its OOM is explained" {
	start_plugin
	padding=$(head -c 20000 /dev/zero | tr '\0' x)
	cri run new "${KILLS[@]}" --annotation other=value --annotation "io.quietus.long=$padding" -- "${ON_DEMAND[@]}"
	prints '[null,20000]' spec_of new '.annotations | [.other, (.["io.quietus.long"] | length)]'
	lose_worker new
	ends_explained new
}

@test "a pod's bad value is refused with the valid choices, and a sandboxed pod is left alone" {
	start_plugin
	run cri run bad --annotation io.quietus.oom-policy=explode -- sleep 3600
	contains "$output" "io.quietus.oom-policy cannot be 'explode': expected"
	for handler in kata-qemu krun; do
		cri run $handler --handler $handler -- sleep 3600
		prints null spec_of $handler .hooks
		prints 0 runs_of $handler
	done
}

@test "under crun, which drops a hook's output, the refusal becomes the termination message" {
	touch "$WORK/refused.message"
	export SPEC_EDIT=".hooks[][].args += [\"--pod\"]
		| .mounts += [{source: \"$WORK/refused.message\", destination: \"/dev/termination-log\", options: [\"rbind\"]}]"
	INTEGRATION=crun not start refused --env QUIETUS_OOM_POLICY=explode -- true
	contains "$(<"$WORK/refused.message")" "cannot be 'explode': expected"
}

@test "the hook lets a pod's container be if its init is not in a cgroup of that container's" {
	INTEGRATION=runc SPEC_EDIT='.hooks[][].args += ["--pod"] | .linux.cgroupsPath = "/tests/sandbox"' \
		launch guest --env QUIETUS_OOM_POLICY=explode -- workload hold 1
	prints 0 runs_of guest
}

# bats test_tags=short-vm
@test "what runs is adopted, and so is what was created and starts later" {
	cri run old "${KILLS[@]}" -- "${ON_DEMAND[@]}"
	lose_worker old
	eventually has_printed old survived
	cri create late --annotation io.quietus.oom-policy=explode -- sleep 3600
	start_plugin
	eventually watcher_of old
	cri start late
	eventually watcher_of late
	contains "$(<"$WORK/plugin.log")" "cannot be 'explode'"
	# The kill before the adoption is counted, and has ended nothing.
	why_is old '"\(.state) \(.oom.kills)"' 'running 1'
	contains "$(quietus why default/old/job)" 'memory limit of 32 MiB'
	lose_worker old
	ends_explained old
}

@test "a container is adopted whole, with what was exec'd in it and though its init has moved down" {
	cri run entered --memory 32 -- sleep 3600
	cri exec entered -- workload hold 1 >/dev/null 2>&1 3>&- &
	eventually pgrep -x workload
	init=$(init_of entered)
	for cgroup in /sys/fs/cgroup/{,memory/,freezer/}tests/"$(id_of entered)"; do
		if [[ -d $cgroup ]]; then mkdir "$cgroup/init.scope" && echo "$init" >"$cgroup/init.scope/cgroup.procs"; fi
	done
	grep -q init.scope "/proc/$init/cgroup"
	start_plugin
	eventually watcher_of entered
	run cri exec entered -- workload hog
	eventually why_is entered '.oom.kills > 0' true
	not grep -q init.scope "/run/quietus/containers/$(id_of entered)"/*.record
}

@test "a pod that was stuck on its own dead mount before the plugin came goes away" {
	configure 'stuck_timeout = 1s' 'check_interval = 100ms'
	cri run hung --privileged -- workload deadfs /tmp workload hang /tmp/x
	init=$(init_of hung)
	eventually pgrep --parent "$init" -x hung-worker
	HUNG=$(pgrep --parent "$init")
	eventually request_was_taken "$HUNG" "$init"
	kill -KILL "$init"
	eventually grep -q '^State:.D' "/proc/$HUNG/status"
	start_plugin
	eventually why_is hung '"\(.state) \(any(.steps[]; .step == "unstick"))"' 'exited true'
}

@test "a container is supervised once beside the shim, and across restarts of the plugin" {
	start_plugin
	cri run shimmed --handler quietus -- sleep 3600
	cri run plain -- sleep 3600
	watcher=$(watcher_of plain)
	stop_plugin
	cri run last -- sleep 3600
	start_plugin
	eventually watcher_of last
	prints 1 runs_of shimmed
	not watcher_of shimmed
	prints 1 runs_of plain
	prints "$watcher" watcher_of plain
	run quietus doctor
	contains "$output" 'the NRI plugin: connected'
	lacks "$output" 'not supervised by quietus'
}

@test "a copy of the hook at another path is dropped by the wrapper, and adds no watcher to the hook's" {
	install -D /usr/libexec/quietus/quietus-hook "$NODE_DIRECTORY/quietus-hook"
	export SPEC_EDIT=".hooks.createRuntime += [{path: \"$NODE_DIRECTORY/quietus-hook\", args: [\"hook\", \"prestart\"]}]"
	for way in runc wrapper; do
		INTEGRATION=$way launch $way -- workload hold 1
		prints 1 runs_of $way
	done
	not grep -q "$NODE_DIRECTORY" "$WORK/bundles/wrapper/config.json"
}

@test "a plugin that hangs fails no pod, and catches up" {
	stop_daemon containerd
	NRI_TIMEOUT=1s start_cri
	start_plugin
	kill -STOP "$PLUGIN"
	cri run hurried -- sleep 3600
	prints null spec_of hurried .hooks
	kill -CONT "$PLUGIN"
	eventually watcher_of hurried
	stop_daemon containerd
	start_cri
}

@test "a plugin that is stopped fails its probe and doctor, until it goes on" {
	start_plugin
	kill -STOP "$PLUGIN"
	run quietus-nri --check
	contains "$status $output" '1 no answer within 2s'
	run quietus doctor --json
	kill -CONT "$PLUGIN"
	prints problem jq -r '.findings[] | select(.message | contains("NRI plugin: no answer")) | .status' <<<"$output"
	eventually quietus-nri --check
}

@test "a plugin that dies with a request unread fails no pod" {
	start_plugin
	kill -STOP "$PLUGIN"
	cri run waiting -- sleep 3600 3>&- &
	starter=$!
	has_unread() { ss --unix --processes | grep -q "ESTAB  *[1-9].*pid=$PLUGIN,"; }
	eventually has_unread
	kill -KILL "$PLUGIN"
	wait "$starter"
}

@test "it says when NRI is off, and connects once the engine has it" {
	run quietus-nri --check
	equal "$status $output" '1 quietus-nri is not running'
	start_plugin
	run quietus-nri
	contains "$output" 'another quietus-nri runs'
	stop_daemon containerd
	NRI_OFF=true start_cri
	says_off() { ! quietus-nri --check >"$WORK/said" && grep -q 'NRI is off.*disable = false' "$WORK/said"; }
	eventually says_off
	cri run unseen -- sleep 3600
	stop_daemon containerd
	start_cri
	eventually quietus-nri --check
	eventually watcher_of unseen
}

@test "a list in several messages is adopted whole, and a newer engine's start is too" {
	for name in first second; do cri run $name -- sleep 3600; done
	play_engine split_list "$(id_of first)" "$(init_of first)" "$(id_of second)" "$(init_of second)"
	for name in first second; do
		eventually watcher_of $name
		grep -q 'oom_policy=stop' "/run/quietus/containers/$(id_of $name)"/*.record
	done
}

@test "without pids from the engine, init is found by its cgroup, or the log says that it was not" {
	for name in plain scoped; do cri run $name -- sleep 3600; done
	cri exec scoped -- workload hold 1 >/dev/null 2>&1 3>&- &
	eventually pgrep -x workload
	# Where CRI-O with systemd would have them, with the exec listed before init.
	scope=/sys/fs/cgroup/freezer/tests.slice/tests-pod.slice/crio-$(id_of scoped).scope
	[[ -d /sys/fs/cgroup/freezer ]] || scope=${scope/freezer\//}
	mkdir -p "$scope/container" "${scope/crio-/crio-conmon-}"
	ps -o ppid= "$(init_of scoped)" >"${scope/crio-/crio-conmon-}/cgroup.procs"
	pgrep -x workload >"$scope/cgroup.procs"
	init_of scoped >"$scope/container/cgroup.procs"
	play_engine without_pids lost /tests/lost "$(id_of plain)" "/tests/$(id_of plain)" \
		"$(id_of scoped)" "tests-pod.slice:crio:$(id_of scoped)"
	for name in plain scoped; do
		eventually watcher_of $name
		grep -q "^init pid=$(init_of $name) " "/run/quietus/containers/$(id_of $name)"/*.record
	done
	contains "$(<"$WORK/plugin.log")" "no pid for container lost, and its init is not in its cgroup '/tests/lost'"
}

@test "an adopted container's termination message goes to no file but the one that it has mounted" {
	cri run moved "${KILLS[@]}" -- "${ON_DEMAND[@]}"
	mv "$WORK/moved.message" "$WORK/mounted"
	touch "$WORK/moved.message"
	start_plugin
	eventually watcher_of moved
	not grep -q '^termination-log ' "/run/quietus/containers/$(id_of moved)"/*.record
}

@test "malformed and oversized requests get an empty reply or a new connection, and never an error" {
	play_engine bad_input
	contains "$(<"$WORK/plugin.log")" 'exceeds the limit of 4194304'
}

@test "it recovers a container that lost its watcher, and writes the metrics" {
	INTEGRATION=runc launch bare -- workload hold 1
	kill -KILL "$(watcher_of bare)"
	eventually not watcher_of bare
	start_plugin --metrics="$WORK/metrics/quietus.prom"
	eventually watcher_of bare
	eventually grep -qx 'quietus_containers{state="running"} 1' "$WORK/metrics/quietus.prom"
	eventually not pgrep --parent "$PLUGIN"
	stop_plugin
	[[ ! -e $WORK/metrics/quietus.prom ]]
}

@test "the image installs into one directory, and its pod can go without harm to any container" {
	cri run old --memory 32 -- "${ON_DEMAND[@]}"
	run_plugin_pod 'oom_policy = kill'
	eventually cri exec plugin -- quietus-nri --check
	eventually watcher_of old
	watcher=$(watcher_of old)
	prints "$NODE_DIRECTORY/quietus-hook" readlink "/proc/$watcher/exe"
	prints "$(readlink /proc/self/ns/{mnt,net,ipc,uts,cgroup,pid})" readlink "/proc/$watcher/ns/"{mnt,net,ipc,uts,cgroup,pid}
	lacks "$(<"/proc/$watcher/cgroup")" "$(id_of plugin)"
	prints running jq -r .state <<<"$(cri exec plugin -- quietus why --json default/old/job)"
	cri create pending --memory 32 -- "${ON_DEMAND[@]}"
	cri remove plugin
	cri start pending
	for name in old pending; do
		lose_worker $name
		ends_explained $name
	done
}

@test "the image installs nothing if a setting is bad" {
	run_plugin_pod 'oom_policy = explode'
	eventually has_printed plugin "line 1: oom_policy cannot be 'explode'"
	[[ ! -e $NODE_DIRECTORY ]]
}
