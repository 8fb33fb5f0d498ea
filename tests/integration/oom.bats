#!/usr/bin/env bats
# Every kind of OOM is noticed and rightly blamed, and nothing else is taken for one.

load lib/common
load lib/cgroups

export OOM_POLICY=kill

setup() { use_integration runc; }

teardown() {
	pkill -CONT -x quietus-watch || true # one that a failed test left stopped would fail all that follow
	remove_containers
	eventually remove_test_cgroups
	clean_up
}

# bats test_tags=short-vm
@test "a worker's OOM is reported with its limit, its peak and its victim" {
	before=$(metric quietus_oom_kills_total)
	SPEC_EDIT=".linux.cgroupsPath = \"/tests/${mark:=$SRANDOM}\"" start worker --memory 32 -- sh -c 'workload hog; sleep 600'
	equal "$(exit_code_of worker)" 137
	why_is worker '[.cause, .oom.limit, .oom.limit_bytes] | join(" ")' 'oom container 33554432'
	# Other tests share this kernel, which names only ten victims in five seconds.
	if [[ $THROWAWAY_HOST == vm || $(dmesg) == *"/tests/$mark,task="* ]]; then why_is worker .oom.victim hog; fi
	why_is worker '.oom.peak_bytes > 30000000 and .oom.events > 0' true
	contains "$(quietus why worker)" "at the container's memory limit of 32 MiB, so quietus killed the whole container"
	contains "$(quietus why worker)" "Raise the container's memory limit"
	metric_is quietus_oom_kills_total $((before + 1))
}

# bats test_tags=short-vm
@test "a victim's pid is its real one in the host's own PID namespace, and is left out in any other" {
	launch of-worker --memory 16 -- sh -c "($ON_CUE; exec workload hog) & wait"
	launch of-init --memory 16 -- sh -c "$ON_CUE; exec workload hog"
	local -A victims=([of-worker]=$(first_child_of "$(pid_of of-worker)") [of-init]=$(pid_of of-init))
	for name in of-worker of-init; do
		proceed $name
		eventually why_is $name '[.state, .cause] | join(" ")' 'exited oom'
		if [[ $THROWAWAY_HOST == vm ]]; then why_is $name .oom.victim_pid "${victims[$name]}"; else why_is $name .oom.victim_pid null; fi
	done
}

@test "init's own OOM, straight after its start, is the cause under every policy" {
	for policy in kill stop report; do
		start "init-$policy" --memory 16 --env "QUIETUS_OOM_POLICY=$policy" -- workload hog
		equal "$(exit_code_of "init-$policy")" 137
		why_is "init-$policy" '[.cause, .oom.kills] | join(" ")' 'oom 1'
	done
}

@test "an OOM in the last moment is reported although init exits with 0" {
	start last --memory 16 --env QUIETUS_OOM_POLICY=report -- sh -c 'workload hog; exit 0'
	equal "$(exit_code_of last)" 0
	why_is last .oom.kills 1
	contains "$(why last .message)" 'OOM killer'
}

# bats test_tags=short-vm
@test "an OOM is reported even if the cgroup is removed before the watcher can read it" {
	launch late --memory 16 -- sh -c "$ON_CUE; workload hog; exit 0"
	group=$(cgroup_of "$(pid_of late)" memory)
	watcher=$(watcher_of late)
	kill -STOP "$watcher"
	proceed late
	eventually test ! -e "$group"
	kill -CONT "$watcher"
	eventually why_is late '[.cause, .oom.kills] | join(" ")' 'oom 1'
}

# end_unseen NAME COMMAND...: the command ends the container, whose watcher wakes just as the cgroup has gone.
end_unseen() {
	local group watcher
	group=$(cgroup_of "$(pid_of "$1")" memory) watcher=$(watcher_of "$1")
	kill -STOP "$watcher"
	eventually has_printed storm ready
	"${@:2}"
	timeout 20 bash -c "while [[ -e $group ]]; do :; done; kill -CONT $watcher"
}

