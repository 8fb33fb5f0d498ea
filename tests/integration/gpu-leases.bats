#!/usr/bin/env bats
# A lease lasts exactly as long as something of its container can use the GPU.

load lib/common
load lib/gpus

setup() { use_integration wrapper && two_gpus "$ALLOW_GPUS"; }
teardown() { unplug && clean_up; }
teardown_file() { stop_engines; }

# Leaves a container of the current integration stuck, with gpu0 open.
get_stuck() {
	dead_filesystem
	launch victim --host-pid --mount "$DEAD" --device "$NODES/gpu0" --env QUIETUS_STUCK_TIMEOUT=1s \
		-- sh -c "workload hang $DEAD/x $NODES/gpu0 & exec sleep 600"
	eventually pgrep -x hung-worker
	eventually grep -q fuse "/proc/$(pgrep -x hung-worker)/stack" "/proc/$(pgrep -x hung-worker)/wchan"
	kill -KILL "$(pid_of victim)"
}

quarantines_and_returns() {
	use_integration "$1"
	get_stuck
	refused 'gpu0 is quarantined' --device "$NODES/gpu0"
	contains "$(gpu_field gpu0 .reason)" "pid $(pgrep -x hung-worker) (hung-worker) cannot be killed"
	metric_is 'quietus_gpus{state="quarantined"}' 1
	idle healthy --device "$NODES/gpu1"
	revive_filesystem
	eventually gpu_is gpu0 free
	idle next --device "$NODES/gpu0"
}

@test "MESOS-10119: under Docker a survivor's GPU is quarantined, alone, and returns by itself" {
	quarantines_and_returns docker
}

@test "MESOS-10119: the same under Podman's hooks" { quarantines_and_returns podman; }
@test "MESOS-10119: the same under the shim" { quarantines_and_returns ctr; }

# bats test_tags=short-vm
@test "MESOS-10119: a GPU returns although its watcher died and its cgroup vanished" {
	idle job --device "$NODES/gpu0"
	kill -KILL "$(watcher_of job)"
	gpu_is gpu0 held
	runc delete --force job
	idle next --device "$NODES/gpu0"
}

@test "release refuses while a survivor lives, unless forced" {
	get_stuck
	eventually gpu_is gpu0 quarantined
	run quietus gpu release gpu0
	equal "$status" 1
	contains "$output" '--force releases it'
	quietus gpu release --force gpu0
	gpu_field_is gpu0 '[.state, .owners[]] | join(" ")' held
	gpu_field_is gpu0 '.foreign_holders[0].comm' hung-worker
	idle next --device "$NODES/gpu0"
}

@test "refuse-all fails every request while one GPU is quarantined" {
	two_gpus 'gpu_leak_action = refuse-all'
	get_stuck
	eventually gpu_is gpu1 quarantined
	refused 'gpu_leak_action is refuse-all, and gpu0 is quarantined' --device "$NODES/gpu1"
	revive_filesystem
	eventually gpu_is gpu0 free
	idle next --device "$NODES/gpu1"
}

@test "a claim waits for a holder that is already stopping" {
	launch slow --device "$NODES/gpu0" -- sh -c 'trap "" TERM; echo ready; sleep 600'
	background quietus kill --grace=2s slow
	eventually why_is slow .state stopping
	idle next --device "$NODES/gpu0"
	gpu_field_is gpu0 '.owners | join(" ")' next
}

@test "of eight containers that race for one GPU, one gets it" {
	local racers=() racer winners=0
	for racer in {1..8}; do
		idle "racer$racer" --device "$NODES/gpu0" 2>/dev/null 3>&- &
		racers+=($!)
	done
	for racer in "${racers[@]}"; do if wait "$racer"; then winners=$((winners + 1)); fi; done
	equal "$winners" 1
}

# bats test_tags=short-vm
@test "a picked GPU can be opened, and no other" {
	use_integration docker
	local probe="mknod /tmp/gpu0 c 4 41; mknod /tmp/gpu1 c 4 42
		for gpu in /tmp/gpu? $NODES/*; do true 2>/dev/null <\$gpu && echo \${gpu##*/}; done 2>/dev/null
		echo ready; sleep 600"
	launch first --env QUIETUS_GPUS=1 -- sh -c "$probe"
	launch second --env QUIETUS_GPUS=1 -- sh -c "$probe"
	equal "$(output_of first | grep gpu | sort -u)" gpu0
	equal "$(output_of second | grep gpu | sort -u)" gpu1
	equal "$(variable_of second QUIETUS_ASSIGNED_GPUS)" gpu1
}

@test "docker restart and a restart policy keep exactly one lease" {
	use_integration docker
	idle job --env QUIETUS_GPUS=device=gpu0 --option --restart=always
	docker restart -t 0 job
	equal "$(lease_count)" 1
	kill -KILL "$(pid_of job)"
	restarted() { [[ $(docker inspect -f '{{.RestartCount}} {{.State.Status}}' job) == '1 running' ]]; }
	eventually restarted
	equal "$(lease_count)" 1
	equal "$(gpus_of job)" gpu0
}

@test "a create that fails after its claim costs no GPU" {
	run start broken --env QUIETUS_GPUS=2 -- /no/such/program
	SPEC_EDIT='.root.path = "/no/such/root"' run idle early --env QUIETUS_GPUS=2
	equal "$status" 1
	idle next --env QUIETUS_GPUS=2
}

