#!/usr/bin/env bats
# The signal before an OOM. Leaks are paced here, since on v1 one at full speed is a race: the benchmark runs that.

load lib/common
load lib/cgroups

export OOM_POLICY=kill

WARNED=(--env QUIETUS_OOM_SIGNAL=SIGUSR1 --env QUIETUS_OOM_RESERVE=48M)
# Where that puts memory.high under a limit of 96 MiB.
HIGH=$((54 << 20))

setup() { use_integration runc; }

teardown() {
	remove_containers
	[[ -z ${DATA:-} ]] || rm -r "$DATA"
	eventually remove_test_cgroups
	clean_up
}

teardown_file() { stop_engines; }

# On a disk, since the pages of a tmpfs are no cache.
make_data() { if is_v2; then DATA=$(mktemp -d -p /var/tmp); else DATA=$(mktemp -d -p /tmp); fi; }
warnings_are() { why_is "$1" .oom.warnings "$2"; }
high_is() { prints "$2" cat "$(cgroup_of "$(pid_of "$1")" memory)/memory.high"; }
scheduling_of() { ps -o class=,nice= -p "$1" | xargs; }

saves() {
	equal "$(exit_code_of "$1")" 0
	has_printed "$1" saved
	eventually why_is "$1" '[.cause, .oom.warnings, .oom.kills] | join(" ")' 'exit 1 0'
}

# bats test_tags=short-vm
@test "a job is warned in time, and that is a step, an event, a metric and a line in its log" {
	before=$(metric quietus_oom_warnings_total)
	start job --memory 96 "${WARNED[@]}" -- workload leak 10
	saves job
	has_step job oom-warning
	contains "$(quietus events)" 'sent SIGUSR1 to init with'
	metric_is quietus_oom_warnings_total $((before + 1))
	contains "$(output_of job)" 'quietus: '
	contains "$(output_of job)" 'in use of the memory limit of 96 MiB'
	why_is job '.oom.processes[0].comm' leaker
	why_is job '.oom.memory.anon_bytes > 40000000' true
}

@test "it comes through crun, the wrapper and the shim too" {
	for integration in crun wrapper ctr; do
		use_integration $integration
		start "via-$integration" --memory 96 "${WARNED[@]}" -- workload leak 10
		saves "via-$integration"
	done
}

@test "largest picks the leaking worker each time that memory has fallen and risen" {
	start pool --memory 96 "${WARNED[@]}" --env QUIETUS_OOM_SIGNAL_TO=largest -- \
		sh -c 'workload hold 12 & for i in 1 2 3; do workload leak 10; done; kill -0 $!'
	equal "$(exit_code_of pool)" 0
	eventually warnings_are pool 3
	equal "$(output_of pool | grep -cx saved)" 3
	contains "$(why pool .message)" "to the largest process, 'leaker'"
}

@test "all reaches every process" {
	start crowd --memory 96 "${WARNED[@]}" --env QUIETUS_OOM_SIGNAL_TO=all -- \
		sh -c 'trap "echo init too" USR1; workload leak 10; true'
	saves crowd
	has_printed crowd 'init too'
}

@test "page cache raises no alarm and hides no leak, and files in /dev/shm count" {
	make_data
	launch cached --memory 96 "${WARNED[@]}" --mount "$DATA" -- \
		sh -c "for i in \$(seq 12); do dd if=/dev/zero of=$DATA/\$i bs=1M count=10 conv=fsync; done; $ON_CUE; exec workload leak 10"
	warnings_are cached 0
	proceed cached
	saves cached
	start shared --memory 96 "${WARNED[@]}" -- sh -c 'dd if=/dev/zero of=/dev/shm/file bs=1M count=56; sleep 600'
	eventually warnings_are shared 1
}

@test "dentries and pages given up with MADV_FREE raise no alarm, and hide no leak" {
	make_data
	launch dentries --memory 96 "${WARNED[@]}" --mount "$DATA" -- \
		sh -c "workload dentries $DATA 130000; $ON_CUE; exec workload leak 10"
	launch freed --memory 96 "${WARNED[@]}" -- sh -c "(workload lazy 70 &) | head -1; until [ -e /dev/shm/go ]; do usleep 20000; done; exec workload leak 10"
	for name in dentries freed; do
		warnings_are $name 0
		proceed $name
		saves $name
	done
}

