#!/usr/bin/env bats
# A job's own cgroup: its memory, its caller's limits, its fence, and processes that leave it.
# shellcheck disable=SC2016,SC2030,SC2031

load lib/common
load lib/cgroups
load lib/gpus
load lib/jobs

CAN_OPEN='for gpu in gpu0 gpu1; do if true 2>&- <"$0/$gpu"; then echo $gpu; fi; done </dev/null'
VARIABLES='echo "${CUDA_VISIBLE_DEVICES-unset}/$NVIDIA_VISIBLE_DEVICES/${ROCR_VISIBLE_DEVICES-unset}/${HIP_VISIBLE_DEVICES-unset}"'

setup() {
	use_integration runc && two_gpus "$LAB_GROUP" && cd /
	chmod 666 "$NODES"/gpu?
	PATH=$TOOLS:$PATH
}

teardown() {
	unplug
	if [[ -n ${LOGIN:-} ]]; then
		quietus ps --json | jq -r '.[].id' | xargs -r quietus kill --grace=0
		eventually rmdir "$LOGIN"
	fi
	clean_up
}

# new_login CONTROLLER: a cgroup for in_login.
new_login() {
	if is_v2; then LOGIN=/sys/fs/cgroup/login; else LOGIN=$(cgroup_of $$ "$1")/login; fi
	mkdir "$LOGIN"
}