# A neighbour with OOM kills in such numbers that the kernel's log no longer says where each one was.
start_storm() {
	# shellcheck disable=SC2016
	start storm --memory 16 --env QUIETUS_OOM_POLICY=report -- sh -c 'dd if=/dev/zero of=/dev/shm/ballast bs=1M count=12
		for i in $(seq 12); do workload hog; done; echo ready; while :; do workload hog; usleep 20000; done'
}

@test "the same for a worker while the kernel's log is rate-limited" {
	! is_v2 || skip 'a known limit: a removed v2 cgroup leaves no evidence but the log'
	launch late --memory 16 -- sh -c "$ON_CUE; workload hog; exit 0"
	start_storm
	end_unseen late proceed late
	eventually why_is late '[.cause, .oom.kills] | join(" ")' 'oom 1'
}

@test "the same for init while the log is rate-limited, and a neighbour that is only killed is told of none" {
	launch late --memory 16 -- sh -c "$ON_CUE; exec workload hog"
	launch bystander --memory 16 -- workload hold 1
	start_storm
	end_unseen late proceed late
	end_unseen bystander engine_kill bystander
	eventually why_is late '[.cause, .oom.kills] | join(" ")' 'oom 1'
	eventually why_is bystander '[.state, .oom.kills, .oom.events] | join(" ")' 'exited 0 0'
}

@test "a neighbour under a parent's limit is told of none, even if its cgroup goes unread in such a storm" {
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/bystander"' launch bystander -- workload hold 1
	set_memory_limit "$(cgroup_of "$(pid_of bystander)" memory)/.." 24
	# shellcheck disable=SC2016
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/storm"' launch storm --env QUIETUS_OOM_POLICY=report -- \
		sh -c 'for i in $(seq 12); do workload hog; done; echo ready; sleep 600'
	eventually why_is storm '.oom.kills >= 12' true
	eventually is_asleep "$(watcher_of bystander)"
	end_unseen bystander engine_kill bystander
	eventually why_is bystander '[.state, .oom.kills] | join(" ")' 'exited 0'
}

@test "a container that exits with 0 beside a sibling's storm under their parent's limit had no OOM" {
	# It waits without forking: the kernel can kill whoever allocates while a victim's memory is being freed.
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/quiet"' launch quiet -- sh -c 'trap "exit 0" USR1; sleep 600 & echo ready; wait'
	set_memory_limit "$(cgroup_of "$(pid_of quiet)" memory)/.." 24
	watcher=$(watcher_of quiet)
	kill -STOP "$watcher"
	# shellcheck disable=SC2016
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/storm"' launch storm --env QUIETUS_OOM_POLICY=report -- \
		sh -c 'for i in $(seq 12); do workload hog; done; echo ready; sleep 600'
	end_unseen quiet kill -USR1 "$(pid_of quiet)"
	eventually why_is quiet '[.state, .cause, .oom.kills] | join(" ")' 'exited exit 0'
}

# A worker of NAME is killed in a cgroup of its own, which is gone before the watcher can look.
oom_in_removed_cgroup() {
	local group watcher worker
	group=$(cgroup_of "$(pid_of "$1")" memory)/job watcher=$(watcher_of "$1")
	worker=$(pgrep -P "$(pid_of "$1")" -x sh)
	mkdir "$group" && echo "$worker" >"$group/cgroup.procs"
	kill -STOP "$watcher"
	proceed "$1"
	# On v2 the kernel kills the whole container, and runc may then be the first to remove it.
	is_removed() { rmdir "$group" || [[ ! -e $group ]]; }
	eventually is_removed
	kill -CONT "$watcher"
}

@test "a worker's OOM in a nested cgroup that is then removed is noticed, also while the log is rate-limited" {
	for name in plain stormy; do
		launch $name --memory 16 -- sh -c "($ON_CUE; exec workload hog) & exec sleep 600"
		[[ $name == plain ]] || { start_storm && eventually has_printed storm ready; }
		oom_in_removed_cgroup $name
		equal "$(exit_code_of $name)" 137
		why_is $name '[.cause, .oom.limit, .oom.kills] | join(" ")' 'oom container 1'
	done
}

