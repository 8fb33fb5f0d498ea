#!/usr/bin/env bats
# max_runtime and gpu_time_limit stop a container gracefully, and say so.
# The limits are long enough for a container to start within them on a busy machine.

load lib/common
load lib/gpus

SAVER='trap "echo saved; exit 0" TERM; echo ready; sleep 600 & wait'

setup() { use_integration runc; }
teardown() { clean_up; }
teardown_file() { stop_engines; }

@test "max_runtime sends the stop signal, and the log and why give the cause" {
	for engine in runc wrapper ctr; do
		use_integration "$engine"
		start "saver-$engine" --env QUIETUS_MAX_RUNTIME=6s -- sh -c "$SAVER"
	done
	for INTEGRATION in runc wrapper ctr; do
		name=saver-$INTEGRATION
		equal "$(exit_code_of "$name")" 0
		eventually why_is "$name" '[.state, .cause, .steps[1:3][].step] | join(" ")' 'exited timeout timeout stop'
		why_is "$name" .message 'Out of time: it reached its time limit of 6s (max_runtime), so quietus stopped the container.'
		contains "$(output_of "$name")" saved
	done
	contains "$(output_of saver-ctr)" 'quietus: Out of time: it reached its time limit of 6s (max_runtime)'
}

@test "one that ignores the signal is killed after the grace period, also by a watcher that took over" {
	configure 'max_runtime = 6s' 'stop_grace = 200ms'
	launch deaf -- workload hold 1
	if watcher=$(watcher_of deaf); then kill -KILL "$watcher" && eventually not is_alive "$watcher"; fi
	quietus recover
	equal "$(exit_code_of deaf)" 137
	eventually why_is deaf '[.state, .cause] | join(" ")' 'exited timeout'
}

@test "a container that is only observed, and a pod's sandbox, outlive the limit" {
	SPEC_EDIT='.annotations["io.kubernetes.cri.container-type"] = "sandbox"' idle sandbox --env QUIETUS_MAX_RUNTIME=1s
	configure 'mode = observe'
	idle observed --env QUIETUS_MAX_RUNTIME=1s
	eventually why_is observed '[.state, .steps[1:][].step] | join(" ")' 'running timeout would-stop'
	why_is sandbox '[.state, .steps[].step] | join(" ")' 'running start'
}

@test "gpu_time_limit ends what holds a GPU, whatever it asks for, and nothing else" {
	two_gpus 'gpu_time_limit = 6s' 'stop_grace = 0s'
	idle bystander
	for engine in runc wrapper; do
		use_integration "$engine"
		idle "holder-$engine" --device "$NODES/gpu0" --env QUIETUS_MAX_RUNTIME=1h --env QUIETUS_STOP_GRACE=10m
		eventually why_is "holder-$engine" '[.state, .cause] | join(" ")' 'exited timeout'
		contains "$(why "holder-$engine" .message)" '6s (gpu_time_limit)'
		gpu_is gpu0 free
	done
	why_is bystander .state running
}

@test "no variable and no annotation lifts the host's max_runtime, or puts its SIGKILL off" {
	configure 'max_runtime = 6s' 'stop_grace = 0s'
	deaf='trap "echo signalled" TERM; echo ready; while :; do sleep 600 & wait; done'
	INTEGRATION=wrapper start lifter --env QUIETUS_MAX_RUNTIME=off --env QUIETUS_STOP_GRACE=10m -- sh -c "$deaf"
	start early --env QUIETUS_MAX_RUNTIME=1s --env QUIETUS_STOP_GRACE=10m -- sh -c "$deaf"
	SPEC_EDIT='.annotations = {"io.container.manager": "libpod", "io.kubernetes.cri.container-type": "sandbox"}' idle poser
	for name in lifter early poser; do
		equal "$(exit_code_of $name)" 137
		eventually why_is $name '[.state, .cause] | join(" ")' 'exited timeout'
	done
	contains "$(output_of lifter)" signalled
	contains "$(output_of lifter)" 'allows at most 6s'
	contains "$(why lifter .message)" 'it came within 3s of its time limit of 6s (max_runtime)'
	contains "$(why lifter .advice)" "That limit is the host's"
	contains "$(why early .advice)" 'Give it a longer limit'
}

@test "a ticket's container is held to gpu_time_limit, although the job's own limit comes first" {
	two_gpus 'gpu_time_limit = 6s' 'stop_grace = 0s'
	use_integration wrapper
	# shellcheck disable=SC2016
	background quietus run --time=5s -- sh -c 'echo $QUIETUS_TICKET; exec sleep 600' >"$WORK/ticket"
	eventually test -s "$WORK/ticket"
	idle heir --env "QUIETUS_TICKET=$(<"$WORK/ticket")" --env QUIETUS_STOP_GRACE=10m
	eventually why_is heir '[.state, .cause] | join(" ")' 'exited timeout'
	eventually gpu_is gpu0 free
}
