#!/usr/bin/env bats
# Only a GPU that works is handed over. The driver, NVML, the toolkit and the kernel's log are stand-ins.

load lib/common
load lib/gpus
load lib/jobs

BUS0=00000000:0F:00.0 BUS1=00000000:15:00.0 BUS2=00000000:51:00.0 BUS3=00010000:01:00.0

setup() {
	use_integration wrapper
	plug_in nvidia
	private_kernel_log
	nvml init.error 0
	configure "$ALLOW_GPUS" "$LAB_GROUP" 'check_interval = 100ms'
}
teardown_file() { stop_engines; }
teardown() { unplug && clean_up; }

# withheld GPU REASON
withheld() {
	local said
	said=$(gpu_field "$1" '.state + ": " + .reason') && contains "$said" "quarantined: $2"
}
states() { query_json "$@" quietus gpu list --json -- 'map(select(.index).state) | join(" ")'; }

# The stand-in sleeps only when it hangs. An earlier helper may not have ended yet.
hung_helper() {
	local pid
	pid=$(pgrep -nx quietus-nvml) && grep -q nanosleep "/proc/$pid/wchan" && echo "$pid"
}

@test "every way in which NVML says that a GPU is dead withholds it, for as long as it says so" {
	while read -r fact value reason; do
		nvml "$BUS0.$fact" "$value"
		withheld "$GPU0" "NVML $reason"
		nvml "$BUS0.$fact" 0
	done <<-END
		error 999 cannot reach it: error 999
		error 8 cannot reach it: error 8
		error 6 leaves it out
		memory-error 999 cannot reach it: error 999
		recovery 1 reports that it needs a reset
		recovery 2 reports that the host needs a reboot
		recovery 4 reports that it must be drained
		remap-failed 1 reports that it has failed to remap
	END
	nvml "$BUS0.remap-pending" 1
	nvml "$BUS0.recovery" 5
	nvml "$BUS1.error" 4
	nvml "$BUS2.error" 999
	prints 'free free quarantined free' states
	refused 'cannot reach it' --env QUIETUS_GPUS=device=2
	idle job --env QUIETUS_GPUS=3
	equal "$(gpus_of job)" "$GPU0 $GPU1 $GPU3"
}

@test "when NVML leaves a GPU out, indexes and all mean what they mean to the toolkit" {
	nvml "$BUS0.error" 6
	nvml "$BUS1.index" 0
	nvml "$BUS2.index" 1
	nvml "$BUS3.index" 2
	gpu_field_is "$GPU0" .index null
	idle job --env QUIETUS_GPUS=device=0
	equal "$(gpus_of job)" "$GPU1"
	remove job
	idle every --env QUIETUS_GPUS=all
	equal "$(gpus_of every)" "$GPU1 $GPU2 $GPU3"
}

@test "a fatal Xid withholds its GPU from everybody, outlasts the log, and ends on an operator's word" {
	xid "$GPU0" '79, pid=<unknown>, name=<unknown>, GPU has fallen off the bus.'
	xid "$GPU1" '79, GPU has fallen off the bus.' 12
	xid "$GPU2" '31, pid=4000000, name=python, MMU Fault'
	prints 'quarantined free free free' states as 4300
	[[ ! -e /run/quietus/gpu-faults ]]
	refused "logged Xid 79 (it fell off the bus); reset it, then run \`quietus gpu enable $GPU0\`" --env QUIETUS_GPUS=device=0
	cp "$WORK/kmsg" "$WORK/kmsg.whole" && : >"$WORK/kmsg"
	withheld "$GPU0" 'the driver logged Xid 79'
	cat "$WORK/kmsg.whole" >"$WORK/kmsg"
	quietus gpu enable 0
	prints 'free free free free' states as 4300
	xid "$GPU0" '48, An uncorrectable double bit error'
	withheld "$GPU0" 'the driver logged Xid 48'
}

