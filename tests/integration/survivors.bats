#!/usr/bin/env bats
# For a process that cannot die, `why` names the cause, the culprit and the remedy.

load lib/common
load lib/cgroups
load lib/survivors

setup() {
	use_integration runc
	configure 'stuck_timeout = 1s' 'check_interval = 100ms'
}

teardown() {
	if mountpoint -q "$WORK/disk"; then
		fsfreeze --unfreeze "$WORK/disk" || true
		umount --lazy "$WORK/disk"
	fi
	clean_up
}

# bats test_tags=short-vm
@test "a process that waits for FUSE is named with its mount, counted once, and cleaned up later" {
	failures='quietus_destroy_failures_total{kind="container"}'
	before=$(metric "$failures")
	dead_filesystem
	launch fuse --mount "$DEAD" -- sh -c "workload hang $DEAD/x & wait"
	eventually grep -q request_wait "/proc/$(first_child_of "$(pid_of fuse)")/wchan"
	gets_stuck fuse
	contains "$output" "'hung-worker'"
	equal "$(survivor fuse hung-worker state)" D
	contains "$(survivor fuse hung-worker reason)" "FUSE server that does not answer, on the mount $DEAD (type fuse.deadfs"
	contains "$(survivor fuse hung-worker reason)" "while using $DEAD/x"
	contains "$(survivor fuse sh reason)" "container's init"
	contains "$(quietus why fuse)" /sys/fs/fuse/connections
	gets_stuck fuse
	metric_is "$failures" $((before + 1))
	metric_is quietus_stuck_containers 1
	revive_filesystem
	eventually why_is fuse '[.state, .cause, (.survivors | length)] | join(" ")' 'exited killed 0'
	metric_is quietus_stuck_containers 0
}

@test "an init that exits by itself and waits for a survivor is noticed without any kill" {
	dead_filesystem
	launch waiting --mount "$DEAD" -- sh -c "workload hang $DEAD/x >/dev/null & $ON_CUE"
	eventually grep -q request_wait "/proc/$(first_child_of "$(pid_of waiting)")/wchan"
	proceed waiting
	eventually why_is waiting .state stuck
	equal "$(survivor waiting hung-worker state)" D
}

@test "behind a symbolic link, the only FUSE mount is named, and one of two is not guessed" {
	dead_filesystem
	other=$DEAD other_server=$DEAD_SERVER
	dead_filesystem
	script="ln -s $DEAD/x /dev/shm/link; workload hang /dev/shm/link & wait"
	launch one --mount "$DEAD" -- sh -c "$script"
	launch two --mount "$other" --mount "$DEAD" -- sh -c "${script/\/x/\/y}"
	for name in one two; do
		eventually grep -q 'request_wait\|fuse_' "/proc/$(first_child_of "$(pid_of $name)")/wchan"
		gets_stuck $name
	done
	kill -KILL "$other_server" && umount --lazy "$other"
	contains "$(survivor one hung-worker reason)" "on the mount $DEAD"
	equal "$(survivor two hung-worker reason)" \
		'in uninterruptible sleep, waiting for a FUSE server that does not answer, while using /dev/shm/link'
}

@test "a frozen file system is named" {
	truncate -s 16M "$WORK/disk.img"
	mke2fs -q -t ext4 "$WORK/disk.img"
	mkdir -p "$WORK/disk"
	mount -o loop "$WORK/disk.img" "$WORK/disk" || skip 'the kernel has no loop devices'
	chmod 777 "$WORK/disk"
	launch writer --mount "$WORK/disk" -- sh -c "$ON_CUE; mkdir $WORK/disk/new; sleep 600"
	fsfreeze --freeze "$WORK/disk"
	proceed writer
	eventually pgrep -r D -x mkdir
	gets_stuck writer
	contains "$(survivor writer mkdir reason)" "a frozen file system, on the mount $WORK/disk (type ext4"
	contains "$(why writer .advice)" fsfreeze
	run quietus unstick --force writer
	equal "$status" 3
	contains "$output" 'fsfreeze --unfreeze'
	pgrep -r D -x mkdir
}

@test "a tracer is named with its pid" {
	launch traced -- sh -c 'sleep 600 & echo ready; wait'
	background "$TOOLS/workload" trace "$(first_child_of "$(pid_of traced)")" >"$WORK/tracer.log"
	tracer=$!
	eventually grep -q ready "$WORK/tracer.log"
	gets_stuck traced
	contains "$(why traced .message)" "its tracer, process $tracer (workload)"
	kill -KILL "$tracer"
	eventually why_is traced .state exited
}

@test "a zombie is named with the parent outside that does not reap it" {
	launch haunted -- workload hold 1
	background "$TOOLS/workload" neglect "$(pid_of haunted)" >"$WORK/parent.log"
	parent=$!
	eventually grep -q ready "$WORK/parent.log"
	gets_stuck haunted
	equal "$(survivor haunted neglected state)" Z
	contains "$(why haunted .message)" "parent outside the container, process $parent (workload), does not reap"
	kill -KILL "$parent"
	eventually why_is haunted .state exited
}

