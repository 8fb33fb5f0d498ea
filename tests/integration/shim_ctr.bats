#!/usr/bin/env bats
# hosts: native trixie
# What a user of ctr sees, under the shim and under the stock one.

load lib/common
load lib/shim

setup() { use_integration ctr; }
teardown() { clean_up; }
teardown_file() { stop_engines; }

run_once() { ctr run --rm --runtime "$RUNTIME" "$IMAGE" once "$@"; }
exec_in() { ctr task exec --exec-id e "$@"; }

@test "output, errors and the exit code" {
	split() { run_once sh -c 'echo out; echo err >&2; exit 42' 2>"$WORK/errors" </dev/null; echo "$? $(<"$WORK/errors")"; }
	same split
	equal "$output" $'out\n42 err'
}

@test "megabytes pass through standard input and output unchanged" {
	through() {
		start c -- sleep 600
		seq 500000 | exec_in c head -n 500000 | md5sum
	}
	same through
	equal "$output" "$(seq 500000 | md5sum)"
}

@test "a missing program is the runtime's error" {
	missing() { run_once missing </dev/null 2>&1 | grep -o 'OCI runtime create failed.*not found in .PATH'; }
	same missing
	equal "$status" 0
}

@test "a terminal has the client's size" {
	sized() {
		in_terminal "ctr -a $WORK/containerd.sock run --rm -t --runtime $RUNTIME $IMAGE once \
			sh -c 'until [ \"\$(stty size 2>&-)\" = \"17 91\" ]; do sleep 0.1; done; tty; exit 3'" < <(sleep 600 3>&- 2>&-)
	}
	same sized
	equal "$output $status" '/dev/pts/0 3'
}

@test "signals reach init, an exec or every process" {
	signals() {
		launch c -- sh -c 'trap "echo usr1" USR1; trap "exit 9" TERM; sleep 600 & echo ready; while :; do sleep 0.05; done'
		ctr task kill -s USR1 c
		eventually has_printed c usr1
		exec_in -d c sleep 600 </dev/null
		ctr task ps c | grep -c 'xec.*e'
		ctr task kill --exec-id e -s KILL c
		ctr task kill --all -s TERM c
		exit_code_of c
	}
	same signals
	equal "$output" $'1\n9'
}

# bats test_tags=short-vm
@test "pause, resume and a kill while paused" {
	states() {
		start c -- sleep 600
		for verb in pause resume pause; do ctr task "$verb" c && ctr_column c 3; done
		engine_kill c
		exit_code_of c
	}
	same states
	equal "$(xargs <<<"$output")" 'PAUSED RUNNING PAUSED 137'
}

# bats test_tags=short-vm
@test "metrics has the same rows" {
	rows() { start c --memory 64 -- sleep 600 && ctr task metrics c | awk 'NR > 3 { print $1, ($1 ~ /limit/ ? $2 : "") }'; }
	same rows
	contains "$output" 67108864
}

@test "a container's privileges, limits and signals are the same" {
	inherited() {
		run_once sh -c 'grep -E "^(Seccomp|NoNewPrivs|Cap|SigBlk|Umask)" /proc/self/status
			cat /proc/self/limits /proc/self/oom_score_adj; ls /proc/self/fd; env | sort' </dev/null
	}
	same inherited
	contains "$output" CapBnd
}

@test "containers survive a restart of containerd, and an exit meanwhile is not lost" {
	start kept -- sleep 600
	start ended -- sleep 600
	local pid
	pid=$(pid_of ended)
	stop_daemon containerd KILL
	kill -KILL "$pid"
	eventually why_is ended .exit_code 137
	start_containerd
	is_running kept
	equal "$(exec_in kept echo alive </dev/null)" alive
	not is_running ended
}

@test "containerd cleans up after a shim that was killed" {
	start c -- sleep 600
	local pid
	pid=$(pid_of c)
	kill -KILL "$(parent_of "$pid")"
	eventually not is_alive "$pid"
	eventually not is_running c
	eventually why_is c .cause lost
}

start_stuck() {
	dead_filesystem
	launch c --mount "$DEAD" --env KEEP_OUTPUT=1 --env QUIETUS_STUCK_TIMEOUT=1s -- \
		sh -c "workload hang $DEAD/x & exec sleep 600"
	eventually pgrep -r D,S -x hung-worker
	engine_kill c
	eventually why_is c .state stuck
}

# bats test_tags=short-vm
@test "a stuck container is abandoned, and cleaned up when it can die" {
	start_stuck
	equal "$(exit_code_of c)" 137
	ctr container rm c
	why_is c .state stuck
	revive_filesystem
	eventually why_is c .state exited
	eventually not test -e /run/containerd/runc/default/c
}

@test "the id of an abandoned container can be used again, though its shim was killed" {
	start_stuck
	equal "$(exit_code_of c)" 137
	ctr container rm c
	kill -KILL "$(shim_pids | head -n 1)"
	revive_filesystem
	eventually not pgrep -r D,S -x hung-worker
	equal "$(ctr run --rm --runtime io.containerd.quietus.v2 "$IMAGE" c echo again </dev/null)" again
	prints '' ls -A /run/containerd/runc/default
}

@test "with stuck_action = wait the engine waits until it has died" {
	configure 'stuck_action = wait'
	start_stuck
	is_running c
	engine_kill c
	revive_filesystem
	equal "$(exit_code_of c)" 137
}