@test "a GPU that has fallen off the bus without an Xid is withheld, and its owner is told" {
	idle job --env QUIETUS_GPUS=device=0
	printf '%s\n' "4,1,5000,-;NVRM: The NVIDIA GPU $GPU0\\x0aNVRM: (PCI ID: 10de:26b5) installed in this system has\\x0aNVRM: fallen off the bus and is not responding to commands." \
		"4,2,5000,-;NVRM: GPU $GPU1: GPU has fallen off the bus." >>"$WORK/kmsg"
	eventually has_printed job "GPU fault: the driver logged \"fallen off the bus\" on GPU $GPU0"
	eventually why_is job '.gpu_errors | map([.xid, .fatal]) | tojson' '[[null,true]]'
	remove job
	prints 'quarantined quarantined free free' states
	quietus gpu enable 0 1
	eventually prints 'free free free free' states
}

@test "only an Xid that is the program's is blamed on it" {
	local gpus=("$GPU0" "$GPU1" "$GPU2" "$GPU3")
	for i in "${!gpus[@]}"; do idle "job$i" --env "QUIETUS_GPUS=device=${gpus[i]}"; done
	xid "$GPU0" '31, pid=4000000, name=python, MMU Fault'
	eventually has_printed job0 "usually the program's"
	xid "$GPU0" '94, pid=4000000, name=python, Contained: SM (0x1). RST: No, D-RST: No'
	xid "$GPU1" '45, pid=4000000, name=python, Ch 00000010 caused by previous Xid 94'
	xid "$GPU2" '790, not in the catalogue'
	xid "$GPU3" '121, pid=1, name=monitor, C2C error'
	i=0
	for advice in "the GPU's hardware" 'an earlier Xid' 'cannot tell what caused it' "the GPU's hardware"; do
		eventually has_printed "job$i" "$advice"
		eventually why_is "job$i" ".advice | contains(\"$advice\")" true
		i=$((i + 1))
	done
	contains "$(quietus why job1)" 'caused by Xid 94'
	prints 'held held held held' states
}

@test "a GPU returns from a fatal Xid by itself once the driver shows that it was reset" {
	xid "$GPU0" '119, Timeout after 6s of waiting for RPC response'
	nvml "$BUS0.error" 999
	xid "$GPU1" '95, Uncontained: FBHUB'
	xid "$GPU1" '154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)'
	xid "$GPU2" '154, GPU recovery action changed from 0x0 (None) to 0x3 (Drain P2P)'
	xid "$GPU3" '74, NVLink: fatal error detected on link 6'
	nvml "$BUS3.recovery" 0
	prints 'quarantined quarantined quarantined quarantined' states
	nvml "$BUS0.error" 0
	nvml "$BUS1.recovery" 0
	xid "$GPU2" '154, GPU recovery action changed from 0x3 (Drain P2P) to 0x0 (None)'
	prints 'free free free quarantined' states
}

@test "what was learnt before NVML hung or died still counts" {
	xid "$GPU2" '119, Timeout after 6s of waiting for RPC response'
	nvml "$BUS0.remap-failed" 1
	nvml "$BUS2.hang" 1
	background quietus gpu list --json >"$WORK/list"
	listing=$!
	eventually hung_helper
	kill -KILL "$(hung_helper)"
	wait "$listing"
	prints "NVML reports that it has failed to remap bad memory||the driver logged Xid 119|NVML did not answer" \
		jq -r 'map(select(.index).reason | sub(" \\(.*"; "")) | join("|")' "$WORK/list"
}

@test "quietus's own NVML helper is no foreign holder" {
	node nvidia2 195 2
	configure "$ALLOW_GPUS" 'gpu_foreign_holders = quarantine' 'gpu_ignore_holder = /usr/bin/nvtop'
	nvml shutdown.hang 1
	gpu_field_is "$GPU0" '[.state, .reason] | join("|")' 'free|'
	eventually hung_helper
	contains "$(descriptors_of "$(pgrep -nx quietus-nvml)")" nvidia2
	idle job --env QUIETUS_GPUS=device=0
	nvml shutdown.hang 0
}

