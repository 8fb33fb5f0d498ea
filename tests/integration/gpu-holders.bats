#!/usr/bin/env bats
# What speaks against a GPU that has no lease: other processes, NVML, the driver and the operator.

load lib/common
load lib/gpus
load lib/jobs

setup() { use_integration wrapper && two_gpus "$ALLOW_GPUS"; }
teardown_file() { stop_engines; }
teardown() { unplug && clean_up; }

is_held_by() { gpu_field_is "$1" '.foreign_holders | map(.pid) | join(" ")' "$2"; }

with_nvidia() {
	plug_in nvidia mig
	configure "$ALLOW_GPUS"
}

@test "a job or a count passes over a GPU that a foreign process has open, and waits for it" {
	two_gpus "$ALLOW_GPUS" "$LAB_GROUP" 'gpu_leak_action = refuse-all' && cd /
	background sh -c "exec sleep 600 <$NODES/gpu0"
	holder=$!
	eventually gpu_is gpu0 held
	contains "$(quietus metrics)" 'quietus_gpus{state="held"} 1'
	refused "GPU gpu0 is held: open in foreign pid $holder (sleep) of root" --env QUIETUS_GPUS=2
	submit waiter games --gpus=device=gpu0,gpu1 -- echo ran
	eventually has_said waiter "pid $holder (sleep) of root; if a foreign process does no work on a GPU, list its program in gpu_ignore_holder"
	# The waiter keeps neither meanwhile.
	prints gpu1 as bin quietus run --wait=0 -- printenv QUIETUS_ASSIGNED_GPUS
	idle named --device "$NODES/gpu0"
	remove named
	kill "$holder"
	eventually has_said waiter ran
}

# is_told_of_a_holder INTEGRATION PID
is_told_of_a_holder() {
	use_integration "$1"
	idle "quiet-$1" --device "$NODES/gpu1"
	idle "named-$1" --device "$NODES/gpu0"
	eventually has_printed "named-$1" "quietus: GPU gpu0 may be in use without a lease: open in foreign pid $2 (sleep) of root."
	prints '' output_of "quiet-$1"
	remove "named-$1" && remove "quiet-$1"
}

@test "a container that names a busy GPU gets it, and its log says so" {
	background sh -c "exec sleep 600 <$NODES/gpu0"
	holder=$!
	eventually is_held_by gpu0 "$holder"
	for integration in runc wrapper ctr; do is_told_of_a_holder "$integration" "$holder"; done
}

# hold_open NODE...: as a monitor does. No driver is behind these nodes.
hold_open() {
	background python3 -c 'import os, sys, time; [os.open(p, os.O_PATH) for p in sys.argv[1:]]; time.sleep(600)' "$@"
}

@test "where NVML can tell, only a process that computes withholds a GPU" {
	with_nvidia && node nvidia2 195 2
	bus=00000000:0F:00.0
	hold_open "$NODES/nvidia2"
	desktop=$!
	nvml "$bus.graphics-pid" "$desktop"
	hold_open "$NODES/nvidia2"
	eventually gpu_field_is "$GPU0" '.foreign_holders | length' 2
	prints '' sh -c 'quietus run --wait=0 --gpus=device=0 -- true 2>&1'
	nvml "$bus.list-error" 3
	eventually gpu_field_is "$GPU0" '[.state, .owners[]] | join(" ")' held
	nvml "$bus.list-error" 0
	background sleep 600
	nvml "$bus.pid" $!
	gpu_field_is "$GPU0" '.state + ": " + .reason' "held: open in foreign pid $! (sleep) of root"
}

@test "where AMD's driver can tell, only a process with memory on it withholds a GPU" {
	plug_in amd && node renderD129 226 129
	configure "gpu_device = amd $NODES/renderD129"
	hold_open "$NODES/renderD129"
	eventually gpu_is amd held
	mkdir -p "/sys/class/kfd/kfd/proc/$!"
	gpu_is amd free
	echo 4096 >"/sys/class/kfd/kfd/proc/$!/vram_4003"
	gpu_is amd held
}

