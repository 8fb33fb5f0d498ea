#!/usr/bin/env bats
# The shim's task service, called directly. Containers, cgroups and runc are real; containerd is played.
# hosts: native trixie

load lib/common
load lib/shim

teardown() { clean_up; }

# bats test_tags=short-vm
@test "every call has the stock shim's status in every state, and the events are the same" {
	same scenario transcript
	equal "$status" 0
	contains "$output" 'create start exec-added:e exec-started:e paused resumed exit:e exit:c delete'
}

# bats test_tags=short-vm
@test "Stats fills the stock shim's fields, and still answers after the exit" {
	same scenario stats
	equal "$status" 0
}

@test "bad requests get their status and leave the connection open" { scenario bad_requests; }
@test "a peer of another user is turned away" { scenario other_user; }
@test "a client that reads no replies holds up nobody and loses none" { scenario unread_replies; }
@test "start takes the bootstrap parameters of containerd 2.3" { scenario bootstrap; }
@test "start takes options, nothing or garbage on its input" { scenario odd_start_input; }
@test "-info reports the runtime's features if it has any" { scenario info; }
@test "options reach the runtime" { scenario options; }
# bats test_tags=short-vm
@test "one shim serves a pod, and outlives its first container and bundle" { scenario pod; }
@test "a runtime that hangs delays no kill, exec or other container" { scenario slow_runtime; }
@test "execs that end before the runtime returns keep their codes and their order" { scenario quick_exits; }
@test "execs are reported before init, and none starts after it" { scenario execs_end_first; }
@test "an exec that cannot start releases its waiters" { scenario failed_exec; }
@test "a second Start of an exec is refused, and leaves it running" { scenario exec_started_twice; }
# bats test_tags=short-vm
@test "an OOM right after the start is delivered before the exit" { scenario oom_at_once; }
@test "events wait for a daemon that is away or refuses them, in order" { scenario events_retried; }
@test "a Create whose caller has gone is rolled back, and the shim exits" { scenario abandoned_create; }
@test "a Delete ends a Create that hangs" { scenario hung_create; }
# bats test_tags=short-vm
@test "a runtime that is killed in the middle of a Create leaves no cgroup" { scenario hung_hook; }
@test "a cgroup that was there before such a Create stays" { scenario prepared_cgroup; }
# bats test_tags=short-vm
@test "a pause that lands after the exit leaves nothing frozen" { scenario late_pause; }
@test "a long error from the runtime keeps its cause" { scenario long_runtime_error; }
@test "a Delete that timed out goes on, and its repeat has the answer" { scenario repeated_delete; }
@test "a container that was never started can be deleted" { scenario delete_created; }
# bats test_tags=short-vm
@test "after the shim is killed, delete finishes the container and reports its pid" { scenario killed_shim; }
@test "without memory requests fail alone, and a kill and its exit still go through" { scenario no_memory; }
@test "checkpoint and restore give the runtime their options, and the result is watched" { scenario checkpoint; }

@test "a container that cannot be watched still has its signals, pids, statistics and OOM event" {
	mkdir -p /run/quietus && chmod 777 /run/quietus
	for name in execs_end_first stats late_pause oom_at_once; do scenario $name; done
	chmod 700 /run/quietus
	not compgen -G '/run/quietus/containers/*'
}

# bats test_tags=short-vm
@test "processes left in a shared PID namespace are killed, in observe mode too" {
	scenario leftovers
	configure 'mode = observe'
	scenario leftovers
	scenario execs_end_first
}

@test "a container that cannot be watched ends as lost, also when its shim is killed" {
	for name in delete_created kill_shim_and_delete; do
		rm -rf /var/lib/quietus/*
		mkdir -p /run/quietus && chmod 777 /run/quietus
		scenario $name
		chmod 700 /run/quietus
		why_is c .cause lost
	done
}

# bats test_tags=short-vm
@test "systemd's cgroup driver is inferred only where systemd runs, and never under CRI" {
	if ! has_systemd; then
		equal "$(scenario inferred_cgroup_driver | xargs)" 'False False'
		mkdir -p /run/systemd/system
		run scenario inferred_cgroup_driver
		rmdir /run/systemd/system
	else
		run scenario inferred_cgroup_driver
	fi
	equal "$(xargs <<<"$output")" 'True False'
}
