#!/usr/bin/env bats
# From a container, the host's processes and cgroups cannot be seen. That makes them unknown, and never gone.
# bats file_tags=short-vm

load lib/common
load lib/gpus

setup() { use_integration wrapper && two_gpus "$ALLOW_GPUS"; }
teardown() { unplug && clean_up; }

# As in a container that has quietus's directories: its own pids, and none of the host's cgroups.
elsewhere() {
	unshare --pid --fork --mount-proc --cgroup sh -c 'mount -t tmpfs none /sys/fs/cgroup && "$@"' sh "$@"
}

read_only() { elsewhere sh -c 'mount --bind -o ro /run/quietus /run/quietus && "$@"' sh "$@"; }
stored_state() { find /run/quietus /var/lib/quietus -printf '%p %i %s %T@\n' 2>/dev/null | sort; }

without_watcher() {
	local watcher
	idle job --device "$NODES/gpu0"
	watcher=$(watcher_of job)
	kill -KILL "$watcher"
	eventually not is_alive "$watcher"
}

@test "readers in other namespaces change nothing, and tell the truth" {
	local before place
	without_watcher
	before=$(stored_state)
	for place in elsewhere read_only; do
		contains "$($place quietus metrics)" 'quietus_gpus{state="held"} 1'
		contains "$($place quietus gpu list --json | jq -c '.[0] | [.state, .owners]')" '["held",["job"]]'
		contains "$($place quietus ps)" running
		equal "$($place quietus why --json job | jq -r .state)" running
		contains "$($place quietus events)" job
		run $place quietus doctor
		contains "$output" '2 known, 1 free'
	done
	equal "$(stored_state)" "$before"
	quietus recover
}

@test "writers in other namespaces finish no run and free no GPU" {
	without_watcher
	contains "$(elsewhere quietus recover)" 'job: could not be recovered: it belongs to other PID or cgroup namespaces'
	run elsewhere quietus kill job
	equal "$status $output" '1 quietus: cannot kill job: it belongs to other PID or cgroup namespaces'
	run elsewhere quietus gpu release gpu0
	contains "$output" 'gpu0 is not free'
	why_is job .state running
	refused 'in use by job' --device "$NODES/gpu0"
	contains "$(quietus recover)" 'has one again'
}

@test "survivors in a cgroup that is out of sight keep their GPU" {
	local watcher init
	launch job --host-pid --device "$NODES/gpu0" -- sh -c 'sleep 600 & echo ready; exec sleep 600'
	watcher=$(watcher_of job) init=$(pid_of job)
	kill -STOP "$watcher"
	kill -KILL "$init"
	eventually not is_alive "$init"
	unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup && quietus recover'
	equal "$(lease_count)" 1
	kill -CONT "$watcher"
}
