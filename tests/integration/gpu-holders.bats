#!/usr/bin/env bats
# What speaks against a GPU that has no lease: other processes, NVML, the driver and the operator.

load lib/common
load lib/gpus

setup() { use_integration wrapper && two_gpus "$ALLOW_GPUS"; }
teardown() { unplug && clean_up; }

is_held_by() { gpu_field_is "$1" '.foreign_holders | map(.pid) | join(" ")' "$2"; }

with_nvidia() {
	plug_in nvidia mig
	configure "$ALLOW_GPUS"
}

@test "a GPU that a foreign process has open is named, and picked last" {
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
