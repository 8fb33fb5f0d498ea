#!/usr/bin/env bats
# The autopsy says which memory and which process grew, and advises only what follows from that.

load lib/common
load lib/cgroups

export OOM_POLICY=kill

setup() { use_integration runc; }

teardown() {
	clean_up
	[[ -z ${SWAP:-} ]] || swapoff "$SWAP"
}

report_on() {
	equal "$(exit_code_of "$1")" 137
	eventually why_is "$1" .state exited
	report=$(quietus why "$1")
}

@test "the process that grew is named, and not the largest" {
	local began=${EPOCHREALTIME/./}
	launch pair --memory 48 -- sh -c "workload hold 30 &
		{ { $ON_CUE; } >/dev/null; while head -c 1048576 /dev/zero; do usleep 80000; done; } |
		/bin/dd bs=200M count=1 iflag=fullblock of=/dev/null"
	# Growth leaves out the first quarter of a life, so the large process must fill up within that.
	busybox usleep $((3 * (${EPOCHREALTIME/./} - began)))
	proceed pair
	report_on pair
	why_is pair '.oom.processes[0].comm' workload
	why_is pair '.oom.processes | max_by(.grown_bytes) | .comm' dd
	grower="'dd' (pid $(why pair '.oom.processes | max_by(.grown_bytes) | .pid'))"
	contains "$report" "; $grower grew by "
	contains "$(why pair .advice)" "if $grower needs that much"
	contains "$(output_of pair)" "if $grower needs that much"
}

@test "more and more processes are told as that, and not as a leak" {
	start build --memory 64 -- sh -c 'while :; do workload hold 3 & usleep 120000; done'
	report_on build
	contains "$report" '; the number of processes went from '
	contains "$(why build .advice)" 'run fewer processes at a time'
	lacks "$report" leak
}

@test "a process that has settled just under the limit keeps its command line" {
	launch full --memory 32 -- sh -c "workload hold 27 & { $ON_CUE; } >/dev/null; workload hog"
	sleep $((2 + PATIENCE))
	proceed full
	report_on full
	contains "$(why full '.oom.processes[] | select(.killed) | .command')" 'workload hold 27'
}

@test "growth in kernel memory is reported" {
	# shellcheck disable=SC2016
	start files --memory 24 -- sh -c 'while :; do : >/dev/shm/$((i += 1)); [ $((i % 500)) != 0 ] || usleep 30000; done'
	report_on files
	why_is files '.oom.history.trend != "plateau" and .oom.memory.kernel_bytes > 16 * 1048576' true
	contains "$report" ' (kernel +'
	contains "$(why files .advice)" 'Kernel memory counts towards the limit'
}

# bats test_tags=short-vm
@test "memory in swap is reported" {
	[[ $THROWAWAY_HOST == vm ]] || skip 'swap needs a kernel of its own'
	modprobe zram
	echo 64M >/sys/block/zram0/disksize
	mkswap /dev/zram0
	swapon /dev/zram0
	SWAP=/dev/zram0
	SPEC_EDIT='.linux.resources.memory.swap *= 2' start swapper --memory 16 -- sh -c 'workload leak 20; sleep 600'
	report_on swapper
	why_is swapper '.oom.memory.swap_bytes > 12 * 1048576' true
	contains "$report" ' MiB in swap'
	contains "$(output_of swapper)" ' MiB in swap'
	# Only here does the kernel's log give the host's pid.
	lacks "$(why swapper .message)" "(pid $(why swapper .oom.victim_pid))"
}

@test "a report gives the victim one pid" {
	start numbered --memory 24 -- sh -c 'workload leak 30; sleep 600'
	report_on numbered
	pid=$(why numbered '.oom.processes[] | select(.killed) | .pid')
	contains "$(why numbered .message)" "'leaker' (pid $pid)"
	contains "$(output_of numbered)" "took 'leaker' (pid $pid)"
	contains "$report" "'leaker', pid $pid ("
}

@test "each warning keeps its own process and figures" {
	start warned --memory 96 --env QUIETUS_OOM_SIGNAL=SIGUSR1 --env QUIETUS_OOM_RESERVE=48M --env QUIETUS_OOM_SIGNAL_TO=largest -- \
		sh -c 'COMM=first workload leak 10; sleep 1; COMM=second workload leak 10'
	equal "$(exit_code_of warned)" 0
	eventually why_is warned .state exited
	sent=$(quietus why warned | grep -o 'Z  sent SIGUSR1 .*' | cut -c4-)
	equal "$(cut -d "'" -f 2 <<<"$sent" | xargs)" 'first second'
	equal "$sent" "$(quietus events --json warned | jq -r 'select(.event == "oom-warning") | .message')"
}