in_login() { sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$LOGIN" setpriv --reuid=games --regid=65534 --groups=4301 "$@"; }
cause_is() { eventually why_is "$1" '[.cause, .oom.limit, .oom.kills] | join(" ")' "$2"; }

# bats test_tags=short-vm
@test "a job opens only its own GPU, and an OOM at its --memory is explained on its terminal" {
	submit big games --gpus=device=gpu1 --memory=32M -- bash -c "$CAN_OPEN; exec workload hog" "$NODES"
	status_of $!
	equal "$status" 137
	prints gpu1 grep '^gpu' "$WORK/big.log"
	eventually has_said big "the job's --memory"
	has_said big "at the job's memory limit of 32 MiB"
	cause_is big 'oom container 1'
	why_is big '.oom.processes[0].comm' hog
}

@test "a job without GPUs opens none, and one with all opens all" {
	prints '' as games quietus run --gpus=0 bash -c "$CAN_OPEN" "$NODES"
	prints $'gpu0\ngpu1' as games quietus run --gpus=2 bash -c "$CAN_OPEN" "$NODES"
}

@test "a job follows oom_policy, and is warned before its limit" {
	prints 'ran on' as games quietus run --name=lenient --memory=32M sh -c 'workload hog; echo ran on'
	cause_is lenient 'exit container 1'
	run as games env QUIETUS_OOM_POLICY=kill quietus run --name=strict --memory=32M sh -c 'workload hog; sleep 600'
	contains "$status $output" '137 '
	contains "$output" 'so quietus killed the whole job'
	run as games env QUIETUS_OOM_SIGNAL=SIGUSR1 QUIETUS_OOM_RESERVE=32M quietus run --memory=64M workload leak 10
	contains "$output" saved
	contains "$output" 'sent SIGUSR1 to its command'
}

@test "job_memory_per_gpu counts each GPU, and --memory can only lower it" {
	two_gpus "$LAB_GROUP" 'job_memory_per_gpu = 16M'
	while IFS='|' read -r options limit advice; do
		read -ra words <<<"$options"
		run as games quietus run "${words[@]}" workload hog </dev/null
		contains "$output" "at the job's memory limit of $limit MiB"
		contains "$output" "$advice"
	done <<-'END'
		--gpus=2|32|the host's job_memory_per_gpu
		--gpus=0|16|the host's job_memory_per_gpu
		--gpus=2 --memory=24M|24|the job's --memory
		--gpus=1 --memory=1G|16|job_memory_per_gpu allows this job 16 MiB
	END
}

@test "a caller's jobs share the caller's limit, and only the one that was killed has an OOM" {
	new_login memory && set_memory_limit "$LOGIN" 128
	background in_login quietus run --name=first workload hold 80 >"$WORK/first.log" 2>&1
	eventually has_said first ready
	background in_login quietus run --name=second workload hold 60 >"$WORK/second.log" 2>&1
	cause_is first 'oom parent 1'
	eventually has_said first "at a parent cgroup's memory limit of 128 MiB"
	has_said first --memory
	eventually has_said second ready
	why_is second '[.state, .oom.kills] | join(" ")' 'running 0'
}

@test "behind the fence CUDA and HIP count from 0 and agree, and slices and engines get UUIDs" {
	configure "$LAB_GROUP" && plug_in nvidia amd mig
	while IFS='|' read -r gpus expected; do
		prints "$expected" as games env CUDA_VISIBLE_DEVICES=3 HIP_VISIBLE_DEVICES=3 ROCR_VISIBLE_DEVICES=3 \
			quietus run "--gpus=$gpus" sh -c "$VARIABLES" </dev/null
	done <<-END
		device=$GPU0,$GPU2|0,1/$UUID0,2/unset/unset
		device=$GPU1-gi1-ci0|1:0/1:0/unset/unset
		device=0000:83:00.0|0//GPU-1a1a1a1a1a1a1a1a/0
		device=0000:c6:00.0-render131|0//0/0
		0|//unset/unset
	END
}

@test "the fence also has the GPUs that no gpu_device lists, and a slice's siblings" {
	plug_in nvidia mig
	node nvidia2 195 2 && node nvidia3 195 3 && node cap418 508 418 && node cap427 508 427
	chmod 666 "$NODES"/*
	# No driver is behind these, so an open that the fence lets through fails differently.
	denied='cd "$0" && cat nvidia2 nvidia3 cap418 cap427 2>&1 | grep "not permitted" | cut -d: -f2 | xargs'
	configure "$LAB_GROUP" "gpu_device = listed $NODES/nvidia2"
	prints 'nvidia3 cap418 cap427' as games quietus run sh -c "$denied" "$NODES"
	configure "$LAB_GROUP"
	prints 'nvidia2 cap427' as games quietus run "--gpus=device=$GPU1-gi1-ci0" sh -c "$denied" "$NODES"
}

@test "without a fence a job keeps the UUIDs, and is told" {
	configure "$LAB_GROUP" && plug_in nvidia
	if ! is_v2; then
		new_login devices
		echo a >"$LOGIN/devices.deny" && echo 'c *:* rwm' >"$LOGIN/devices.allow"
		run in_login quietus run "--gpus=device=$GPU1" sh -c "$VARIABLES"
		contains "$output" 'cannot fence the job off from the other GPUs'
		equal "${lines[-1]}" "$UUID1/$UUID1/unset/unset"
	fi
	sed -i '/Device Minor/d' "$WORK/drivers/proc/driver/nvidia/gpus/$GPU0/information"
	run as games quietus run "--gpus=device=$GPU1" sh -c "$VARIABLES"
	contains "$output" 'cannot fence the job off from the other GPUs'
	equal "${lines[-1]}" "$UUID1/$UUID1/unset/unset"
}

@test "a process that leaves the job's cgroup is moved back, behind the fence, and ends with the job" {
	new_login devices
	leave='echo $$ >"$1/cgroup.procs"; until grep -q "\(devices\|^0:\):.*quietus-job" /proc/$$/cgroup && ! grep -q login /proc/$$/cgroup
		do sleep 0.05; done; '"$CAN_OPEN"'; echo back $$; exec sleep 600'
	background quietus run --name=mover --gpus=device=gpu0 bash -c '"$@"; exit' - bash -c "$leave" "$NODES" "$LOGIN" >"$WORK/mover.log" 2>&1
	eventually has_said mover back
	prints gpu0 grep '^gpu' "$WORK/mover.log"
	eventually has_step mover move-back
	quietus kill mover
	not is_alive "$(sed -n 's/^back //p' "$WORK/mover.log")"
}

@test "systemd-run is moved back only once it has executed its program, or when the job ends" {
	new_login devices
	cp /bin/bash "$WORK/systemd-run"
	for name in executes lingers; do
		rest='exec sleep 600'
		[[ $name == executes ]] || rest='sleep 600; exit'
		background quietus run --name=$name --gpus=none bash -c '"$@"; exit' - "$WORK/systemd-run" -c \
			'echo $$ >"$0/cgroup.procs"; sleep 3; grep -q login /proc/$$/cgroup && echo stayed $$; '"$rest" "$LOGIN" >"$WORK/$name.log" 2>&1
	done
	eventually has_said executes stayed
	eventually has_step executes move-back
	eventually has_said lingers stayed
	for name in executes lingers; do
		quietus kill $name
		not is_alive "$(sed -n 's/^stayed //p' "$WORK/$name.log")"
	done
}

@test "a container that the job runs keeps its own cgroup, even in the host's PID namespace" {
	export -f bare_runtime
	for runtime in runc crun; do
		STOCK=1 SPEC_EDIT='.linux.namespaces -= [{type: "pid"}, {type: "cgroup"}]' \
			make_bundle "in-$runtime" sh -c 'sleep 3; cat /proc/self/cgroup'
		INTEGRATION=$runtime background quietus run --name=$runtime --gpus=none \
			bash -c 'bare_runtime "$@"; exit' - run --bundle "$WORK/bundles/in-$runtime" "in-$runtime" >"$WORK/$runtime.log" 2>&1 </dev/null
	done
	for runtime in runc crun; do
		eventually state_is $runtime exited
		has_said $runtime "/tests/in-$runtime"
		why_is $runtime '[.steps[].step] | join(" ")' 'start exit'
	done
}

@test "the network helpers that Podman's containers share are not moved back" {
	new_login devices
	for name in aardvark-dns slirp4netns; do
		cp /bin/bash "$WORK/$name"
		background quietus run --name=$name --gpus=none bash -c '"$@"; exit' - "$WORK/$name" -c \
			'echo $$ >"$0/cgroup.procs"; sleep 3; echo "$(</proc/$$/cgroup)"' "$LOGIN" >"$WORK/$name.log" 2>&1
	done
	for name in aardvark-dns slirp4netns; do
		eventually has_said $name /login
	done
}
