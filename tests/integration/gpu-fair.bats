#!/usr/bin/env bats
# Whose turn it is, and what a waiter outlasts. tests/unit/test_gpu_order.c has the finer points of the order.
# shellcheck disable=SC2016

load lib/common
load lib/cgroups
load lib/gpus
load lib/jobs

HOLD=(sh -c 'echo started; exec sleep 600')

setup() { use_integration wrapper && two_gpus "$LAB_GROUP" && cd /; }
teardown() { unplug && clean_up; }
teardown_file() { stop_engines; }

# hold and enqueue NAME USER OPTION...: a job that runs, and one that waits. Its pid is then $!.
hold() { submit "$@" -- "${HOLD[@]}" && eventually has_said "$1" started; }
enqueue() { submit "$@" -- "${HOLD[@]}" && eventually has_said "$1" waiting; }
root_processes() { pgrep --count -u 0 '^quietus'; }

@test "a sweep goes behind somebody who holds fewer, keeps its own order, and costs root one process a job" {
	hold first games && first=$!
	hold second games && second=$!
	enqueue third games
	eventually not pgrep -x quietus-launch
	before=$(root_processes)
	enqueue fourth games
	enqueue other bin && other=$!
	eventually prints $((before + 2)) root_processes
	has_said other 'place 1 in the queue'
	kill "$first"
	eventually has_said other started
	kill "$second"
	eventually has_said third started
	state_is fourth waiting
	kill "$other"
	eventually has_said fourth started
	prints 1 grep -c waiting "$WORK/fourth.log"
}

@test "only a short job may use a GPU that is kept for a large one" {
	hold holder bin && holder=$!
	enqueue large games --gpus=2
	for option in --name=unlimited --time=1h; do
		run as daemon quietus run --wait=0 "$option" true
		contains "$status $output" '125 quietus: 1 GPU asked for'
	done
	as daemon quietus run --wait=0 --time=1m true
	kill "$holder"
	eventually has_said large started
}

@test "jobs share a GPU if both ask to" {
	QUIETUS_GPU_MODE=shared hold first games --gpus=device=gpu0
	QUIETUS_GPU_MODE=shared hold second bin --gpus=device=gpu0
	users_are games+bin,
	run as daemon quietus run --wait=0 --gpus=device=gpu0 true
	contains "$status $output" '125 quietus: GPU gpu0 is held: shared by'
}

# suspended_waiter_is_passed SUSPEND RESUME
suspended_waiter_is_passed() {
	hold holder bin --gpus=2 && holder=$!
	enqueue sleeper games --gpus=2 && sleeper=$!
	"$1"
	kill "$holder"
	hold other daemon --gpus=2 && other=$!
	contains "$(quietus why sleeper)" 'it is suspended'
	"$2"
	kill "$other"
	eventually has_said sleeper started
}

@test "a stopped waiter gets no GPU, and keeps its place" {
	stop_it() { kill -STOP "$sleeper"; }
	resume_it() { kill -CONT "$sleeper"; }
	suspended_waiter_is_passed stop_it resume_it
}

@test "nor does a frozen one" {
	if is_v2; then icebox=/sys/fs/cgroup/icebox; else icebox=/sys/fs/cgroup/freezer/icebox; fi
	freeze_it() { mkdir "$icebox" && echo "$sleeper" >"$icebox/cgroup.procs" && freeze "$icebox" && eventually is_frozen "$icebox"; }
	thaw_it() { thaw "$icebox" && echo "$sleeper" >"${icebox%/*}/cgroup.procs" && rmdir "$icebox"; }
	suspended_waiter_is_passed freeze_it thaw_it
}

@test "a waiter outlasts a disabled GPU, a typo in the config and a busy lock" {
	hold holder bin && holder=$!
	enqueue patient games --gpus=2
	quietus gpu disable gpu0 gpu1
	configure 'gpu_devise = gpu0'
	kill "$holder"
	# The waiter stores that it is blocked once it has seen both.
	eventually compgen -G '/run/quietus/gpu-queue/+([0-9]).+([0-9]).2.*'
	two_gpus "$LAB_GROUP"
	flock /run/quietus/gpus sh -c 'quietus gpu enable gpu0 gpu1 && sleep 3'
	eventually has_said patient started
}

@test "a changed limit applies to those who wait" {
	two_gpus "$LAB_GROUP" 'gpu_user_limit = 1'
	hold first games
	enqueue second games
	two_gpus "$LAB_GROUP" 'gpu_time_limit = 1h'
	eventually has_said second started
	contains "$(quietus why second)" 'of 1h (gpu_time_limit)'
}

@test "on a terminal a wait is one line, which fits and is cleared" {
	hold holder bin --gpus=2
	run python3 - $! <<-'END'
		import os, pty, sys
		pid, terminal = pty.fork()
		if pid == 0:
		    os.execvp("quietus", ["quietus", "run", "echo", "ran"])
		said = os.read(terminal, 1000)
		os.kill(int(sys.argv[1]), 15)
		while b"ran\r\n" not in said:
		    said += os.read(terminal, 1000)
		_, first, *_, last = said.decode().split("\r\033[K")
		print(first, said.count(b"\n"), last.strip(), sep="|")
	END
	equal "$output" 'quietus: waiting at place 1 in the queue: 1 GPU asked for, but 0 of 2 free|1|ran'
}
