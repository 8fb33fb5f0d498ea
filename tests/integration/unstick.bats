#!/usr/bin/env bats
# A dead FUSE mount is aborted only on proof, and only with consent if others have it.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034

load lib/common
load lib/cgroups
load lib/survivors

OWN=/dev/shm

setup() {
	use_integration runc
	configure 'stuck_timeout = 1s' 'check_interval = 100ms'
}

teardown() {
	local name
	for name in ${SERVING:-}; do quietus kill --grace=0 "$name" || quietus unstick --force "$name" || true; done
	if [[ -n ${OTHER:-} ]]; then kill -KILL "$OTHER_SERVER" && umount --lazy "$OTHER"; fi
	clean_up
}

# serve NAME [OPTION...] -- COMMAND...: the container mounts $OWN, and COMMAND keeps the connection open.
serve() {
	local options=()
	SERVING+=" $1"
	while [[ $1 != -- ]]; do options+=("$1") && shift; done
	SPEC_EDIT='.process.capabilities[] += ["CAP_SYS_ADMIN"] | del(.process.capabilities.ambient)' \
		launch "${options[@]}" --device /dev/fuse -- workload deadfs $OWN "${@:2}"
}

worker_of() { first_child_of "$(pid_of "$1")"; }
waits_for_fuse() { grep -q 'request_wait\|fuse_' "/proc/$(worker_of "$1")/wchan"; }
connection_at() { awk -v point="$2" '$5 == point && / - fuse/ { sub("0:", "", $3); print $3 }' "/proc/$1/mountinfo"; }
is_aborted() { [[ $(stat -f "$1" 2>&1) == *'not connected'* ]]; }

two_dead_filesystems() {
	dead_filesystem
	OTHER=$DEAD OTHER_SERVER=$DEAD_SERVER
	dead_filesystem
}

@test "a container's own mount is aborted before the container counts as stuck" {
	before=$(grep -c fusectl "/proc/$$/mountinfo" /proc/filesystems)
	serve own -- workload hang $OWN/x
	eventually waits_for_fuse own
	# After stuck_timeout, the search and the exit get a second each. Only a slow machine needs more.
	excusable=$(date --utc --date='2 seconds' +%FT%T.%3NZ)
	quietus kill --grace=0 own || true
	eventually why_is own .state exited
	has_step own unstick
	why_is own "[.steps[] | select(.step == \"stuck\" and .at < \"$excusable\")] | length" 0
	prints "$before" grep -c fusectl "/proc/$$/mountinfo" /proc/filesystems
}

@test "so is one that a process waits on in its exit, where it has no descriptors" {
	serve closing -- workload behead $OWN/file
	eventually prints $'ready\nready' output_of closing
	quietus kill --grace=0 closing || true
	eventually why_is closing .state exited
	has_step closing unstick
}

@test "the shim aborts it too" {
	use_integration ctr
	serve shimmed --option --cap-add=CAP_SYS_ADMIN -- workload hang $OWN/x
	eventually waits_for_fuse shimmed
	engine_kill shimmed
	eventually why_is shimmed .state exited
	has_step shimmed unstick
	remove shimmed
	stop_engines
}

@test "with unstick off, in observe mode or with a broken config, it is left to the command" {
	number=0
	for line in 'unstick = off' 'mode = observe' 'unstik = off'; do
		configure 'stuck_timeout = 1s' 'check_interval = 100ms' "$line"
		name=left$((number++))
		serve $name -- workload hang $OWN/x
		eventually waits_for_fuse $name
		connection=$(connection_at "$(pid_of $name)" $OWN)
		gets_stuck $name
		run quietus unstick --dry-run $name
		equal "$status" 3
		contains "$output" "waits on FUSE connection $connection,"
		contains "$output" 'Would abort it.'
		not has_step $name unstick
		quietus unstick $name
		why_is $name .state exited
		has_step $name unstick
	done
}

@test "whoever outside has the container's mount is listed, and keeps it from being aborted" {
	serve visited -- head -c 1 $OWN/file
	eventually waits_for_fuse visited
	init=$(pid_of visited)
	background env --chdir="/proc/$init/root$OWN" sleep 600
	resident=$!
	background "$TOOLS/workload" behead "/proc/$init/root$OWN/file" >"$WORK/reader.log"
	reader=$!
	eventually grep -q ready "$WORK/reader.log"
	background nsenter --target "$init" --mount /bin/sleep 600
	visitor=$!
	for pid in $resident $visitor; do eventually grep -qx sleep "/proc/$pid/comm"; done
	gets_stuck visited
	run quietus unstick visited
	equal "$status" 3
	contains "$output" "process $resident (sleep), which has its working directory on it"
	contains "$output" "process $reader (workload), which has a file on it open"
	contains "$output" "process $visitor (sleep), which has it in its mount namespace, at $OWN"
	not has_step visited unstick
	quietus unstick --force visited
}

@test "a mount that is served from outside is not the container's own" {
	SERVING=served
	launch served --device /dev/fuse -- sh -c "echo ready; until grep -q deadfs /proc/mounts; do usleep 20000; done
		workload hang $OWN/x & wait"
	background nsenter --target "$(pid_of served)" --mount /bin/workload deadfs $OWN >"$WORK/server.log"
	server=$!
	eventually grep -q ready "$WORK/server.log"
	eventually waits_for_fuse served
	gets_stuck served
	run quietus unstick served
	equal "$status" 3
	contains "$output" "process $server (workload), which"
	contains "$(why served .advice)" "served by process $server (workload), not mounted on the host"
}

