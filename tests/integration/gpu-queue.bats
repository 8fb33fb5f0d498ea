#!/usr/bin/env bats
# Waiting for GPUs, and the registry under load.

load lib/common
load lib/gpus

setup() { use_integration wrapper && two_gpus "$ALLOW_GPUS"; }
teardown() { unplug && clean_up; }
teardown_file() { stop_engines; }

is_waiting() { gpu_field_is gpu0 '.waiting | index("'"$1"'") != null' true; }

# enqueue NAME GPUS: returns once the container is in the queue.
enqueue() {
	background idle "$1" --env "QUIETUS_GPUS=$2" --env QUIETUS_GPU_WAIT=5m
	eventually is_waiting "$1"
}

has_gpus() { [[ -e $WORK/bundles/$1/pid && $(gpus_of "$1") == "$2" ]]; }

@test "first come, first served: a request for two is not starved by requests for one" {
	idle holder --env QUIETUS_GPUS=1
	enqueue large 2
	enqueue small 1
	refused 'kept for large, which is waiting' --env QUIETUS_GPUS=1
	[[ $(quietus gpu list) =~ WAITING.*large\ +any\ 2.*small\ +any\ 1 ]]
	remove holder
	eventually has_gpus large 'gpu0 gpu1'
	is_waiting small
	remove large
	eventually has_gpus small gpu0
}

@test "a waiter that dies leaves the queue" {
	idle holder --env QUIETUS_GPUS=1
	enqueue large 2
	gpu_is gpu1 held
	kill -KILL "$(pgrep --oldest -f '^quietus-runc run .* large$')"
	eventually gpu_is gpu1 free
	idle small --env QUIETUS_GPUS=1
}

@test "a wait ends at its deadline and says who is in the way" {
	idle holder --env QUIETUS_GPUS=2
	refused 'after a wait of 0.' --env QUIETUS_GPUS=1 --env QUIETUS_GPU_WAIT=300ms
}

waiter_delays_nobody() {
	use_integration "$1"
	idle holder --device "$NODES/gpu0"
	background idle waiter --device "$NODES/gpu0" --env QUIETUS_GPU_WAIT=5m
	eventually gpu_field_is gpu0 '.waiting | length' 1
	idle other --device "$NODES/gpu1"
	remove other
	gpu_field_is gpu0 '.waiting | length' 1
	remove holder
	wait $!
	equal "$(gpus_of waiter)" gpu0
}

@test "a container that waits under Docker delays no other" { waiter_delays_nobody docker; }
@test "a container that waits in Podman's hook delays no other" { waiter_delays_nobody podman; }
@test "a container that waits in the shim delays no other" { waiter_delays_nobody ctr; }

@test "a stuck registry lock delays neither a kill, a release nor a listing" {
	idle job --device "$NODES/gpu0"
	background flock --no-fork /run/quietus/gpus sleep 600
	eventually not flock --nonblock /run/quietus/gpus true
	quietus kill --grace=0s job
	eventually not compgen -G '/run/quietus/gpus/*@*'
	gpu_is gpu0 free
	idle plain
}

@test "a claim waits past the lock's limit while others make progress under it" {
	idle first --device "$NODES/gpu1"
	background flock --no-fork /run/quietus/gpus sleep 600
	holder=$!
	eventually not flock --nonblock /run/quietus/gpus true
	background idle patient --env QUIETUS_GPUS=1
	eventually pgrep -x quietus-runc
	for _ in {1..12}; do touch /run/quietus/gpus && sleep 1; done # as a grant does
	kill -KILL "$holder"
	eventually has_gpus patient gpu0
}

@test "32 processes that are killed at random get no GPU twice and lose none" {
	"$TOOLS/gpu-stress" "$WORK/stress" $((200 / PATIENCE)) "${SEED:-10119}" >&3
}

abandoned_waiter_takes_nothing() {
	use_integration podman
	idle holder --device "$NODES/gpu0"
	background idle waiter --device "$NODES/gpu0" --env QUIETUS_GPU_WAIT=5m
	eventually gpu_field_is gpu0 '.waiting | length' 1
	kill -KILL "$(pgrep -f '^podman .* run .*--name waiter')"
	eventually gpu_field_is gpu0 '.waiting | length' 0
	remove holder
	eventually gpu_is gpu0 free
}

@test "a wait in the hook ends when podman run is killed" { abandoned_waiter_takes_nothing; }

@test "a wait in the wrapper ends when podman run is killed" {
	export PODMAN_RUNTIME=/usr/bin/quietus-runc
	abandoned_waiter_takes_nothing
}