@test "beside a monitor an idle GPU is picked first, and one with a foreign job last and not silently" {
	for minor in 0 1 2 3; do node "nvidia$minor" 195 "$minor"; done
	background python3 -c 'import os, sys, time; [os.open(p, os.O_PATH) for p in sys.argv[1:]]; time.sleep(600)' "$NODES"/nvidia[0-3]
	eventually gpu_field_is "$GPU3" '.foreign_holders[0].pid' $!
	background sleep 600
	foreign=$!
	nvml "$BUS0.pid" "$foreign"
	nvml "$BUS1.used-mib" 20480
	idle first --env QUIETUS_GPUS=2
	idle second --env QUIETUS_GPUS=1
	equal "$(gpus_of first), $(gpus_of second)" "$GPU2 $GPU3, $GPU1"
	idle third --device "$NODES/nvidia2"
	[[ $(quietus events) =~ third[^$'\n']*was\ given\ GPU\ ${GPU0}[^$'\n']*pid\ $foreign ]]
	run quietus doctor
	contains "$output" "$GPU0 is leased to third, and also in use without a lease: sleep (pid $foreign"
}

@test "a GPU in MIG mode is of no use until it has slices" {
	nvml "$BUS0.mig-mode" 1
	gpu_field_is "$GPU0" '.state + ": " + .reason' 'disabled: it is in MIG mode and has no slices'
	refused 'has no slices' --env QUIETUS_GPUS=device=0
	idle job --env QUIETUS_GPUS=all
	equal "$(gpus_of job)" "$GPU1 $GPU2 $GPU3"
	nvml "$BUS0.mig-uuid" MIG-dddddddd-0000-4000-8000-00000000000d
	gpu_is "$GPU0" free
}

@test "without the toolkit a container is refused, unless it brings the libraries" {
	rm /usr/bin/nvidia-container-runtime
	refused "NVIDIA's container toolkit (nvidia-container-runtime) is not installed" --env QUIETUS_GPUS=1
	gpu_is "$GPU0" free
	touch "$WORK/libcuda.so.1"
	idle mounted --env QUIETUS_GPUS=1 --mount "$WORK/libcuda.so.1"
	configure "$ALLOW_GPUS" 'gpu_runtime = none'
	idle own --env QUIETUS_GPUS=1
}

@test "nvidia-uvm is loaded and given to the container, or its lack is told" {
	grep -v uvm /proc/devices >"$WORK/devices" && cp /proc/devices "$WORK/devices.loaded"
	cat "$WORK/devices" >"$WORK/drivers/proc/devices"
	idle without --env QUIETUS_GPUS=1
	has_printed without 'CUDA may not work: nvidia-uvm is not loaded'
	stand_in nvidia-modprobe "sh -c 'cat $WORK/devices.loaded >$WORK/drivers/proc/devices'"
	idle with --env QUIETUS_GPUS=1
	grep -qx 'nvidia-modprobe -u -c=0' "$WORK/vendor.log"
	prints $'195:255\n498:0\n498:1' stat -c %Hr:%Lr "/proc/$(pid_of with)"/root/dev/nvidia{ctl,-uvm,-uvm-tools}
}