@test "page tables count, and so do MADV_FREE pages that are used again" {
	launch tables --memory 96 "${WARNED[@]}" -- workload tables 60
	launch reused --memory 96 "${WARNED[@]}" -- workload lazy 60 again
	eventually warnings_are tables 1
	eventually warnings_are reused 1
}

# bats test_tags=short-vm
@test "a pod's limit is warned of, whoever fills it, but not to a container that holds next to nothing" {
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/steady"' launch steady "${WARNED[@]}" -- workload hold 36
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/small"' launch small "${WARNED[@]}" -- workload hold 1
	set_memory_limit "$(cgroup_of "$(pid_of steady)" memory)/.." 112
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/job"' start job --memory 160 "${WARNED[@]}" -- workload hold 32
	eventually warnings_are job 1
	eventually warnings_are steady 1
	contains "$(why job .message)" "of a parent cgroup's memory limit of 112 MiB, "
	warnings_are small 0
}

@test "a leak under a pod's limit is warned in time" {
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/neighbour"' launch neighbour -- workload hold 56
	set_memory_limit "$(cgroup_of "$(pid_of neighbour)" memory)/.." 128
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/leaker"' start leaker --memory 128 "${WARNED[@]}" -- workload leak 10
	saves leaker
}

# bats test_tags=short-vm
@test "huge pages count where the host charges them" {
	{ is_v2 && [[ $THROWAWAY_HOST == vm ]]; } || skip 'it needs cgroup v2, and a kernel of its own'
	echo 32 >/proc/sys/vm/nr_hugepages
	mount -o remount,memory_hugetlb_accounting /sys/fs/cgroup
	start huge --memory 96 "${WARNED[@]}" --env QUIETUS_OOM_SIGNAL_TO=largest -- \
		sh -c 'workload hold 8 & workload hugetlb 56; sleep 600'
	eventually warnings_are huge 1
	contains "$(why huge .message)" "to the largest process, 'hugetlb'"
}

# bats test_tags=short-vm
@test "a container whose huge pages come and go is not put to sleep each time" {
	is_v2 || skip 'it needs cgroup v2'
	grep -qF '[always]' /sys/kernel/mm/transparent_hugepage/enabled || skip 'it needs transparent huge pages'
	# shellcheck disable=SC2016
	WAIT=60 launch cycling --memory 96 "${WARNED[@]}" -- \
		sh -c 'for i in $(seq 15); do dd if=/dev/zero of=/dev/null bs=70M count=1; done; echo ready; sleep 600'
	# The kernel tries to reclaim 17 times before each sleep, and counts each.
	(($(awk '$1 == "high" { print $2 }' "$(cgroup_of "$(pid_of cycling)" memory)/memory.events") < 4 * 17))
	why_is cycling '.oom.warnings > 1' true
}

@test "a container that ignores it is warned once, uses its whole limit and then meets its policy" {
	launch deaf --memory 96 "${WARNED[@]}" -- sh -c "workload hold 84 & until [ -e /dev/shm/go ]; do usleep 20000; done; workload hog"
	eventually warnings_are deaf 1
	proceed deaf
	equal "$(exit_code_of deaf)" 137
	eventually why_is deaf '[.cause, .oom.warnings, .oom.limit_bytes] | join(" ")' "oom 1 $((96 << 20))"
}