@test "a failed scan or NVML call, or memory of no process, withholds nothing, and the job is told" {
	run setpriv --bounding-set=-sys_ptrace quietus run --wait=0 -- true
	contains "$status $output" '0 quietus: GPU gpu0 could not be checked for other users: the scan for holders failed'
	with_nvidia
	nvml 00000000:51:00.0.used-mib 20480
	run quietus run --wait=0 --gpus=device=2 -- true
	equal "$status $output" "0 quietus: GPU $GPU2 may be in use without a lease: NVML sees 20 GiB in use by no process"
	nvml init.error 9
	run quietus run --wait=0 --gpus=device=0 -- true
	equal "$status $output" "0 quietus: GPU $GPU0 could not be checked for other users: NVML cannot start: error 9"
}

@test "with gpu_foreign_holders = report, such a GPU is named, and picked last" {
	two_gpus "$ALLOW_GPUS" 'gpu_foreign_holders = report'
	background sh -c "exec sleep 600 <$NODES/gpu0"
	holder=$!
	eventually is_held_by gpu0 "$holder"
	gpu_is gpu0 free
	contains "$(quietus gpu list)" "open in foreign pid $holder"
	idle first --env QUIETUS_GPUS=1
	idle second --env QUIETUS_GPUS=1
	equal "$(gpus_of first) $(gpus_of second)" 'gpu1 gpu0'
}

@test "gpu_foreign_holders = quarantine withholds it until the process ends" {
	two_gpus 'gpu_foreign_holders = quarantine'
	background sh -c "exec sleep 600 <$NODES/gpu0"
	holder=$!
	eventually gpu_is gpu0 quarantined
	refused "open in foreign pid $holder" --device "$NODES/gpu0"
	kill "$holder"
	launch job --device "$NODES/gpu0" -- sh -c "sleep 600 <$NODES/gpu0 & echo ready; wait"
	gpu_is gpu0 held
	is_held_by gpu0 ''
}

@test "the scan finds the threads of a zombie leader" {
	background "$TOOLS/workload" behead "$NODES/gpu0" >/dev/null
	eventually grep -q '^State:.Z' "/proc/$!/status"
	is_held_by gpu0 $!
}

@test "the scan finds a mapping whose descriptor is closed" {
	node mappable 1 5
	configure "gpu_device = gpu0 $NODES/mappable"
	background "$TOOLS/workload" map "$NODES/mappable" >"$WORK/mapper.log"
	eventually grep -q ready "$WORK/mapper.log"
	lacks "$(descriptors_of $!)" mappable
	is_held_by gpu0 $!
}

@test "gpu_ignore_holder goes by the executable and not by the name" {
	cp /usr/bin/sleep "$WORK/sleep"
	two_gpus 'gpu_ignore_holder = /bin/sleep'
	background sh -c "exec /usr/bin/sleep 600 <$NODES/gpu0"
	eventually test "/proc/$!/exe" -ef /usr/bin/sleep
	background sh -c "exec $WORK/sleep 600 <$NODES/gpu0"
	eventually is_held_by gpu0 $!
}

@test "a scan that fails counts as a foreign holder" {
	two_gpus 'gpu_foreign_holders = quarantine'
	run setpriv --bounding-set=-sys_ptrace quietus gpu list
	[[ $output =~ gpu0.*quarantined.*the\ scan\ for\ holders\ failed:\ cannot\ look\ into\ pid ]]
}

@test "a disabled GPU is kept by its owner and granted to nobody else" {
	idle job --device "$NODES/gpu0"
	quietus gpu disable --reason=$'fan\e[2J' 0
	gpu_field_is gpu0 '.state + " " + .owners[0]' 'disabled job'
	contains "$(quietus gpu list)" 'fan\x1b[2J'
	remove job
	refused 'gpu0 is disabled' --device "$NODES/gpu0" --env QUIETUS_GPU_WAIT=5m
	run quietus gpu enable gpu0 gpu7
	contains "$output" "unknown GPU 'gpu7'; this host has gpu0 (0), gpu1 (1)"
	gpu_is gpu0 disabled
	quietus gpu enable gpu0
	idle next --device "$NODES/gpu0"
}

