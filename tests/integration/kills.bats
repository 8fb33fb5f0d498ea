#!/usr/bin/env bats
# Kills finish, whatever stands in their way and whatever the kernel lacks.

load lib/common
load lib/cgroups

setup() { use_integration runc; }
teardown() { clean_up; }

# dies NAME: `quietus kill` leaves no process in the container's cgroup, and then no cgroup.
dies() {
	local group
	group=$(cgroup_of "$(pid_of "$1")" freezer)
	grep -rq --include=cgroup.procs . "$group"
	quietus kill --grace=0 "$1"
	# The cgroup may go while this reads it.
	equal "$(grep -rs --include=cgroup.procs . "$group" | wc -l)" 0
	why_is "$1" '[.state, .cause] | join(" ")' 'exited killed'
	eventually test ! -e "$group"
}

# bats test_tags=short-vm
@test "processes that fork faster than a sweep die under every kill_method" {
	for method in auto loop freezer; do
		configure "kill_method = $method"
		launch "hopper-$method" --host-pid -- workload hop 4
		dies "hopper-$method"
	done
	has_step hopper-freezer freeze
}

@test "nested cgroups that are frozen in their own right are thawed" {
	launch nested --host-pid -- sh -c 'sleep 600 & echo ready; wait'
	group=$(cgroup_of "$(pid_of nested)" freezer)
	mkdir -p "$group/a/b"
	first_child_of "$(pid_of nested)" >"$group/a/b/cgroup.procs"
	freeze "$group/a/b"
	freeze "$group/a"
	dies nested
}

@test "a paused container dies, and can act on its stop signal" {
	launch paused -- workload hold 1
	runc pause paused
	dies paused
	launch polite -- sh -c "trap 'exit 5' TERM; echo ready; sleep 600 & wait"
	runc pause polite
	quietus kill polite
	equal "$(exit_code_of polite)" 5
}

@test "the wrapper finishes the runtime's SIGKILL of a paused container" {
	use_integration wrapper
	launch paused -- workload hold 1
	quietus-runc pause paused
	engine_kill paused
	equal "$(exit_code_of paused)" 137
	contains "$(why paused .message)" "at the engine's request"
}

@test "a zombie leader with live threads is healthy, and can be killed" {
	configure 'check_interval = 20ms' 'kill_method = loop'
	launch headless -- workload behead
	eventually grep -q '^State:.Z' "/proc/$(pid_of headless)/status"
	launch parent --host-pid -- sh -c 'workload behead & wait'
	sleep 0.3
	why_is headless .state running
	quietus kill --grace=0 headless
	equal "$(exit_code_of headless)" 137
	dies parent
}

@test "what is left when init exits by itself is killed, and the cause stays exit" {
	launch leaver --host-pid -- sh -c "sleep 600 & $ON_CUE; exit 4"
	child=$(first_child_of "$(pid_of leaver)")
	proceed leaver
	eventually not is_alive "$child"
	eventually why_is leaver '[.state, .cause] | join(" ")' 'exited exit'
}

@test "an engine's SIGTERM is passed through and starts nothing" {
	use_integration wrapper
	configure 'stop_grace = 0' 'check_interval = 20ms'
	launch ignoring -- sh -c "trap 'echo term' TERM; echo ready; while :; do usleep 20000; done"
	quietus-runc kill ignoring TERM
	eventually has_printed ignoring term
	sleep 0.3
	eventually prints 'start engine-stop' steps_of ignoring
}

@test "an engine's SIGKILL after its SIGTERM reads as a kill, though init is reaped unseen" {
	use_integration wrapper
	cat >"$WORK/slow-runc" <<-'SCRIPT'
		#!/bin/sh
		# Without a pidfd, no kernel keeps the exit code for the watcher.
		[ "$3" = KILL ] || exec ${DENY:+"$DENY" pidfd_open} runc "$@"
		until quietus why "$2" | grep -q 'cause killed'; do sleep 0.02; done
		kill -STOP "$WATCHER"
		runc "$@"
		while [ -e "/proc/$INIT" ]; do sleep 0.02; done
		kill -CONT "$WATCHER"
	SCRIPT
	chmod +x "$WORK/slow-runc"
	configure "runtime = $WORK/slow-runc"
	DENY=$TOOLS/deny launch deaf -- sh -c 'echo ready; sleep 600 & wait'
	lacks "$(descriptors_of "$(watcher_of deaf)")" pidfd
	quietus-runc kill deaf TERM
	WATCHER=$(watcher_of deaf) INIT=$(pid_of deaf) quietus-runc kill deaf KILL
	eventually why_is deaf .state exited
	why_is deaf .message "Killed at the engine's request, after its stop signal had not ended it."
	why_is deaf .exit_code 137
}

@test "a freezer that never finishes is given up on, counted, and not left frozen" {
	configure 'kill_method = freezer' 'stuck_timeout = 1s'
	before=$(metric quietus_freezer_timeouts_total)
	dead_filesystem
	launch unfreezable --mount "$DEAD" --host-pid -- sh -c "sleep 600 & workload hang $DEAD/x & wait"
	pid=$(pid_of unfreezable)
	group=$(cgroup_of "$pid" freezer)
	sleeper=$(first_child_of "$pid")
	# Only after a fatal signal does a FUSE request sleep in a way that no freezer can reach.
	worker=$(pgrep --parent "$pid" hung-worker)
	eventually grep -q request_wait "/proc/$worker/wchan"
	kill -KILL "$worker"
	run quietus kill --grace=0 unfreezable
	equal "$status" 3
	not is_alive "$sleeper"
	is_thawed "$group"
	metric_is quietus_freezer_timeouts_total $((before + 1))
}

