#!/usr/bin/env bats
# What becomes of a container after a worker's OOM kill, and what its owner is shown.

load lib/common
load lib/cgroups

setup() {
	use_integration runc
	configure 'check_interval = 100ms'
}

teardown() { clean_up; }
teardown_file() { stop_engines; }

@test "a hung multiprocessing.Pool is shown as standing still, and a container that works on is not" {
	python=()
	for folder in /usr /lib*; do python+=(--mount "$folder"); done
	start pool --memory 64 "${python[@]}" -- /usr/bin/python3 -c '
import multiprocessing
def work(mib): return len(b"x" * (mib << 20))
multiprocessing.get_context("fork").Pool(2).map(work, [1, 200, 1], 1)'
	start busy --memory 16 -- sh -c 'workload hog; while usleep 200000; do :; done'
	eventually why_is pool '.message | contains("standing still")' true
	why_is pool '[.state, .oom.kills, .oom.idle_ms >= 2000, .oom.victim_from_exec] | join(" ")' 'running 1 true false'
	contains "$(why pool .advice)" 'waiting for the process that was killed'
	contains "$(output_of pool)" 'quietus: The container runs on. To have an OOM kill end it, set QUIETUS_OOM_POLICY=kill.'
	why_is busy '[.oom.kills, .oom.idle_ms] | join(" ")' '1 0'
	[[ $(quietus ps) =~ pool\ [^$'\n']*running\ \(idle\ [0-9.]+s\ after\ OOM\) ]]
	prints pool query_json quietus ps --json -- '.[] | select(.oom_idle_ms > 0) | .id'
	metric_is quietus_idle_after_oom_containers 1
}

@test "it no longer stands still once it works again, or once nothing watches it" {
	for name in woken unwatched; do
		start $name --memory 16 -- sh -c 'trap "while usleep 100000; do :; done" USR1; workload hog; sleep 600 & wait'
	done
	eventually metric_is quietus_idle_after_oom_containers 2
	kill -USR1 "$(pid_of woken)"
	eventually why_is woken .oom.idle_ms 0
	kill -KILL "$(watcher_of unwatched)"
	eventually metric_is quietus_idle_after_oom_containers 0
}

@test "an exit with 0 just after an OOM kill is pointed out, and is the latest bad end" {
	use_integration ctr
	start script --memory 16 -- sh -c 'workload hog | cat; exit 0'
	equal "$(exit_code_of script)" 0
	[[ $(why script .message) =~ ^'Its init exited with code 0, only '[0-9.]+"s after the kernel's OOM killer took" ]]
	contains "$(why script .advice)" 'may be incomplete'
	prints script query_json quietus why --json -- .id
}

@test "the log does not say that a container runs on if init was the victim, or under kill" {
	start victim --memory 16 -- workload hog
	start killed --memory 16 --env QUIETUS_OOM_POLICY=kill -- sh -c 'workload hog; sleep 600'
	for name in victim killed; do
		equal "$(exit_code_of $name)" 137
		eventually has_printed $name 'OOM killer took'
		lacks "$(output_of $name)" 'runs on'
	done
	prints 1 grep -c 'so quietus killed the whole container' "$WORK/killed.log"
}

@test "the shim knows a victim for an exec, and its idle container is not said to wait for it" {
	use_integration ctr
	launch service --memory 16 -- workload hold 1
	run ctr task exec --exec-id big service workload hog
	equal "$status" 137
	eventually why_is service '.oom | .victim_from_exec and .idle_ms > 0' true
	contains "$(why service .message)" '(the victim came from an exec)'
	metric_is quietus_idle_after_oom_containers 0
}

@test "a watcher knows a victim for an exec's child, and not a worker of init's" {
	launch shared --memory 32 -- workload hold 1
	start own --memory 32 -- sh -c "sh -c 'workload leak 30 & exec sleep 600'; exit"
	# sleep never reaps it, so it is there to be asked about.
	runc exec --detach shared sh -c 'workload leak 30 & exec sleep 600' </dev/null >/dev/null 2>&1 3>&-
	eventually why_is shared '[.oom.victim, .oom.victim_from_exec] | join(" ")' 'leaker true'
	eventually why_is own '[.oom.victim, .oom.victim_from_exec] | join(" ")' 'leaker false'
}

@test "under kill, the shim reports 137 for a script that was quicker than the kill and exited with 0" {
	use_integration ctr
	launch quick --memory 16 --env QUIETUS_OOM_POLICY=kill -- sh -c "$ON_CUE; workload hog; exit 0"
	init=$(pid_of quick)
	shim=$(parent_of "$init")
	kill -STOP "$shim"
	touch "/proc/$init/root/dev/shm/go"
	eventually not is_alive "$init" || init=''
	kill -CONT "$shim"
	[[ -n $init ]]
	equal "$(exit_code_of quick)" 137
	why_is quick '[.cause, .exit_code] | join(" ")' 'oom 137'
	contains "$(why quick .message)" 'had already exited with code 0, which was reported as 137'
}

# bats test_tags=short-vm
@test "under kill on v2, a script cannot exit with 0 however late its watcher is" {
	is_v2 || skip 'v1 has no memory.oom.group'
	launch late --memory 16 --env QUIETUS_OOM_POLICY=kill -- sh -c "$ON_CUE; sleep 600 & workload hog; exit 0"
	init=$(pid_of late) watcher=$(watcher_of late)
	kill -STOP "$watcher"
	proceed late
	eventually not is_alive "$init" || init=''
	kill -CONT "$watcher"
	[[ -n $init ]]
	equal "$(exit_code_of late)" 137
	eventually why_is late '[.state, .cause, .exit_code, .oom.kills, .oom.victim] | join(" ")' 'exited oom 137 1 hog'
}

@test "an OOM's lines do not hold up its kill, though a sendfile() keeps the lock of the log" {
	configure 'stuck_timeout = 1s' 'check_interval = 100ms'
	dead_filesystem
	# shellcheck disable=SC2034 # make_bundle reads them
	memory=16 host_pid='' variables=(QUIETUS_OOM_POLICY=kill) devices=() mounts=("$DEAD")
	make_bundle locker sh -c "cat $DEAD/file >&2 & exec 2>/dev/null; $ON_CUE; workload hog; sleep 600"
	echo 'runc locker' >>"$WORK/containers"
	mkfifo "$WORK/oom.fifo"
	exec {fifo}<>"$WORK/oom.fifo"
	runc run -d -b "$WORK/bundles/locker" --pid-file "$WORK/bundles/locker/pid" locker </dev/null >/dev/null 2>&"$fifo" 3>&-
	eventually pgrep -x -P "$(pid_of locker)" cat
	eventually grep -q request_wait "/proc/$(pgrep -x -P "$(pid_of locker)" cat)/wchan"
	proceed locker
	eventually why_is locker '[.state, .cause] | join(" ")' 'stuck oom'
	revive_filesystem
	eventually why_is locker .state exited
	touch "$WORK/bundles/locker/status"
}