@test "of two dead mounts of the host, --force aborts the one that is waited on, however it is reached" {
	for way in path link relative descriptor; do
		two_dead_filesystems
		background "$TOOLS/workload" hang "$OTHER/x" >/dev/null
		bystander=$!
		case $way in
		path) script="workload hang $OTHER/../${DEAD##*/}/x" ;;
		link) script="ln -s $DEAD /dev/shm/link; workload hang /dev/shm/link/x" ;;
		relative) script="cd $DEAD; workload hang x" ;;
		descriptor) script="echo ready; cat $DEAD/file >/dev/null" ;;
		esac
		launch $way --mount "$OTHER" --mount "$DEAD" -- sh -c "$script & wait"
		eventually waits_for_fuse $way
		eventually grep -q request_wait "/proc/$bystander/wchan"
		gets_stuck $way
		# An older kernel does not say which of the two servers has which connection.
		server=''
		if grep -qs fuse_connection "/proc/$DEAD_SERVER"/fdinfo/*; then server=", served by process $DEAD_SERVER (workload)"; fi
		contains "$(why $way .advice)" \
			"\`quietus unstick $way\` to abort FUSE connection $(connection_at $$ "$DEAD")$server, mounted at $DEAD on the host"
		for options in '' '--force --dry-run'; do
			# shellcheck disable=SC2086
			run quietus unstick $options $way
			equal "$status" 3
			contains "$output" "whatever uses $DEAD on the host"
			lacks "$output" "$OTHER"
			not is_aborted "$DEAD"
		done
		quietus unstick --force $way
		why_is $way .state exited
		is_aborted "$DEAD"
		not is_aborted "$OTHER"
		umount --lazy "$DEAD" "$OTHER"
		kill -KILL "$OTHER_SERVER"
		DEAD_SERVER='' OTHER=''
	done
}

@test "where either of two mounts could be the one, even --force aborts neither" {
	two_dead_filesystems
	background "$TOOLS/workload" hang "$OTHER/x" >/dev/null
	eventually grep -q request_wait "/proc/$!/wchan"
	launch unsure --mount "$OTHER" --mount "$DEAD" -- workload behead "$DEAD/file"
	gets_stuck unsure
	run quietus unstick --force --dry-run unsure
	contains "$output" "may wait on FUSE connection $(connection_at $$ "$DEAD"),"
	lacks "$output" 'Would abort'
	run quietus unstick --force unsure
	equal "$status" 3
	contains "$output" 'cannot confirm that it waits'
	not is_aborted "$DEAD"
	not is_aborted "$OTHER"
}

# sends NAME REDIRECTION: its sendfile() hangs with the lock of that output's pipe, in which a line waits.
sends() {
	launch "$1" --mount "$DEAD" -- sh -c "$ON_CUE; exec $2; echo unread; exec cat $DEAD/file"
	init=$(pid_of "$1")
	readers=$(parent_of "$init")
	readers+=" $(pgrep -x -P "$readers" quietus-relay | xargs)"
	# shellcheck disable=SC2086
	kill -STOP $readers || true
	touch "/proc/$init/root/dev/shm/go"
	eventually grep -q request_wait "/proc/$init/wchan" || init=''
	# shellcheck disable=SC2086
	kill -CONT $readers || true
	[[ -n $init ]]
}

@test "the shim abandons a container whose sendfile() keeps the lock of its output" {
	use_integration ctr
	for stream in 1 2; do
		dead_filesystem
		sends "sender$stream" ">&$stream"
		timeout 20 ctr --address "$WORK/containerd.sock" task kill -s KILL "sender$stream"
		equal "$(exit_code_of "sender$stream")" 137
		why_is "sender$stream" .state stuck
		# The logger's input has ended.
		eventually not pgrep -x quietus-log
		revive_filesystem
	done
	contains "$(output_of sender1)" 'quietus: '
	remove_containers
	stop_engines
}

@test "a watcher goes on though a sendfile() keeps the lock of the container's log" {
	dead_filesystem
	memory='' host_pid='' variables=() devices=() mounts=("$DEAD")
	make_bundle locker sh -c "exec cat $DEAD/file >&2"
	echo 'runc locker' >>"$WORK/containers"
	mkfifo "$WORK/locker.fifo"
	exec {fifo}<>"$WORK/locker.fifo"
	runc run -d -b "$WORK/bundles/locker" --pid-file "$WORK/locker.pid" locker </dev/null >/dev/null 2>&"$fifo" 3>&-
	eventually grep -q request_wait "/proc/$(<"$WORK/locker.pid")/wchan"
	gets_stuck locker
	revive_filesystem
	eventually why_is locker .state exited
	touch "$WORK/bundles/locker/status"
}

@test "a running container and a wrong command line are refused" {
	dead_filesystem
	launch alive --mount "$DEAD" -- sh -c "workload hang $DEAD/x & wait"
	eventually waits_for_fuse alive
	run quietus unstick --force alive
	equal "$status $output" '1 quietus: alive is running, not stuck; to end it, run `quietus kill alive`'
	not is_aborted "$DEAD"
	run quietus unstick
	equal "$status" 2
	run quietus unstick nobody
	equal "$status" 1
}
