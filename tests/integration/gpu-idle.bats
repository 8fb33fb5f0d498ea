#!/usr/bin/env bats
# What `gpu list` shows of a GPU's load, and gpu_idle_limit. The drivers and NVML are stand-ins.
# shellcheck disable=SC2016

load lib/common
load lib/gpus
load lib/jobs

BUS0=00000000:0F:00.0 BUS1=00000000:15:00.0 BUS2=00000000:51:00.0 BUS3=00010000:01:00.0
AMD0=0000:83:00.0
SAVER=(sh -c 'trap "echo saved; exit 0" TERM; echo ready; sleep 600 & wait')

setup() {
	use_integration wrapper
	plug_in nvidia amd
	private_kernel_log
	nvml init.error 0
	configure "$ALLOW_GPUS" "$LAB_GROUP" 'gpu_idle_limit = 1s' 'stop_grace = 1s'
	cd /
}
teardown_file() { stop_engines; }
teardown() { unplug && clean_up; }

amd() { echo "$2" >"$WORK/drivers/sys/bus/pci/devices/$AMD0/$1"; }
load_is() { gpu_field_is "$1" '[.memory_used_bytes, .memory_total_bytes, .utilization_percent] | tojson' "$2"; }

# hold NAME GPUS
hold() { submit "$1" games "--gpus=device=$2" -- "${SAVER[@]}" && eventually has_said "$1" ready; }
was_left_alone() { why_is "$1" '[.state, .steps[].step] | join(" ")' 'running start'; }

@test "the list has memory, utilisation and the time left, and null for what no driver says" {
	nvml "$BUS0.used-mib" 10240 && nvml "$BUS0.total-mib" 40960 && nvml "$BUS0.utilization" 87
	amd mem_info_vram_used $((1 << 30)) && amd mem_info_vram_total $((64 << 30)) && amd gpu_busy_percent 0
	submit train games "--gpus=device=$GPU0" --time=3h -- "${SAVER[@]}"
	eventually has_said train ready
	load_is "$GPU0" "[$((10 << 30)),$((40 << 30)),87]"
	load_is "$AMD0" "[$((1 << 30)),$((64 << 30)),0]"
	load_is "$GPU1" '[null,null,null]'
	gpu_field_is "$GPU0" '.owner_time_left_ms[] / 3600000 | ceil' 3
	[[ $(as bin quietus gpu list) =~ '██░░░░░░ 10.0/40.0 GiB  ███████░  87%  held'\ .*\ games\ +[0-9.]+s\ +2h\  ]]
}

@test "an idle holder is told and then stopped, but not one that works, is unknown or is not waited for" {
	for bus in $BUS0 $BUS1 $BUS2; do nvml "$bus.utilization" 0; done
	nvml "$BUS1.sample" 40
	amd gpu_busy_percent 0
	hold bursty "$GPU1"
	hold half-unknown "$GPU2,$GPU3"
	hold unwanted "$AMD0"
	hold notebook "$GPU0"
	submit second bin "--gpus=device=$GPU1" -- true
	submit third bin "--gpus=device=$GPU2" -- true
	eventually state_is second waiting && eventually state_is third waiting
	as bin quietus run "--gpus=device=$GPU0" --wait=1m -- true
	[[ $(<"$WORK/notebook.log") == *'Idle: somebody is waiting'*'will be stopped in 500ms'*saved* ]]
	eventually why_is notebook '[.state, .cause, .steps[1:4][].step] | join(" ")' 'exited timeout gpu-idle timeout stop'
	contains "$(why notebook .message)" 'left its GPUs idle for 1s (gpu_idle_limit)'
	for name in bursty half-unknown unwanted; do was_left_alone $name; done
	nvml "$BUS1.utilization" 3 && nvml "$BUS1.sample" 0
	as bin quietus run "--gpus=device=$AMD0" --wait=1m -- true
	was_left_alone bursty
}

@test "one waiter stops one idle holder" {
	for bus in $BUS0 $BUS1 $BUS2 $BUS3; do nvml "$bus.utilization" 0; done
	configure "$LAB_GROUP" 'gpu_idle_limit = 1s' "gpu_device = gpu0 $NODES/nvidia2" "gpu_device = gpu1 $NODES/nvidia3"
	node nvidia2 195 2 && node nvidia3 195 3
	hold gpu0 gpu0 && hold gpu1 gpu1
	submit waiter bin -- "${SAVER[@]}"
	eventually has_said waiter ready
	prints 'timeout' query_json quietus ps --all --json -- '.[:3] | map(.cause // empty) | join(" ")'
}

@test "an idle container is stopped too, under the hooks and the shim" {
	nvml "$BUS0.utilization" 0
	node nvidia2 195 2
	for engine in runc ctr; do
		use_integration "$engine"
		start "forgotten-$engine" --device "$NODES/nvidia2" -- "${SAVER[@]}"
		as bin quietus run "--gpus=device=$GPU0" --wait=1m -- true
		eventually why_is "forgotten-$engine" '[.state, .cause] | join(" ")' 'exited timeout'
	done
}