@test "it follows a limit that is lowered, raised or given late, without waiting for a check" {
	configure 'check_interval = 1h'
	for limits in 512:96 64:160 0:96; do
		name=from-${limits%:*} bytes=$((${limits#*:} << 20))
		launch "$name" --memory "${limits%:*}" "${WARNED[@]}" -- sh -c "$ON_CUE; exec workload leak 10"
		runc update --memory $bytes --memory-swap $bytes "$name"
		proceed "$name"
		saves "$name"
		contains "$(why "$name" .message)" "limit of ${limits#*:} MiB"
	done
}

@test "no limit, or no room for the reserve, is said in the log, and a bad value is refused" {
	start unlimited "${WARNED[@]}" -- sleep 600
	eventually has_printed unlimited 'while the container has no memory limit'
	eventually has_step unlimited cannot-warn
	runc update --memory $((32 << 20)) --memory-swap $((32 << 20)) unlimited
	eventually has_printed unlimited 'is 48 MiB of a memory limit of 32 MiB'
	not start bad --memory 32 --env QUIETUS_OOM_RESERVE=100% -- true
	contains "$(output_of bad)" "QUIETUS_OOM_RESERVE cannot be '100%'"
}

@test "observing sends nothing" {
	configure 'mode = observe'
	start watched --memory 96 "${WARNED[@]}" -- workload leak 10
	equal "$(exit_code_of watched)" 137
	eventually has_step watched would-warn
	warnings_are watched 0
}

@test "a new watcher warns a container that is still to be warned, and no other" {
	launch before --memory 96 "${WARNED[@]}" -- sh -c "$ON_CUE; exec workload leak 10"
	launch after --memory 96 "${WARNED[@]}" -- workload hold 60
	eventually warnings_are after 1
	for name in before after; do
		watcher=$(watcher_of $name)
		kill -KILL "$watcher"
		eventually not is_alive "$watcher"
	done
	quietus recover
	proceed before
	saves before
	eventually has_step after rearm
	warnings_are after 1
}

@test "only a supervisor that warns is hurried, and nothing that it starts" {
	launch plain --memory 96 -- workload hold 1
	launch warned --memory 96 "${WARNED[@]}" -- workload hold 1
	usual=$(scheduling_of $$)
	prints "$usual" scheduling_of "$(watcher_of plain)"
	lacks "$(descriptors_of "$(watcher_of plain)")" inotify
	[[ $(scheduling_of "$(watcher_of warned)") == @(RR -|TS -20) ]]

	# The kernel alone would put a child at nice 0.
	use_integration ctr
	pgrep --lightweight --exact containerd | xargs renice -n 3 -p
	launch shimmed --memory 96 "${WARNED[@]}" -- workload hold 1
	[[ $(scheduling_of "$(parent_of "$(pid_of shimmed)")") == @(RR -|TS -20) ]]
	prints 'TS 3' scheduling_of "$(pid_of shimmed)"
	prints '3 0 0' ctr task exec --exec-id e shimmed cut -d' ' -f19,40,41 /proc/self/stat
}

# bats test_tags=short-vm
@test "memory.high comes back when it is reset, yields to another's, and goes with a watcher that dies" {
	is_v2 || skip 'it needs cgroup v2'
	launch held --memory 96 "${WARNED[@]}" -- workload hold 1
	high=$(cgroup_of "$(pid_of held)" memory)/memory.high
	high_is held $HIGH
	echo $((80 << 20)) >"$high"
	quietus recover
	guard=$(pgrep -x quietus-guard)
	kill -KILL "$guard"
	eventually not is_alive "$guard"
	eventually pgrep --runstates S -x quietus-guard
	high_is held $((80 << 20))
	echo max >"$high"
	eventually high_is held $HIGH
	kill -KILL "$(watcher_of held)"
	eventually high_is held max
	quietus recover
	high_is held $HIGH
}

# bats test_tags=short-vm
@test "it survives systemd's reload" {
	has_systemd || skip 'it needs systemd'
	configure 'check_interval = 1h'
	use_integration podman
	for PODMAN_RUNTIME in /usr/bin/runc /usr/bin/crun; do
		launch "${PODMAN_RUNTIME##*/}" --memory 96 "${WARNED[@]}" -- sh -c "$ON_CUE; exec workload leak"
		systemctl daemon-reload
		proceed "${PODMAN_RUNTIME##*/}"
		saves "${PODMAN_RUNTIME##*/}"
	done
}

# bats test_tags=short-vm
@test "a container that needs the reserve for its page cache gets it, and is not stopped for thrashing" {
	is_v2 || skip 'it needs cgroup v2'
	make_data
	dd if=/dev/zero of="$DATA/file" bs=1M count=40 oflag=direct
	launch reader --memory 96 "${WARNED[@]}" --env QUIETUS_THRASH_TIMEOUT=1s --mount "$DATA" -- \
		sh -c "workload hold 40 & workload reread $DATA/file"
	eventually high_is reader max
	why_is reader '[.state, .oom.warnings] | join(" ")' 'running 0'
}