# bats test_tags=short-vm
@test "a victim is named in a cgroup whose path has a backslash" {
	[[ $THROWAWAY_HOST == vm ]] || skip "other tests use up the kernel's reports"
	sleep 5 # so do those above
	SPEC_EDIT='.linux.cgroupsPath = "/tests/a\\x2db"' start slanted --memory 16 -- sh -c 'workload hog; sleep 600'
	eventually why_is slanted '[.cause, .oom.victim] | join(" ")' 'oom hog'
}

@test "oom_policy = stop sends the stop signal first" {
	launch gentle --memory 32 --env QUIETUS_OOM_POLICY=stop -- \
		sh -c "trap 'echo stopping; exit 5' TERM; $ON_CUE; workload hog; sleep 600 & wait"
	proceed gentle
	equal "$(exit_code_of gentle)" 5
	has_printed gentle stopping
	why_is gentle .cause oom
}

@test "oom_policy = stop kills a container that outlasts its grace" {
	start stubborn --memory 32 --env QUIETUS_OOM_POLICY=stop --env QUIETUS_STOP_GRACE=300ms -- sh -c 'workload hog; sleep 600'
	equal "$(exit_code_of stubborn)" 137
	contains "$(steps_of stubborn)" 'start oom stop kill'
}

@test "oom_policy = report counts each kill and leaves the container running" {
	launch reported --memory 32 --env QUIETUS_OOM_POLICY=report -- sh -c 'workload hog; workload hog; echo ready; sleep 600'
	eventually why_is reported .oom.kills 2
	why_is reported .state running
}

@test "under CRI the default is to report" {
	OOM_POLICY='' SPEC_EDIT='.annotations = {"io.kubernetes.cri.container-type": "container"}' \
		launch pod --memory 32 -- sh -c 'workload hog; echo ready; sleep 600'
	eventually why_is pod '[.state, .oom.kills] | join(" ")' 'running 1'
}

# bats test_tags=short-vm
@test "a parent's limit is blamed on the parent, and the neighbour under it is told of none" {
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/neighbour"' launch neighbour -- workload hold 1
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/child"' launch child -- sh -c "$ON_CUE; workload hog; sleep 600"
	set_memory_limit "$(cgroup_of "$(pid_of child)" memory)/.." 48
	proceed child
	equal "$(exit_code_of child)" 137
	why_is child '[.cause, .oom.limit, .oom.limit_bytes] | join(" ")' 'oom parent 50331648'
	quietus kill --grace=0 neighbour
	why_is neighbour '[.cause, .oom.kills] | join(" ")' 'killed 0'
}

nested_limit_is_only_recorded() {
	launch "$1" --memory 256 -- sh -c "(sleep 1; $ON_CUE; exec workload hog) & sleep 600"
	pid=$(pid_of "$1")
	group=$(cgroup_of "$pid" memory)
	mkdir "$group/inner" "$group/rest"
	worker=$(first_child_of "$pid")
	while read -r member; do echo "$member" >"$group/rest/cgroup.procs" || true; done <<<"$(<"$group/cgroup.procs")"
	if is_v2; then eventually sh -c "for p in \$(cat $group/cgroup.procs); do echo \$p >$group/rest/cgroup.procs; done
		echo +memory >$group/cgroup.subtree_control"; fi
	echo "$worker" >"$group/inner/cgroup.procs"
	set_memory_limit "$group/inner" 16
	proceed "$1"
	eventually why_is "$1" '[.state, .oom.kills, .oom.limit, .oom.limit_bytes] | join(" ")' 'running 1 nested 16777216'
}

# bats test_tags=short-vm
@test "a limit that the container set inside itself is recorded and never acted on" {
	nested_limit_is_only_recorded nested
}

