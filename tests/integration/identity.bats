#!/usr/bin/env bats
# quietus acts on the container that was meant, and only when it is provably doomed.

load lib/common
load lib/cgroups
load lib/state

setup() { use_integration runc; }

teardown() {
	[[ ! -d $WORK/other-root/twin ]] || runc --root "$WORK/other-root" delete --force twin
	remove_containers
	eventually remove_test_cgroups
	clean_up
}

# A second container named twin, under another root. Its pid is left in $other.
start_namesake() {
	make_bundle namesake workload hold 1
	bare_runtime --root "$WORK/other-root" run -d --bundle "$WORK/bundles/namesake" --pid-file "$WORK/other.pid" twin \
		</dev/null >/dev/null 2>&1 3>&-
	other=$(<"$WORK/other.pid")
}

# The watcher has then dealt with every request that was sent before.
has_caught_up() { quietus recover >/dev/null && eventually is_asleep "$1"; }

@test "a process whose threads each start the next and exit is healthy at every check" {
	launch relay -- workload relay
	watcher=$(watcher_of relay)
	control=$(echo /run/quietus/containers/relay/*.control)
	python3 -c 'import os, sys
fifo = os.open(sys.argv[1], os.O_WRONLY)
for _ in range(int(sys.argv[2])):
    os.write(fifo, bytes(8))
    os.sched_yield()' "$control" $((30000 / PATIENCE / PATIENCE))
	has_caught_up "$watcher"
	why_is relay '[.state, .steps[].step] | join(" ")' 'running start'
	kill -KILL "$(pid_of relay)"
	eventually why_is relay .state exited
}

@test "one id under two roots is listed twice, and either can be chosen" {
	launch twin -- workload hold 1
	start_namesake
	for command in why 'kill --grace=0'; do
		# shellcheck disable=SC2086
		run quietus $command twin
		equal "$status" 1
		contains "$output" "twin@$WORK/bundles/twin (pid $(pid_of twin))"
		contains "$output" "twin@$WORK/bundles/namesake (pid $other)"
	done
	why_is "twin@$other" .bundle "$WORK/bundles/namesake"
	quietus kill --grace=0 "twin@$WORK/bundles/namesake"
	not is_alive "$other"
	why_is twin '[.state, .pid] | join(" ")' "running $(pid_of twin)"
	why_is "twin@$WORK/bundles/namesake" .cause killed
}

@test "the wrapper's forced delete spares what the hooks admitted under another root" {
	start_namesake
	run quietus-runc delete --force twin
	has_caught_up "$(watcher_of twin)"
	why_is twin '[.state, .cause] | join(" ")' 'running '
	is_alive "$other"
}

@test "a relative --root means the directory that it names" {
	mkdir -p "$WORK"/{here,there}
	INTEGRATION=wrapper make_bundle twin workload hold 1
	ln -sfn ../other-root "$WORK/here/root" && mkdir -p "$WORK/other-root"
	(cd "$WORK/here" && quietus-runc --root root run -d --bundle "$WORK/bundles/twin" twin </dev/null >/dev/null 2>&1 3>&-)
	(cd "$WORK/there" && quietus-runc --root root delete --force twin) || true
	has_caught_up "$(watcher_of twin)"
	why_is twin '[.state, .cause] | join(" ")' 'running '
}

@test "a process that takes over the pid of a dead launcher stays in its cgroup" {
	configure 'stuck_program = /bin/true'
	launch paged -- workload hold 1
	watcher=$(watcher_of paged) launcher=$(pgrep -r S -x quietus-launch)
	eventually grep -q quietus-watchers "/proc/$launcher/cgroup"
	kill -KILL "$launcher"
	eventually test ! -e "/proc/$launcher"
	background "$TOOLS/workload" usurp "$launcher" >"$WORK/usurper.log"
	eventually grep -q ready "$WORK/usurper.log"
	group=/sys/fs/cgroup/systemd/tests/bystander
	! is_v2 || group=/sys/fs/cgroup/tests/bystander
	mkdir "$group" && echo "$launcher" >"$group/cgroup.procs"
	before=$(<"/proc/$launcher/cgroup")
	remove paged
	eventually not is_alive "$watcher"
	after=$(<"/proc/$launcher/cgroup")
	kill -KILL "$launcher"
	equal "$after" "$before"
}

@test "recover leaves the cgroup link of a run that waits for a GPU" {
	configure 'gpu_device = gpu0 /dev/fuse' 'gpu_wait = 5m'
	launch holder --device /dev/fuse -- workload hold 1
	background start waiter --device /dev/fuse -- workload hold 1
	eventually compgen -G '/run/quietus/gpu-queue/*'
	quietus recover
	contains "$(find /run/quietus/cgroups -type l -printf '%l\n')" /waiter
	remove holder
	eventually has_printed waiter ready
}

# nest GROUP LEVELS PID: moves the process that many cgroups further down, each with a name of 250 bytes.
nest() {
	local level
	(
		cd "$1" || exit
		for ((level = 0; level < $2; level++)); do mkdir -p "$LONG" && cd -P "$LONG" 2>/dev/null || exit; done
		echo "$3" >cgroup.procs
	)
}
LONG=$(printf 'd%.0s' {1..250})

@test "a sweep finds a process whose cgroup path is long, or longer than /proc can show" {
	configure 'kill_method = loop' 'stuck_timeout = 2s'
	launch deep --host-pid -- sh -c 'sleep 601 & sleep 602 & echo ready; exec sleep 600'
	init=$(pid_of deep)
	eventually pgrep -P "$init" -xf 'sleep 602'
	near=$(pgrep -P "$init" -xf 'sleep 601') far=$(pgrep -P "$init" -xf 'sleep 602')
	groups=("$(cgroup_of "$init" freezer)")
	is_v2 || groups+=(/sys/fs/cgroup/unified/tests/deep)
	for group in "${groups[@]}"; do
		[[ -d $group ]] || continue
		nest "$group" 6 "$near"
		nest "$group" 18 "$far"
	done
	runtime=$(parent_of "$init")
	kill -KILL $((runtime)) # which would sweep too
	quietus kill --grace=0 deep
	not is_alive "$near"
	not is_alive "$far"
	runc delete deep
}

@test "a container whose own cgroup path is long is watched" {
	SPEC_EDIT=".linux.cgroupsPath = \"/tests$(printf "/$LONG%.0s" {1..12})\"" \
		start long --memory 16 --env QUIETUS_OOM_POLICY=kill -- sh -c 'workload hog; sleep 600'
	equal "$(exit_code_of long)" 137
	why_is long .cause oom
}

@test "a bundle's path that a record cannot hold is named, and the container starts" {
	bundle=$WORK/bundles$(printf "/$LONG%.0s" {1..5})
	make_bundle far true
	mkdir -p "$bundle" && cp "$WORK/bundles/far/config.json" "$bundle"
	runc run --bundle "$bundle" far </dev/null 3>&-
	contains "$(quietus events far)" "the path of its bundle is longer than 1023 bytes"
}

@test "a container in 500 groups is seen to have been killed" {
	configure 'stuck_timeout = 1s' 'check_interval = 100ms'
	dead_filesystem
	SPEC_EDIT='.process.user.additionalGids = [range(1000000000; 1000000500)]' \
		launch grouped --mount "$DEAD" -- workload hang "$DEAD/x"
	eventually grep -q request_wait "/proc/$(pid_of grouped)/wchan"
	kill -KILL "$(pid_of grouped)"
	eventually why_is grouped .state stuck
	revive_filesystem
}