@test "if the watcher dies between freeze and thaw, the next reconcile thaws" {
	launch interrupted -- workload hold 1
	pid=$(pid_of interrupted)
	kill -KILL "$(watcher_of interrupted)"
	freeze "$(cgroup_of "$pid" freezer)"
	kill -KILL "$pid"
	eventually not watcher_of interrupted
	quietus recover
	equal "$(exit_code_of interrupted)" 137
}

@test "a watcher that is stopped does not stand in a kill's way" {
	launch unattended -- workload hold 1
	watcher=$(watcher_of unattended)
	kill -STOP "$watcher"
	quietus kill --grace=0 unattended
	equal "$(exit_code_of unattended)" 137
	kill -CONT "$watcher"
	eventually why_is unattended .cause killed
}

# bats test_tags=short-vm
@test "a large exit that takes longer than stuck_timeout is not stuck" {
	[[ $THROWAWAY_HOST == vm ]] || skip 'only under emulation is it that slow'
	WAIT=60 launch large --env QUIETUS_STUCK_TIMEOUT=1s -- workload hold 2560
	dies large
	not has_step large stuck
}

@test "processes that go one by one, for longer than stuck_timeout, are not stuck" {
	local options=() servers=() script=''
	for _ in {1..5}; do
		dead_filesystem
		options+=(--mount "$DEAD") servers+=("$DEAD_SERVER") script+="workload hang $DEAD/x & "
	done
	launch slow "${options[@]}" --env QUIETUS_STUCK_TIMEOUT=4s -- sh -c "$script wait"
	five_wait() { [[ $(pgrep -x hung-worker | sed 's|.*|/proc/&/wchan|' | xargs grep -l request_wait | wc -l) == 5 ]]; }
	eventually five_wait
	background quietus kill --grace=0 slow
	for server in "${servers[@]}"; do sleep 1 && kill -KILL "$server"; done
	wait $!
	not has_step slow stuck
	has_step slow kill
	DEAD_SERVER=''
	for ((i = 1; i < ${#options[@]}; i += 2)); do umount --lazy "${options[i]}"; done
}

@test "a core dump gets a bounded wait when quietus starts the stop" {
	[[ $THROWAWAY_HOST != vm ]] || echo core >/proc/sys/kernel/core_pattern
	[[ $(</proc/sys/kernel/core_pattern) != [/\|@]* && $(ulimit -Hc) != 0 ]] || skip 'cores do not go to the working directory'
	dead_filesystem
	launch dumper --mount "$DEAD" --env QUIETUS_STOP_GRACE=1s --env QUIETUS_STUCK_TIMEOUT=1s -- \
		sh -c "cd $DEAD; ulimit -S -c \$(ulimit -H -c); workload hold 1; sleep 600"
	worker=$(first_child_of "$(pid_of dumper)")
	kill -ABRT "$worker"
	eventually grep -q 'CoreDumping:.1' "/proc/$worker/status"
	run quietus kill --grace=0 dumper
	contains "$(steps_of dumper)" 'start core-dump kill'
}

@test "without cgroup.kill, sweeps and the freezer do the job" {
	# shellcheck disable=SC2016
	export hide='f=$(find /sys/fs/cgroup -path "*/tests/old/cgroup.kill"); [ -z "$f" ] || mount --bind -o ro /bin/sh "$f"'
	SPEC_EDIT='.hooks.createRuntime |= [{path: "/bin/sh", args: ["sh", "-c", env.hide]}] + .' launch old --host-pid -- workload hop 4
	lacks "$(descriptors_of "$(watcher_of old)")" /cgroup.kill
	dies old
}

@test "without pidfds or process_mrelease, OOMs are handled and kills finish" {
	calls=pidfd_open,pidfd_send_signal,process_mrelease,close_range
	export calls
	# shellcheck disable=SC2016
	edit='.hooks.createRuntime |= map({path: "'$TOOLS'/deny", args: (["deny", env.calls, .path] + .args[1:])})'
	SPEC_EDIT=$edit launch ancient --host-pid -- workload hop 2
	launch modern -- workload hold 1
	contains "$(descriptors_of "$(watcher_of modern)")" pidfd
	lacks "$(descriptors_of "$(watcher_of ancient)")" pidfd
	dies ancient
	SPEC_EDIT=$edit start ancient-oom --memory 16 --env QUIETUS_OOM_POLICY=kill -- sh -c 'workload hog; sleep 600'
	equal "$(exit_code_of ancient-oom)" 137
	why_is ancient-oom .cause oom
}

@test "a second container in the same cgroup is refused, and the first is not harmed" {
	launch first -- workload hold 1
	SPEC_EDIT='.linux.cgroupsPath = "/tests/first"' INTEGRATION=wrapper run start second -- sleep 600
	equal "$status" 1
	contains "$output" 'of container first'
}

@test "a new run of an id is refused while the last one has processes" {
	use_integration wrapper
	dead_filesystem
	launch twice --host-pid --mount "$DEAD" --env QUIETUS_STUCK_TIMEOUT=1s -- sh -c "workload hang $DEAD/x & wait"
	run quietus kill --grace=0 twice
	equal "$status" 3
	run quietus-runc create --bundle "$WORK/bundles/twice" twice
	equal "$status" 1
	contains "$output" 'an earlier run of twice still has processes'
}