# bats test_tags=short-vm
@test "with memory_localevents, a kill in a nested cgroup is counted" {
	[[ $THROWAWAY_HOST == vm ]] || skip 'it needs a cgroup v2 mount of its own'
	mount -o remount,memory_localevents /sys/fs/cgroup
	mount --bind /dev/null /dev/kmsg
	run nested_limit_is_only_recorded local
	umount --lazy /dev/kmsg
	mount --options-mode ignore -o remount,nsdelegate,memory_recursiveprot /sys/fs/cgroup
	equal "$status" 0
}

@test "without the kernel's log, the counters alone place the blame" {
	mount --bind /dev/null /dev/kmsg
	start own --memory 16 -- sh -c 'workload hog; sleep 600'
	nested_limit_is_only_recorded inside
	umount --lazy /dev/kmsg
	eventually why_is own '[.cause, .oom.limit, (.oom.victim // "hog") == "hog"] | join(" ")' 'oom container true'
}

# bats test_tags=short-vm
@test "the host's OOM is blamed on the host" {
	[[ $THROWAWAY_HOST == vm ]] || skip 'it needs a kernel of its own'
	launch unlimited -- sh -c '(echo 1000 >/proc/self/oom_score_adj; exec workload hold 64); sleep 600'
	echo f >/proc/sysrq-trigger
	equal "$(exit_code_of unlimited)" 137
	why_is unlimited '[.cause, .oom.limit] | join(" ")' 'oom host'
}

@test "with the v1 OOM killer disabled, hanging at the limit counts as an OOM" {
	! is_v2 || skip 'v2 cannot disable the OOM killer'
	for policy in kill report; do
		SPEC_EDIT='.linux.resources.memory.disableOOMKiller = true' start "hang-$policy" --memory 16 \
			--env QUIETUS_STUCK_TIMEOUT=1s --env QUIETUS_OOM_POLICY=$policy -- workload hog
	done
	equal "$(exit_code_of hang-kill)" 137
	why_is hang-kill '[.cause, .oom.limit, .oom.events > 0] | join(" ")' 'oom container true'
	eventually has_step hang-report oom-hang
	why_is hang-report '[.state, .oom.kills] | join(" ")' 'running 0'
}

# bats test_tags=short-vm
@test "reaching the limit with nobody to kill shows as oom.events alone" {
	[[ $THROWAWAY_HOST == vm ]] || skip 'it needs CAP_SYS_RESOURCE, and fills the kernel log'
	SPEC_EDIT='.process.oomScoreAdj = -1000' launch immune --memory 16 -- \
		sh -c 'dd if=/dev/zero of=/dev/shm/fill bs=1M count=32 & echo ready; wait; sleep 600'
	eventually why_is immune '.oom.events > 0' true
	why_is immune '[.state, .oom.kills] | join(" ")' 'running 0'
}

# bats test_tags=short-vm
@test "thrashing that never reaches an OOM ends the container after thrash_timeout" {
	is_v2 || skip 'pressure is only reported on v2'
	for name in thrashing patient; do
		timeout=2s
		[[ $name == patient ]] && timeout=off
		SPEC_EDIT='.linux.resources.unified = {"memory.high": "16M", "memory.swap.max": "0"}' start $name \
			--env QUIETUS_THRASH_TIMEOUT=$timeout --env QUIETUS_STOP_GRACE=1s -- workload hold 128
	done
	launch calm --env QUIETUS_THRASH_TIMEOUT=1s -- workload hold 8
	eventually why_is thrashing '[.state, .cause, .oom.kills] | join(" ")' 'exited thrash 0'
	why_is patient .state running
	why_is calm .state running
}

@test "exit code 137 alone is no OOM" {
	launch pretender --memory 32 -- sh -c "$ON_CUE; exit 137"
	proceed pretender
	equal "$(exit_code_of pretender)" 137
	why_is pretender '[.cause, .oom.kills, .oom.events] | join(" ")' 'exit 0 0'
}
