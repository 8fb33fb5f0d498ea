#!/usr/bin/env bats
# An upgrade from the last release under running containers. Each test begins with that release installed.
# shellcheck disable=SC2016

load lib/common
load lib/cgroups
load lib/gpus
load lib/jobs
load lib/state

export OOM_POLICY=kill

RELEASE=$TOOLS/release
HOG_ON_SIGNAL='trap "workload hog" USR1; trap "exit 5" TERM; echo ready; while :; do sleep 600 & wait; done'
INTEGRATIONS=(runc wrapper ctr)

# install_from ROOT: as a package manager does, so that running programs keep their files.
install_from() {
	local program
	for program in $(cd "$1" && find usr ! -type d); do
		cp -a "$1/$program" "/$program.new"
		mv "/$program.new" "/$program"
	done
}

upgrade() { install_from "$WORK/current"; }

setup_file() {
	[[ ! -e $RELEASE/missing ]] || return 0
	use_integration ctr
	mkdir "$WORK/current"
	find "$RELEASE" ! -type d -printf '%P\n' | (cd / && xargs cp -a --parents --target-directory="$WORK/current")
}

setup() {
	[[ ! -e $RELEASE/missing ]] || skip "$(<"$RELEASE/missing")"
	rm -rf /run/quietus /var/lib/quietus/*
	install_from "$RELEASE"
	use_integration runc
	settings=("$ALLOW_GPUS oom_policy")
	for i in 0 1 2 3 4; do node "gpu$i" 4 "4$i" && settings+=("gpu_device = gpu$i $NODES/gpu$i"); done
	configure "${settings[@]}"
}

teardown() { [[ -e $RELEASE/missing ]] || clean_up; }
teardown_file() { stop_engines; }

# launch_each PREFIX: PREFIX-runc, PREFIX-wrapper and PREFIX-ctr, with gpu0 to gpu2.
launch_each() {
	local i
	for i in 0 1 2; do
		INTEGRATION=${INTEGRATIONS[i]} launch "$1-${INTEGRATIONS[i]}" --memory 16 --device "$NODES/gpu$i" -- sh -c "$HOG_ON_SIGNAL"
	done
}

# Under ctr the watcher is the shim.
supervisor_of() { if [[ $INTEGRATION == ctr ]]; then parent_of "$(pid_of "$1")"; else watcher_of "$1"; fi; }
is_old() { contains "$(readlink "/proc/$1/exe")" ' (deleted)'; }
ended_by() { eventually why_is "$1" '"\(.state) \(.cause)"' "exited $2"; }

# Every value that the commands show, on a line with its path. Only sentences that are made up afresh may be reworded.
describe_host() {
	local name
	{
		quietus ps --all --json
		quietus gpu list --json
		for name; do quietus why --json "$name"; done
	} >"$WORK/shown"
	quietus events --json >"$WORK/events"
	jq -nc --slurpfile shown "$WORK/shown" --slurpfile events "$WORK/events" '
		def reworded: map_values(if type == "string" then "a sentence" else . end);
		def facts: if type == "object" then . + (with_entries(select(.key | IN("message", "advice"))) | reworded) else . end;
		{$events, shown: ($shown | walk(facts) | .[1][] |= (.reason |= (. != "" and . != null)))}
		| paths as $path | [$path, (getpath($path) | if type == "array" then length elif type == "object" then {} else . end)]'
	quietus metrics >"$WORK/metrics"
	grep -v '^# HELP' "$WORK/metrics"
}

@test "records, leases, history, events and counters open whole" {
	SPEC_EDIT='.annotations = {"io.kubernetes.cri.container-name": "a b%", "io.kubernetes.cri.sandbox-name": "pod"}' \
		start named -- sh -c 'exit 3'
	INTEGRATION=wrapper start hungry --memory 16 -- sh -c 'workload hog; sleep 600'
	INTEGRATION=ctr launch killed -- workload hold 1
	quietus kill --grace=0 killed
	INTEGRATION=ctr remove killed
	for name in named hungry killed; do eventually compgen -G "/var/lib/quietus/history/*-$name"; done
	launch_each live
	dead_filesystem
	launch stuck --mount "$DEAD" --device "$NODES/gpu3" --env QUIETUS_STUCK_TIMEOUT=1s -- sh -c "workload hang $DEAD/x & wait"
	eventually grep -q request_wait "/proc/$(first_child_of "$(pid_of stuck)")/wchan"
	run quietus kill --grace=0 stuck
	eventually why_is stuck '.survivors | length' 2
	quietus gpu disable --reason='a loud fan' gpu4
	names=(named hungry killed stuck live-{runc,wrapper,ctr})
	describe_host "${names[@]}" >"$WORK/before"
	for value in '"a b%"' '"oom"' '"killed"' '"hung-worker"' '"held"' '"quarantined"' '"disabled"' 'quietus_oom_kills_total 1'; do
		grep -qF "$value" "$WORK/before"
	done

	upgrade
	describe_host "${names[@]}" >"$WORK/after"
	sed -i '/"peak_bytes"\],null\]$/d' "$WORK/before" # a running container's is now read from its cgroup
	not grep -vxFf "$WORK/after" "$WORK/before"
	contains "$(gpu_field gpu4 .reason)" 'a loud fan'
	query_json quietus recover --json -- -e '.damaged + .newer + .rearmed + .finished == 0'
	revive_filesystem
	ended_by stuck killed
	eventually gpu_is gpu3 free
}

@test "old watchers and shims obey a new quietus kill, and their GPUs go to new containers" {
	launch_each old
	upgrade
	for i in 0 1 2; do
		INTEGRATION=${INTEGRATIONS[i]}
		is_old "$(supervisor_of "old-$INTEGRATION")"
		refused "in use by old-$INTEGRATION" --device "$NODES/gpu$i"
		quietus kill "old-$INTEGRATION"
		equal "$(exit_code_of "old-$INTEGRATION")" 5
		ended_by "old-$INTEGRATION" killed
		has_step "old-$INTEGRATION" stop
		idle "new-$INTEGRATION" --device "$NODES/gpu$i"
		prints "gpu$i" gpus_of "new-$INTEGRATION"
	done
}

@test "the engine's exec, kill and delete reach old containers" {
	launch_each old
	upgrade
	prints alive ctr task exec --exec-id e old-ctr echo alive </dev/null
	for INTEGRATION in "${INTEGRATIONS[@]}"; do
		engine_kill "old-$INTEGRATION"
		equal "$(exit_code_of "old-$INTEGRATION")" 137
		remove "old-$INTEGRATION"
	done
	eventually nothing_is_left
	ended_by old-wrapper killed
	ended_by old-ctr killed
	why_is old-runc .state exited
}

@test "old watchers act on an OOM, and share the history, the counters and the registry with new ones" {
	configure "${settings[@]}" 'history_limit = 4'
	launch_each old
	upgrade
	launch kept --device "$NODES/gpu3" -- workload hold 1
	for INTEGRATION in "${INTEGRATIONS[@]}"; do
		start "new-$INTEGRATION" --memory 16 --device "$NODES/gpu4" -- sh -c 'workload hog; sleep 600'
		kill -USR1 "$(pid_of "old-$INTEGRATION")"
		for name in {new,old}"-$INTEGRATION"; do
			equal "$(exit_code_of "$name")" 137
			eventually compgen -G "/var/lib/quietus/history/*-$name"
			why_is "$name" '"\(.cause) \(.oom.kills) \(.oom.limit)"' 'oom 1 container'
			contains "$(quietus events "$name")" 'OOM killer'
		done
	done
	metric_is quietus_oom_kills_total 6
	eventually prints 'kept new-ctr new-wrapper old-ctr old-wrapper' query_json quietus ps --all --json -- 'map(.id) | sort | join(" ")'
	prints 'free free free held free' query_json quietus gpu list --json -- 'map(.state) | join(" ")'
	why_is kept .state running
}

@test "a new watcher takes over from an old one that died, with its settings and its GPU" {
	launch strict --memory 16 --device "$NODES/gpu0" -- sh -c "$HOG_ON_SIGNAL"
	INTEGRATION=wrapper launch lenient --memory 16 --env QUIETUS_OOM_POLICY=report -- sh -c "$HOG_ON_SIGNAL"
	upgrade
	for name in strict lenient; do kill_watcher $name; done
	prints '{"rearmed":2}' recovered
	not is_old "$(watcher_of strict)"
	prints gpu0 gpus_of strict
	kill -USR1 "$(pid_of strict)" "$(pid_of lenient)"
	ended_by strict oom
	eventually why_is lenient '"\(.state) \(.oom.kills)"' 'running 1'
	eventually gpu_is gpu0 free
}

# A runtime that the settings name only before the upgrade.
launch_with_own_runtime() {
	printf '#!/bin/sh\necho "$*" >>%s\nexec runc "$@"\n' "$WORK/runtime.log" >"$WORK/runtime"
	chmod +x "$WORK/runtime"
	configure "${settings[@]}" "runtime = $WORK/runtime"
	launch "$1" --device "$NODES/gpu0" -- workload hold 1
	upgrade
	configure "${settings[@]}" 'runtime = /nowhere/runtime'
	: >"$WORK/runtime.log"
}

@test "the new wrapper keeps a container with the runtime that the old one chose" {
	use_integration wrapper
	launch_with_own_runtime pinned
	engine_kill pinned
	equal "$(exit_code_of pinned)" 137
	grep -q 'kill pinned KILL' "$WORK/runtime.log"
	eventually nothing_is_left
}

@test "the new shim cleans up after an old one that was killed, and the id can be used again" {
	use_integration ctr
	launch_with_own_runtime bereft
	init=$(pid_of bereft) shim=$(supervisor_of bereft)
	is_old "$shim"
	kill -KILL "$shim"
	eventually not is_alive "$init"
	ended_by bereft lost
	eventually grep -q 'delete .*bereft' "$WORK/runtime.log"
	eventually not is_running bereft
	remove bereft
	eventually nothing_is_left
	configure "${settings[@]}"
	idle bereft --device "$NODES/gpu0"
}

@test "an old wrapper that waits for a GPU keeps its place, and hands its container to the new hook" {
	use_integration wrapper
	idle holder --device "$NODES/gpu0"
	background idle first --device "$NODES/gpu0" --env QUIETUS_GPU_WAIT=5m
	first=$!
	eventually gpu_field_is gpu0 '.waiting | join(" ")' first
	upgrade
	background idle second --device "$NODES/gpu0" --env QUIETUS_GPU_WAIT=5m
	second=$!
	eventually gpu_field_is gpu0 '.waiting | join(" ")' 'first second'
	remove holder
	wait "$first"
	why_is first '"\(.state) \(.gpus)"' 'running ["gpu0"]'
	gpu_field_is gpu0 '.owners + .waiting | join(" ")' 'first second'
	remove first
	wait "$second"
	prints gpu0 gpus_of second
}

@test "an old job runs on, and an old waiter gets its GPU when a new quietus kill ends it" {
	background quietus run --name=first --gpus=device=gpu0 -- sleep 600
	eventually state_is first running
	background quietus run --name=second --gpus=device=gpu0 -- printenv QUIETUS_ASSIGNED_GPUS >"$WORK/second.log" 2>&1
	second=$!
	eventually gpu_field_is gpu0 '.waiting | length' 1
	upgrade
	state_is first running
	quietus kill first
	status_of "$second"
	equal "$status $(tail -n 1 "$WORK/second.log")" '0 gpu0'
	ended_by first killed
	prints gpu0 quietus run --gpus=device=gpu0 -- printenv QUIETUS_ASSIGNED_GPUS
}
