#!/usr/bin/env bats
# The findings crash, seccomp and no-stop-handler, and what `why` says of a run that has none.
# shellcheck disable=SC2016

load lib/common
load lib/cgroups
load lib/jobs

setup() {
	ulimit -c 0
	use_integration ctr
	configure 'check_interval = 200ms'
}

teardown() { clean_up; }
teardown_file() { stop_engines; }

found_is() { why_is "$1" '[.findings[] | .kind + ": " + .message] | join("\n")' "$2"; }
found() { why "$1" '.findings[] | .kind + ": " + .message'; }
has_found() { contains "$(found "$1")" "$2"; }
crashes() { metric 'quietus_findings_total{kind="crash"}'; }

# is_followed PID: some supervisor holds a pidfd for it.
is_followed() {
	local supervisor
	for supervisor in $(pgrep '^(quietus-watch|containerd-shim)'); do
		grep -qsx "Pid:.$1" "/proc/$supervisor/fdinfo/"* && return 0
	done
	return 1
}

# worker_of NAME: sets $worker to init's child, once the watcher has seen it under its name.
worker_of() {
	worker=$(first_child_of "$(pid_of "$1")")
	eventually is_followed "$worker"
}

@test "a crash behind a shell names the process, in why, the events, the metrics and the log" {
	printf '%s\n' 6.15 "$(uname -r)" | sort -VC || skip 'before Linux 6.15, a reaped worker is known only by the exit code'
	before=$(crashes)
	for engine in ctr runc; do
		use_integration "$engine"
		launch "behind-$engine" --memory 32 -- sh -c 'workload fail abort; exit $?'
		worker_of "behind-$engine"
		kill -USR1 "$worker"
		has_ended "behind-$engine"
		said=$(found "behind-$engine")
		[[ $said == "crash: Host pid $worker, last seen as '"@(failer|workload|sh)"', crashed with SIGABRT (an abort)" ]]
		contains "$(quietus why "behind-$engine")" "${said#crash: }."
		eventually has_printed "behind-$engine" "quietus: ${said#crash: }. A program aborts"
		contains "$(quietus events "behind-$engine")" "${said#crash: }"
	done
	prints $((before + 2)) crashes
}

@test "a worker that crashes unreaped is found while the container runs, and its log is left alone" {
	launch pool --env COMM=$'a\e[2J\nb' -- sh -c 'workload fail bus & exec sleep 600'
	worker_of pool
	kill -USR1 "$worker"
	eventually has_found pool 'crashed with SIGBUS'
	contains "$(quietus why pool)" "'a\\x1b[2J\\x0ab'"
	why_is pool .state running
	engine_kill pool
	has_ended pool
	prints ready output_of pool
}

@test "a crash that only the exit code shows is called probable, and init's own is not" {
	start coded -- sh -c 'exit 139'
	start own -- workload fail segv now
	start forbidden -- sh -c 'exit 159'
	for name in coded own forbidden; do has_ended "$name"; done
	found_is coded 'crash: Exit code 139 means a probable crash of a child process with SIGSEGV (a bad memory access)'
	has_found own 'crashed with SIGSEGV'
	lacks "$(found own)" 'probable'
	found_is forbidden 'seccomp: Exit code 159 means a probable kill of a child process by seccomp (SIGSYS)'
}

# The kernel's log has the pids of the machine, which only the VM's tests share.
# bats test_tags=short-vm
@test "a fault and a seccomp kill are put on their container, and not on a neighbour of the same name" {
	for how in segv seccomp exit; do launch "$how" -- sh -c "workload fail $how; exit \$?"; done
	workers=()
	for how in segv seccomp exit; do worker_of "$how" && workers+=("$worker"); done
	kill -USR1 "${workers[@]}"
	for how in segv seccomp exit; do has_ended "$how"; done
	if [[ $THROWAWAY_HOST == vm ]]; then
		has_found segv "crash: 'failer' (host pid ${workers[0]}) crashed with SIGSEGV (a bad memory access) in workload, accessing address 0x8"
		# The VM boots with audit=0, so its kernel logs no seccomp kill, and forgets a worker's status once it is reaped.
		has_found seccomp "seccomp: Host pid ${workers[1]}, " ||
			has_found seccomp 'seccomp: Exit code 159 means a probable kill of a child process by seccomp'
	else
		has_found segv "crash: Host pid ${workers[0]}, "
		has_found seccomp "seccomp: Host pid ${workers[1]}, "
	fi
	why_is segv '.findings | length' 1
	why_is seccomp '.findings | length' 1
	eventually has_printed seccomp 'in the profile of --security-opt seccomp'
	why_is exit '[.exit_code, (.findings | length)] | join(" ")' '1 0'
	prints ready output_of exit
}