# tells_of_xids INTEGRATION
tells_of_xids() {
	use_integration "$1"
	node nvidia2 195 2
	idle job --device "$NODES/nvidia2"
	xid "$GPU1" '13, pid=4000000, name=neighbour, Graphics Exception'
	xid "$GPU0" '13, pid=1, name=foreign, Graphics Exception'
	xid "$GPU0" "31, pid=$(pid_of job), name=py\\x1b[2J, Ch 00000008, MMU Fault"
	xid "$GPU0" '43, pid=4000000, name=python, Ch 00000008'
	eventually why_is job '.gpu_errors | map([.xid, .fatal, .gpu, .count] | join(" ")) | join("|")' "31 false $GPU0 2"
	said="the driver logged Xid 31 (an illegal memory access) on GPU $GPU0 for 'py\\x1b[2J'"
	contains "$(quietus why job)" "$said"
	eventually has_printed job "quietus: GPU error: $said"
	gpu_is "$GPU0" held

	xid "$GPU0" '79, GPU has fallen off the bus.'
	eventually has_printed job "quietus: GPU fault: the driver logged Xid 79 (it fell off the bus) on GPU $GPU0"
	: >"$WORK/kmsg"
	remove job
	eventually why_is job '.state + " " + (.gpu_errors | map(.xid) | join(" "))' 'exited 79 31'
	withheld "$GPU0" 'the driver logged Xid 79'
}

@test "a container is told of its own Xid, which withholds nothing, and of a fatal one: hook" { tells_of_xids runc; }
@test "a container is told of its own Xid, which withholds nothing, and of a fatal one: shim" { tells_of_xids ctr; }

rearms() { quietus recover && why_is "$1" '.steps[-1].step' rearm; }

@test "an Xid is told to the slice that had it, also by a new watcher, and to a GPU that gpu_device names" {
	"$BATS_TEST_DIRNAME/../fixtures/gpu-host" "$WORK/drivers" mig
	idle one --env QUIETUS_GPUS=device=1:0
	idle two --env QUIETUS_GPUS=device=1:1
	node nvidia2 195 2
	configure "gpu_device = mine $NODES/nvidia2" 'check_interval = 100ms'
	idle named --device "$NODES/nvidia2"
	kill -KILL "$(watcher_of two)"
	eventually rearms two
	xid "${GPU1%.0} GPU-I:02 GPU-CI:00" '31, pid=4000000, name=python, MMU Fault'
	xid "$GPU1" '95, Uncontained: FBHUB'
	xid "$GPU0" '13, Graphics Exception'
	eventually why_is one '.gpu_errors | map(.xid) | join(" ")' 95
	eventually why_is two '.gpu_errors | map(.xid) | join(" ")' '95 31'
	eventually why_is named '.gpu_errors | map(.xid) | join(" ")' 13
}

@test "a member's job is told of its Xid, also if it ends at once" {
	configure "$LAB_GROUP" 'check_interval = 1h' && cd /
	mkfifo -m 666 "$WORK/go"
	# shellcheck disable=SC2016
	submit train games --gpus=device=1 -- sh -c 'echo ready; read -r _ <"$0"; exit 1' "$WORK/go"
	eventually has_said train ready
	pid=$(command_of $!)
	xid "$GPU1" "31, pid=$pid, name=python, MMU Fault"
	echo >"$WORK/go"
	said="the driver logged Xid 31 (an illegal memory access) on GPU $GPU1 for 'python' (host pid $pid)"
	eventually has_said train "quietus: GPU error: $said."
	eventually state_is train exited
	contains "$(why train .message)" "; $said."
	contains "$(why train .advice)" compute-sanitizer
	eventually gpu_is "$GPU1" free
}

# wakes_for_log NAME
wakes_for_log() {
	local pid
	pid=$(watcher_of "$1") || return 2
	grep -qs "^tfd:.* ino:$(printf %x "$(stat -c %i /dev/kmsg)") " "/proc/$pid"/fdinfo/*
}

@test "the kernel's log wakes the watcher of a GPU's owner, and no other" {
	# Unlike a file, a FIFO can be waited for.
	mkfifo "$WORK/kmsg.fifo" && mount --bind "$WORK/kmsg.fifo" /dev/kmsg && echo /dev/kmsg >>"$WORK/plugged"
	idle with --env QUIETUS_GPUS=1
	idle without
	wakes_for_log with
	not wakes_for_log without
}
