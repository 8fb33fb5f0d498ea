#!/usr/bin/env bats

load lib/common

setup() { use_integration runc; }

teardown() {
	rm -f /etc/docker/daemon.json /etc/containerd/config.toml
	clean_up
}

# found STATUS TEXT: prints the fix.
found() {
	{ quietus doctor --json || true; } | jq -ner --arg status "$1" --arg text "$2" \
		'input.findings | map(select(.status == $status and (.message | contains($text))) | .fix // "")[0]'
}

exits_with() {
	run quietus doctor
	equal "$status" "$1" || { echo "$output" && false; }
}

@test "a sound host exits 0, and is told how to set up an engine" {
	exits_with 0
	equal "$(found note Docker)" 'quietus setup docker'
	found warning "no engine's config"
	quietus setup docker --default
	found ok 'as its default runtime'
	not found warning "no engine's config"
}

@test "the cgroup layout is named, and a host without cgroups is a problem" {
	if is_v2; then found ok v2; else found ok v1; fi
	run unshare --mount sh -c 'mount -t tmpfs empty /sys/fs/cgroup && quietus doctor'
	equal "$status" 1
	contains "$output" 'no cgroups are mounted'
}

@test "a kernel below the oldest supported one is a problem" {
	not found problem 'older than 4.18'
	run setarch --uname-2.6 quietus doctor
	equal "$status" 1
	contains "$output" 'this kernel is older than 4.18'
}

@test "a bad line or a missing runtime in the config is a problem" {
	configure '' 'oom_policy = maybe'
	exits_with 1
	found problem 'quietus.conf, line 2'
	configure 'runtime = absent' 'stuck_program = /gone'
	found problem 'runtime "absent"'
	found problem 'stuck_program /gone'
}

@test "a runtime entry that cannot work is a problem" {
	mkdir -p /etc/docker
	echo '{"runtimes": {"quietus": {"path": "/gone/quietus-runc"}}}' >/etc/docker/daemon.json
	contains "$(found problem 'which is missing')" 'quietus setup docker'
	echo '{"default-runtime": "quietus"}' >/etc/docker/daemon.json
	found problem 'no such runtime'
	echo '{' >/etc/docker/daemon.json
	found problem daemon.json

	rm -f /etc/containerd/config.toml
	quietus setup containerd
	sed -i '0,/SystemdCgroup = false/s//SystemdCgroup = true/' /etc/containerd/config.toml
	found problem SystemdCgroup
}

@test "dependents are listed, and one whose watcher died is a problem until its fix is run" {
	launch patient -- workload hold 1
	equal "$(quietus doctor --json | jq -r '.dependents[] | "\(.id) \(.door)"')" 'patient hook'
	exits_with 0
	contains "$output" patient
	kill -KILL "$(watcher_of patient)"
	eventually found problem 'patient is unwatched'
	exits_with 1
	sh -c "$(found problem 'patient is unwatched')"
	exits_with 0
}

@test "a container that has exited is not unwatched, for doctor as for the metrics" {
	make_bundle over sleep 600
	runc run --detach --bundle "$WORK/bundles/over" over </dev/null >/dev/null 2>&1 3>&-
	watcher=$(watcher_of over)
	mkdir "$(cgroup_of "$(why over .pid)" pids)/busy" # which keeps the record out of the history
	mount -t tmpfs none "${busy:=$(cgroup_of "$(why over .pid)" pids)/busy}"
	runc kill over KILL
	eventually why_is over .state exited
	kill -KILL "$watcher"
	eventually found note 'over has exited'
	exits_with 0
	metric_is quietus_unwatched_containers 0
	umount "$busy"
	runc delete over
	quietus recover
}

@test "a user who cannot see the host's daemon is not told that it is down" {
	quietus setup docker --default
	found ok 'as it is not running'
	run setpriv --reuid=4300 --regid=65534 --clear-groups env HOME=/nonexistent quietus doctor
	contains "$output" "only root can check the host's daemon"
	lacks "$output" 'not running'
}

@test "a stopped watcher is a problem until its fix is run" {
	launch patient -- workload hold 1
	kill -STOP "$(watcher_of patient)"
	eventually found problem 'patient is unwatched: its watcher'
	sh -c "$(found problem 'is stopped or frozen')"
	exits_with 0
}

@test "an engine that hangs is given up on, and nothing is written" {
	mkdir -p "$WORK/bin"
	# shellcheck disable=SC2016
	printf '#!/bin/sh\n[ "$1" = --version ] && exec echo containerd 1.7.0\nexec sleep 999\n' >"$WORK/bin/containerd"
	chmod +x "$WORK/bin/containerd"
	mkdir -p /var/lib/{quietus,containers} /run/quietus
	touch "$WORK/before"
	PATH=$WORK/bin:$PATH found warning 'containerd did not answer'
	not pgrep -fx 'sleep 999'
	prints '' find /etc /var/lib/quietus /var/lib/containers /run/quietus -newer "$WORK/before"
}

@test "a stuck container and its quarantined GPU are problems" {
	configure 'gpu_device = gpu0 /dev/tty61' 'stuck_timeout = 1s'
	dead_filesystem
	launch reader --mount "$DEAD" --device /dev/tty61 -- sh -c "workload hang $DEAD/file & exec sleep 999"
	run quietus kill --grace=0 reader
	equal "$(found problem 'reader is stuck')" 'quietus why reader'
	found problem 'gpu0 is quarantined'
}

@test "containers that already share a GPU are found, although quietus never saw them" {
	configure 'gpu_device = gpu0 /dev/tty61'
	STOCK=1 launch one --device /dev/tty61 -- sh -c 'exec 4</dev/tty61; sleep 999 & workload hold 1'
	found warning 'in use without a lease'
	not found warning 'shared by'
	STOCK=1 launch two --device /dev/tty61 -- sh -c 'exec 4</dev/tty61; workload hold 1'
	found warning 'gpu0 is shared by several containers'
	exits_with 0
	contains "$output" /tests/one
	contains "$output" /tests/two
}