@test "an unreadable lease holds until an operator releases it" {
	mkdir -p /run/quietus/gpus
	echo garbage >/run/quietus/gpus/gpu0@0123456789abcdef
	refused 'gpu0@0123456789abcdef cannot be read' --device "$NODES/gpu0"
	quietus gpu release gpu0
	gpu_is gpu0 free
}

@test "without NVML, a GPU that is excluded or has disappeared is not offered" {
	with_nvidia
	gpu_field_is "$GPU0" '[.state, .reason, .model, .index, .numa_node] | join("|")' 'free||NVIDIA A100-SXM4-40GB|0|0'
	gpu_is 0000:20:00.0 disabled
	rm -r "$WORK/drivers/proc/driver/nvidia/gpus/$GPU3"
	refused "3 GPUs asked for, but this host has 2: $GPU0, $GPU2" --env QUIETUS_GPUS=3
}

@test "a GPU whose driver hangs is withheld, and the others are not" {
	with_nvidia
	dead_filesystem
	rm "/proc/driver/nvidia/gpus/$GPU0/information"
	ln -s "$DEAD/x" "/proc/driver/nvidia/gpus/$GPU0/information"
	node nvidia2 195 2
	refused "may be GPU $GPU0, whose driver does not answer" --device "$NODES/nvidia2"
	idle job --env QUIETUS_GPUS=2
	equal "$(variable_of job QUIETUS_ASSIGNED_GPUS)" "$GPU2,$GPU3"
}

@test "a GPU that NVML has lost is quarantined until it is back" {
	with_nvidia
	nvml 00000000:0F:00.0.error 15
	refused 'quarantined: NVML reports that the driver has lost it' --env QUIETUS_GPUS=device=0
	node nvidia2 195 2
	INTEGRATION=runc refused 'the driver has lost it' --device "$NODES/nvidia2"
	nvml 00000000:0F:00.0.error 0
	idle job --env QUIETUS_GPUS=device=0
}

@test "a GPU on which NVML sees a process or used memory is picked last" {
	with_nvidia
	nvml 00000000:0F:00.0.pid 4000000
	nvml 00000000:51:00.0.used-mib 20480
	gpu_field_is "$GPU0" .reason 'open in foreign pid 4000000 (known only to the driver)'
	gpu_field_is "$GPU2" .reason 'NVML sees 20 GiB in use by no process'
	idle job --env QUIETUS_GPUS=1
	equal "$(gpus_of job)" "$GPU3"
	configure 'gpu_foreign_holders = quarantine'
	gpu_is "$GPU2" quarantined
}

@test "NVML supplies the UUIDs that the driver's files lack" {
	with_nvidia
	nvml 00000000:51:00.0.uuid GPU-cccccccc-0000-4000-8000-00000000000c
	nvml 00000000:15:00.0.mig-uuid MIG-dddddddd-0000-4000-8000-00000000000d
	idle job --env QUIETUS_GPUS=device=2,MIG-dddddddd-0000-4000-8000-00000000000d
	equal "$(variable_of job NVIDIA_VISIBLE_DEVICES)" \
		MIG-dddddddd-0000-4000-8000-00000000000d,GPU-cccccccc-0000-4000-8000-00000000000c
}

@test "an NVML that hangs is given up on, and holds no lock meanwhile" {
	with_nvidia
	nvml init.hang 1
	background quietus gpu list >"$WORK/list"
	listing=$!
	eventually pgrep -x quietus-nvml
	mkdir -p /run/quietus/gpus
	flock --nonblock /run/quietus/gpus true
	idle plain
	wait "$listing"
	[[ $(<"$WORK/list") =~ ${GPU0}[^$'\n']*free[^$'\n']*NVML\ did\ not\ answer ]]
}

@test "the long UUID that an old driver gives a slice, and a long reason, are not cut" {
	with_nvidia
	nvml 00000000:15:00.0.mig-uuid "MIG-$UUID1/1/0"
	gpu_field_is "$GPU1-gi1-ci0" .uuid "MIG-$UUID1/1/0"
	run quietus gpu disable --reason="$(printf %0256d 0)" 0
	contains "$output" '--reason takes up to 255 bytes'
}