@test "the wrapper and the hooks together claim once" {
	SPEC_EDIT=".hooks = $(jq -c .hooks /usr/share/quietus/hooks.json)" idle job --env QUIETUS_GPUS=1
	equal "$(lease_count)" 1
	INTEGRATION=runc refused 'a hook cannot add GPUs' --env QUIETUS_GPUS=1
}

@test "shared containers share only with each other, and an exempt one claims nothing" {
	idle a --device "$NODES/gpu0" --env QUIETUS_GPU_MODE=shared
	idle b --device "$NODES/gpu0" --env QUIETUS_GPU_MODE=shared
	idle monitor --device "$NODES/gpu0" --device "$NODES/gpu1" --env QUIETUS_GPU_EXEMPT=true
	refused 'shared by a' --device "$NODES/gpu0"
	gpu_field_is gpu0 '.owners | join(" ")' 'a b'
	idle alone --device "$NODES/gpu1"
	refused 'in use by alone' --device "$NODES/gpu1" --env QUIETUS_GPU_MODE=shared
}

@test "under Kubernetes a second claim is reported and not refused" {
	export SPEC_EDIT='.annotations["io.kubernetes.cri.container-type"] = "container"'
	idle a --device "$NODES/gpu0"
	idle b --device "$NODES/gpu0"
	contains "$(quietus events)" 'granted although GPU gpu0 is held: in use by a'
}

@test "a broken config refuses GPUs and lists none as free" {
	two_gpus 'oom_policy = sometimes'
	refused 'GPU requests are refused: /etc/quietus/quietus.conf, line 3' --device "$NODES/gpu0"
	gpu_is gpu0 disabled
}

@test "a lease that has gone missing is restored from the record, by a claim or by recover" {
	idle job --device "$NODES/gpu0"
	rm -r /run/quietus/gpus
	gpu_is gpu0 held
	[[ ! -e /run/quietus/gpus ]]
	refused 'in use by job' --device "$NODES/gpu0"
	rm /run/quietus/gpus/gpu0@*
	quietus recover
	equal "$(lease_count)" 1
	contains "$(quietus events)" 'the lease of GPU gpu0 was missing'
	remove job
	idle next --device "$NODES/gpu0"
}

@test "a lease that an operator released is not restored" {
	idle job --device "$NODES/gpu0"
	quietus gpu release --force gpu0
	quietus recover
	gpu_is gpu0 free
	remove job
	eventually prints '' ls -A /run/quietus/gpus
}

@test "a listing leaves even a dead owner's lease where it is" {
	idle job --device "$NODES/gpu0"
	kill -KILL "$(watcher_of job)" "$(pid_of job)"
	eventually not is_running job
	cp /dev/null /run/quietus/gpus/.new.1
	printf '%s\n' 'quietus-lease 1' 'owner id=old pid=1 start=1' end >/run/quietus/gpus/gpu1@0123456789abcdef
	gpu_is gpu1 free
	quietus metrics
	ls /run/quietus/gpus/{.new.1,gpu1@0123456789abcdef}
	quietus recover
}

@test "metrics fails, and leaves out the GPUs, when the registry cannot be read" {
	idle job
	rm -rf /run/quietus/gpus
	touch /run/quietus/gpus
	run quietus metrics --output="$WORK/metrics"
	rm /run/quietus/gpus
	equal "$status" 1
	lacks "$(<"$WORK/metrics")" quietus_gpus
	contains "$(<"$WORK/metrics")" 'quietus_containers{state="running"} 1'
}

@test "a container that crun restores, running no prestart hook, is watched and keeps its GPU" {
	# CRIU cannot dump here, so this "restores" by starting afresh.
	cat >"$WORK/crun" <<-'END'
		#!/bin/bash
		[[ $1 == restore ]] || exec runc "$@"
		edited=$(jq 'del(.hooks.prestart)' "$3/config.json")
		echo "$edited" >"$3/config.json"
		exec runc run "${@:2}"
	END
	chmod +x "$WORK/crun"
	two_gpus "runtime = $WORK/crun"
	local name devices=("$NODES/gpu0")
	for name in detached attached; do
		make_bundle "$name" sleep 600
		echo "wrapper $name" >>"$WORK/containers"
		touch "$WORK/bundles/$name/status"
		# shellcheck disable=SC2034
		devices=("$NODES/gpu1")
	done
	quietus-runc restore --bundle "$WORK/bundles/detached" --detach detached </dev/null >/dev/null 2>&1 3>&-
	watcher_of detached
	refused 'in use by detached' --device "$NODES/gpu0"
	background quietus-runc restore --bundle "$WORK/bundles/attached" attached </dev/null
	restoring=$!
	eventually watcher_of attached
	gpu_field_is gpu1 .reason 'in use by attached'
	quietus kill --grace=0 attached
	status=0
	wait "$restoring" || status=$?
	equal "$status" 137
}

@test "with hooks_dir, the run that Podman's restart policy starts has a watcher and a lease" {
	mkdir -p /etc/containers/containers.conf.d
	printf '%s\n' '[engine]' 'hooks_dir = ["/usr/share/quietus/hooks.d"]' >/etc/containers/containers.conf.d/hooks.conf
	use_integration podman
	export STOCK=1 # so that no --hooks-dir is given
	idle job --device "$NODES/gpu0" --option --restart=always
	kill -KILL "$(pid_of job)"
	eventually prints '1 running' podman inspect -f '{{.RestartCount}} {{.State.Status}}' job
	rm /etc/containers/containers.conf.d/hooks.conf
	watcher_of job
	equal "$(gpus_of job)" gpu0
}
