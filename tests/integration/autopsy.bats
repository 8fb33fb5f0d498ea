#!/usr/bin/env bats
# The autopsy says which memory and which process grew, and advises only what follows from that.

load lib/common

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
	start pair --memory 48 -- sh -c 'workload hold 30 & exec workload leak 100'
	report_on pair
	why_is pair '.oom.processes[0].comm' workload
	why_is pair '.oom.processes | max_by(.grown_bytes) | .comm' leaker
	contains "$report" "; 'leaker' (pid 1) grew by "
	contains "$(why pair .advice)" "if 'leaker' (pid 1) needs that much"
	contains "$(output_of pair)" "if 'leaker' (pid 1) needs that much"
}

@test "more and more processes are told as that, and not as a leak" {
	start build --memory 64 -- sh -c 'while :; do workload hold 3 & usleep 120000; done'
	report_on build
	contains "$report" '; the number of processes went from '
	contains "$(why build .advice)" 'run fewer processes at a time'
	lacks "$report" leak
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
	SWAP=$(zramctl --find --size 64M)
	mkswap "$SWAP" && swapon "$SWAP"
	SPEC_EDIT='.linux.resources.memory.swap *= 2' start swapper --memory 16 -- sh -c 'workload leak 20; sleep 600'
	report_on swapper
	why_is swapper '.oom.memory.swap_bytes > 12 * 1048576' true
	contains "$report" ' MiB in swap'
	contains "$(output_of swapper)" ' MiB in swap'
}

# bats test_tags=short-vm
@test "a report gives the victim one pid" {
	start numbered --memory 24 -- sh -c 'workload leak 30; sleep 600'
	report_on numbered
	pid=$(why numbered '.oom.processes[] | select(.killed) | .pid')
	contains "$(why numbered .message)" "'leaker' (pid $pid)"
	contains "$(output_of numbered)" "took 'leaker' (pid $pid)"
	contains "$report" "'leaker', pid $pid ("
}