@test "a signal that the engine sends is no crash" {
	launch asked -- sh -c 'trap "exit 134" ABRT; echo ready; sleep 600 & wait'
	ctr task kill -s ABRT asked
	has_ended asked
	why_is asked '[.exit_code, (.findings | length)] | join(" ")' '134 0'
}

@test "a job is told that seccomp has killed it" {
	configure "$LAB_GROUP"
	submit solver games --gpus=0 -- "$TOOLS/workload" fail seccomp
	eventually has_said solver ready
	kill -USR1 "$(why solver .pid)"
	eventually has_said solver 'seccomp'
	has_ended solver
	why_is solver '[.findings[].kind] | join(" ")' seccomp
}

@test "an init without a handler for its stop signal is named, unlike one that takes it and is slow" {
	for engine in ctr wrapper; do
		use_integration "$engine"
		launch "handler-$engine" -- sh -c 'trap : TERM; echo ready; while :; do sleep 600 & wait; done'
		launch "sigwait-$engine" -- workload slow-stop
		launch "deaf-$engine" -- workload hold 1
		for name in {handler,sigwait,deaf}-$engine; do
			if [[ $engine == ctr ]]; then ctr task kill -s TERM "$name"; else quietus-runc kill "$name" TERM; fi
		done
		eventually found_is "deaf-$engine" \
			"no-stop-handler: Its init, 'workload', is pid 1 and has no handler for SIGTERM, so a stop takes its whole time"
		contains "$(quietus why "deaf-$engine")" --init
		prints ready output_of "deaf-$engine"
		found_is "handler-$engine" ''
		found_is "sigwait-$engine" ''
	done
}

@test "why gives the peak of every run, after an OOM that of the runs that ended well, and steps on request" {
	use_integration runc
	fill() {
		launch sized --memory "$1" -- sh -c "$ON_CUE; exec dd if=/dev/zero of=/dev/null bs=$2 count=1" &&
			proceed_to_end sized && exit_code_of sized
	}
	prints 0 fill 128 40M
	why_is sized '.oom.peak_bytes | . > 40 * 1048576 and . < 64 * 1048576' true
	why_is sized .oom.peak_is_lower_bound false
	peak=$(why sized .oom.peak_bytes)
	why_is sized .earlier_peak_bytes null
	contains "$(quietus why sized)" 'Memory     peak 4'
	lacks "$(quietus why sized)" 'began to watch it'
	contains "$(quietus why --steps sized)" 'began to watch it'

	prints 137 fill 16 40M
	why_is sized .earlier_peak_bytes "$peak"
	contains "$(quietus why sized)" '1 earlier run that ended well had a peak of 4'

	launch live -- workload hold 20
	why_is live '.oom.peak_bytes > 20 * 1048576' true
}

@test "a peak is called a lower bound if the cgroup was removed before it could be read" {
	use_integration runc
	launch unread --memory 128 -- sh -c "$ON_CUE; exec dd if=/dev/zero of=/dev/null bs=40M count=1"
	group=$(cgroup_of "$(pid_of unread)" memory) watcher=$(watcher_of unread)
	sleep 1 # the first sample is due by now
	eventually is_asleep "$watcher"
	kill -STOP "$watcher"
	proceed unread
	eventually test ! -e "$group"
	kill -CONT "$watcher"
	has_ended unread
	why_is unread '.oom | .peak_is_lower_bound and .peak_bytes < 40 * 1048576' true
	contains "$(quietus why unread)" ' or more, with page cache'

	start unread --memory 16 -- workload hog
	eventually why_is unread '[.cause, .earlier_peak_is_lower_bound] | join(" ")' 'oom true'
	[[ $(quietus why unread) =~ '1 earlier run that ended well had a peak of '[0-9.]+' '.iB' or more' ]]
}