@test "a parent cgroup that freezes the container is named, and left alone" {
	! is_v2 || skip 'SIGKILL passes the v2 freezer'
	launch child -- workload hold 1
	parent=$(realpath "$(cgroup_of "$(pid_of child)" freezer)/..")
	freeze "$parent"
	gets_stuck child
	is_frozen "$parent"
	thaw "$parent"
	contains "$(quietus why child)" 'frozen by the parent cgroup /tests'
	eventually why_is child .state exited
}

# bats test_tags=short-vm
@test "a parent cgroup whose quota slows the exit is named, and left alone" {
	[[ $THROWAWAY_HOST == vm ]] || skip 'since Linux 6.18 an exit is not throttled'
	SPEC_EDIT='.linux.cgroupsPath = "/tests/slow/ample/large"' launch large -- workload hold 1024
	parent=$(realpath "$(cgroup_of "$(pid_of large)" cpu)/../..")
	echo '200000 100000' >"$parent/ample/cpu.max"
	throttle "$parent"
	# Until the exit has begun, the watcher could free the memory itself, and leave nothing slow.
	init=$(pid_of large) watcher=$(watcher_of large)
	kill -STOP "$watcher"
	kill -KILL "$init"
	eventually test ! -e "/proc/$init/exe" || init=''
	kill -CONT "$watcher"
	[[ -n $init ]]
	eventually why_is large '.survivors | length' 1
	contains "$(why large '.survivors[0].reason')" 'CPU quota of the parent cgroup /tests/slow,'
	contains "$(cat "$parent/cpu.max")" '1000 '
	unthrottle "$parent"
	eventually why_is large .state exited
	eventually remove_test_cgroups
}

@test "a process that spins because nobody has killed it is not blamed on a parent's quota" {
	configure 'mode = observe' 'stuck_timeout = 1s' 'check_interval = 100ms'
	SPEC_EDIT='.linux.cgroupsPath = "/tests/ample/spinner"' launch spinner --host-pid -- \
		sh -c "(while :; do :; done) & $ON_CUE"
	parent=$(realpath "$(cgroup_of "$(pid_of spinner)" cpu)/..")
	if is_v2; then echo '400000 100000' >"$parent/cpu.max"; else echo 400000 >"$parent/cpu.cfs_quota_us"; fi
	runtime=$(parent_of "$(pid_of spinner)")
	kill -KILL $((runtime))
	proceed spinner
	eventually why_is spinner '.survivors[0].reason' 'it has not been sent SIGKILL'
	quietus kill --grace=0 spinner || true
	remove spinner
	eventually remove_test_cgroups
}

@test "a mount is named whole however long its path is" {
	dead_filesystem
	far=$(printf '/%0200d' {1..12})
	SPEC_EDIT=".mounts += [{source: \"$DEAD\", destination: \"/dev/shm$far\", options: [\"rbind\"]}]" \
		launch distant -- sh -c "workload hang /dev/shm$far/x & wait"
	eventually grep -q request_wait "/proc/$(first_child_of "$(pid_of distant)")/wchan"
	gets_stuck distant
	contains "$(survivor distant hung-worker reason)" "on the mount /dev/shm$far (type fuse.deadfs"
}

@test "stuck_program runs once, unconfined, with the why JSON on standard input" {
	printf '#!/bin/sh\ncat /dev/stdin >>%s\ngrep ^NoNewPrivs /proc/self/status >%s\n' "$WORK/paged" "$WORK/privileges" >"$WORK/page"
	chmod +x "$WORK/page"
	configure 'stuck_timeout = 1s' 'check_interval = 50ms' "stuck_program = $WORK/page" 'stuck_program_delay = 200ms'
	dead_filesystem
	launch paging --mount "$DEAD" -- sh -c "workload hang $DEAD/x & wait"
	eventually grep -q request_wait "/proc/$(first_child_of "$(pid_of paging)")/wchan"
	gets_stuck paging
	eventually test -s "$WORK/privileges"
	eventually has_step paging stuck-program
	kill -KILL "$(watcher_of paging)"
	eventually not watcher_of paging
	quietus recover
	sleep 0.6
	equal "$(jq -r '[.id, .state, .survivors[0].comm] | join(" ")' "$WORK/paged")" 'paging stuck hung-worker'
	equal "$(<"$WORK/privileges")" $'NoNewPrivs:\t0'
}

wake_ups_of() { awk '/^voluntary_ctxt_switches/ { print $2 }' "/proc/$1/status"; }
has_woken() { (($(wake_ups_of "$1") >= $2)); }
# The supervisor has had enough checks to find its container idle.
sleeps_through_checks() { eventually has_woken "$1" $(($(wake_ups_of "$1") + 5)); }

@test "the stuck exit of a container that was idle is noticed" {
	use_integration ctr
	dead_filesystem
	launch idle --mount "$DEAD" -- sh -c "trap exit USR1; workload hang $DEAD/x >/dev/null 2>&1 & echo ready; wait"
	init=$(pid_of idle)
	eventually grep -q request_wait "/proc/$(first_child_of "$init")/wchan"
	sleeps_through_checks "$(parent_of "$init")"
	kill -USR1 "$init"
	eventually why_is idle .state stuck
	revive_filesystem
	remove_containers
	stop_engines
}

@test "a SIGKILL for an idle container that has been frozen is noticed" {
	start frozen -- sleep 600
	sleeps_through_checks "$(watcher_of frozen)"
	runc pause frozen
	kill -KILL "$(pid_of frozen)"
	equal "$(exit_code_of frozen)" 137
}
