#!/usr/bin/env bats
# The failures that quietus exists for, under real engines. MESOS-6285 is in the recovery tests.
# hosts: native trixie

load lib/common
load lib/cgroups

export OOM_POLICY=kill

teardown() { clean_up; }
teardown_file() { stop_engines; }

worker_oom_ends_the_container() {
	use_integration "$1"
	launch "oom-$1" --memory 32 -- sh -c "$ON_CUE; workload hog; sleep 600"
	proceed "oom-$1"
	equal "$(exit_code_of "oom-$1")" 137
	remove "oom-$1"
	why_is "oom-$1" '[.state, .cause, .oom.kills, .oom.limit, .oom.limit_bytes] | join(" ")' 'exited oom 1 container 33554432'
}

@test "AURORA-1799: stock Docker leaves a container up after its worker is OOM-killed" {
	use_integration docker
	STOCK=1 launch stock --memory 32 -- sh -c 'workload hog; echo ready; sleep 600'
	is_running stock
}

# bats test_tags=short-vm
@test "AURORA-1799: a worker's OOM kill ends the container under Docker" {
	worker_oom_ends_the_container docker
}

@test "AURORA-1799: a worker's OOM kill ends the container under Podman, runc and crun" {
	for integration in podman runc crun; do worker_oom_ends_the_container $integration; done
}

@test "MESOS-1758: a frozen child cgroup does not keep docker kill from working" {
	use_integration docker
	launch frozen -- sh -c 'sleep 600 & echo ready; wait'
	pid=$(pid_of frozen)
	nested=$(cgroup_of "$pid" freezer)/nested
	mkdir "$nested"
	first_child_of "$pid" >"$nested/cgroup.procs"
	freeze "$nested"
	eventually is_frozen "$nested"
	engine_kill frozen
	equal "$(exit_code_of frozen)" 137
	why_is frozen .cause killed
}

# bats test_tags=short-vm
@test "MESOS-2367: a killed container's CPU quota is lifted, and its parent's is not" {
	use_integration wrapper
	before=$(metric quietus_cpu_quota_lifts_total)
	launch starved -- workload hold 256
	group=$(cgroup_of "$(pid_of starved)" cpu)
	throttle "$group"
	if is_v2; then quota=$group/../cpu.max value='150000 100000'; else quota=$group/../cpu.cfs_quota_us value=150000; fi
	parent=$(realpath "$quota")
	echo "$value" >"$parent"
	quietus kill --grace=0 starved
	equal "$(<"$parent")" "$value"
	unthrottle "${parent%/*}"
	has_step starved lift-cpu-quota
	metric_is quietus_cpu_quota_lifts_total $((before + 1))
}

@test "MESOS-2367: an orphan is counted once, never fails recovery, and is cleaned up when it can die" {
	use_integration podman
	orphans='quietus_destroy_failures_total{kind="orphan"}'
	before=$(metric "$orphans")
	dead_filesystem
	launch orphan --host-pid --mount "$DEAD" --env QUIETUS_STUCK_TIMEOUT=1s -- sh -c "workload hang $DEAD/x & wait"
	group=$(cgroup_of "$(pid_of orphan)" memory)
	run quietus kill --grace=0 "$(id_of orphan)"
	equal "$status" 3
	quietus recover
	contains "$(quietus recover)" 'orphans left: 1'
	metric_is "$orphans" $((before + 1))
	revive_filesystem
	eventually test ! -e "$group"
	why_is orphan .state exited
}

@test "MESOS-10119: a cgroup that has vanished costs no GPU" {
	use_integration runc
	configure 'gpu_device = gpu0 /dev/tty41'
	launch vanished --device /dev/tty41 -- workload hold 1
	watcher=$(watcher_of vanished)
	kill -STOP "$watcher"
	remove vanished
	gpu_is gpu0 free
	kill -CONT "$watcher"
	eventually why_is vanished .state exited
}

@test "MESOS-10119: a cgroup that is busy with nobody in it costs no GPU, counts once and is retried" {
	use_integration runc
	configure 'gpu_device = gpu0 /dev/tty41'
	failures='quietus_destroy_failures_total{kind="container"}'
	before=$(metric "$failures")
	launch busy --device /dev/tty41 -- workload hold 1
	group=$(cgroup_of "$(pid_of busy)" memory)
	mount --bind "$group" "$group"
	quietus kill --grace=0 busy
	gpu_is gpu0 free
	eventually has_step busy cgroup-busy
	launch next --device /dev/tty41 -- workload hold 1
	umount "$group"
	eventually test ! -e "$group"
	metric_is "$failures" $((before + 1))
}

@test "eight containers race for one GPU under Docker, and one gets it" {
	use_integration docker
	configure 'gpu_device = gpu0 /dev/tty41'
	racers=()
	for i in {1..8}; do
		{ start "racer$i" --device /dev/tty41 -- sleep 600 2>/dev/null && echo won; } >"$WORK/race$i" &
		racers+=($!)
	done
	wait "${racers[@]}" || true
	equal "$(cat "$WORK"/race?)" won
}

@test "docker restart gives a new run of the same id" {
	use_integration docker
	launch again -- workload hold 1
	docker restart --time 0 again
	equal "$(quietus ps --json | jq length)" 1
	why_is again .state running
	equal "$(quietus ps --all --json | jq --arg id "$(id_of again)" 'map(select(.id == $id)) | length')" 2
}
