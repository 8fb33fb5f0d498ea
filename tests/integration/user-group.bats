#!/usr/bin/env bats
# Members of user_group read, and gain nothing else.
# shellcheck disable=SC2016

load lib/common
load lib/gpus
load lib/jobs

ACCESS=(python3 -c "$(<"$BATS_TEST_DIRNAME/lib/access.py")")
MEMBER=(setpriv --reuid=4300 --regid=65534 --groups=4301)
STRANGER=(setpriv --reuid=4302 --regid=65534 --clear-groups)

setup() {
	use_integration runc
	configure 'user_group = 4301' 'gpu_device = gpu0 /dev/tty41'
}

teardown() { rm -f /run/docker.sock && unplug && clean_up; }

needs_root() {
	run "$@"
	contains "$status $output" '4 quietus: '
}

@test "a member reads what root reads, and a stranger nothing" {
	launch job --device /dev/tty41 -- workload hold 1
	for command in 'ps --all --json' 'why --json job' 'events job' metrics 'gpu list --json' 'gpu --json'; do
		read -ra words <<<"$command"
		prints "$(quietus "${words[@]}")" "${MEMBER[@]}" quietus "${words[@]}"
		needs_root "${STRANGER[@]}" quietus "${words[@]}"
		contains "$output" "not in the group '4301'"
	done
	needs_root "${STRANGER[@]}" env _QUIETUS_ACCESS_PERSON=0 quietus ps
}

# everything_for NAME COMMAND...: all that the commands which read tell of a run, in every form.
everything_for() {
	local command
	for command in "why $1" 'ps --all' events 'gpu list' 'gpu usage'; do
		# shellcheck disable=SC2086
		"${@:2}" quietus $command && "${@:2}" quietus $command --json || return
	done
	"${@:2}" quietus metrics
}

# only_owner_sees NAME SECRET: the run is user 4303's.
only_owner_sees() {
	local said
	said=$(everything_for "$1" "${MEMBER[@]}")
	contains "$said" hung-worker
	lacks "$said" "$2"
	contains "$(as 4303 quietus why "$1")" "$2"
	contains "$(quietus why "$1")" "$2"
}

@test "the paths that a job waits on are shown to its owner and to root, and to no other member" {
	configure "$LAB_GROUP" 'gpu_device = gpu0 /dev/tty41' 'stuck_timeout = 1s' 'unstick = off'
	dead_filesystem
	submit hung 4303 -- sh -c "$TOOLS/workload hang $DEAD/hunter2 & wait"
	eventually why_is hung '.waiting_tasks | length' 1
	only_owner_sees hung "$DEAD"
	run quietus kill --grace=0 hung
	equal "$status" 3
	only_owner_sees hung "$DEAD"
	contains "$(as 4303 quietus events hung)" "$DEAD"
	contains "$("${MEMBER[@]}" quietus why hung)" 'sudo quietus why job-'
	run "${MEMBER[@]}" quietus run --wait=0 true
	contains "$output" stuck
	lacks "$output" "$DEAD"
	revive_filesystem
	eventually nothing_is_left
	only_owner_sees hung "$DEAD"
}

@test "a container's command lines are shown to a member only if they may use Docker" {
	launch secretive --memory 64 -- \
		sh -c 'a=$(head -c 12000000 /dev/zero | tr "\0" x); echo ready; workload hog; sleep 600; : hunter2'
	eventually why_is secretive '.oom.processes | any(.command // "" | contains("hunter2"))' true
	for phase in running finished; do
		said=$(everything_for secretive "${MEMBER[@]}")
		contains "$said" Largest
		lacks "$said" hunter2
		[[ $phase == finished ]] || { quietus kill --grace=0 secretive && eventually nothing_is_left; }
	done
	python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("/run/docker.sock")'
	chmod 660 /run/docker.sock
	lacks "$("${MEMBER[@]}" quietus why secretive)" hunter2
	chgrp 4301 /run/docker.sock
	contains "$("${MEMBER[@]}" quietus why secretive)" hunter2
}

@test "a member cannot kill, change the registry, write as root or open the state" {
	launch job --device /dev/tty41 -- workload hold 1
	for command in 'kill job' recover 'gpu disable gpu0' 'gpu release --force gpu0' 'setup docker'; do
		read -ra words <<<"$command"
		needs_root "${MEMBER[@]}" quietus "${words[@]}"
		needs_root "${MEMBER[@]}" "${ACCESS[@]}" command "${words[@]}"
	done
	needs_root "${MEMBER[@]}" "${ACCESS[@]}" command metrics --output=/etc/written
	run "${MEMBER[@]}" quietus metrics --output=/etc/written
	contains "$status $output" '1 quietus: cannot write /etc/written: Permission denied'
	not "${MEMBER[@]}" test -r /run/quietus -o -x /run/quietus -o -r /var/lib/quietus -o -x /var/lib/quietus
	why_is job .state running
	gpu_is gpu0 held

	background "${MEMBER[@]}" quietus events --follow >"$WORK/followed"
	client=$!
	eventually grep -q job "$WORK/followed"
	reader=$(pgrep -u root -x quietus)
	(((0x$(awk '$1 == "CapPrm:" { print $2 }' "/proc/$reader/status") & ~(1 << 1 | 1 << 19 | 1 << 40)) == 0))
	not "${MEMBER[@]}" test -r "/proc/$reader/mem"
	not "${MEMBER[@]}" kill -0 "$reader"
	"${MEMBER[@]}" kill -KILL "$client"
	eventually not is_alive "$reader"
}

@test "a member's question finishes no run" {
	launch job -- workload hold 1
	watcher=$(watcher_of job)
	kill -KILL "$watcher"
	eventually not is_alive "$watcher"
	kill -STOP "$(parent_of "$(pid_of job)" | tee "$WORK/runtime")"
	kill -KILL "$(pid_of job)"
	eventually not is_alive "$(pid_of job)"
	run "${MEMBER[@]}" quietus why job
	kill -CONT "$(<"$WORK/runtime")"
	contains "$status $output" '1 quietus: job has ended without a watcher'
}

@test "a member sees other users' holders and what NVML says" {
	two_gpus 'user_group = 4301'
	background sh -c "exec sleep 600 <$NODES/gpu0"
	eventually prints $! query_json "${MEMBER[@]}" quietus gpu list --json -- '.[0].foreign_holders[0].pid'
	plug_in nvidia
	configure 'user_group = 4301'
	nvml 00000000:0F:00.0.error 15
	contains "$("${MEMBER[@]}" quietus gpu list)" 'the driver has lost it'
}

@test "a member's probe that hangs does not hold the lock of root's" {
	launch job -- workload hold 1
	dead_filesystem
	mkdir -p /var/lib/quietus && mount --bind "$DEAD" /var/lib/quietus
	echo /var/lib/quietus >>"$WORK/plugged"
	run "${MEMBER[@]}" quietus ps
	contains "$output" '/var/lib/quietus does not answer'
	not flock --nonblock /run/quietus/containers true
	flock --nonblock /run/quietus true
	umount -l /var/lib/quietus && rm "$WORK/plugged"
}

@test "the setting counts at once, by name too, and not while the config is broken" {
	start over -- true
	eventually why_is over .state exited
	configure 'user_group = none'
	needs_root "${MEMBER[@]}" quietus why over
	configure 'user_group = nogroup'
	contains "$("${STRANGER[@]}" quietus why over)" 'over: exited'
	configure 'user_group = nogroup' 'user_grup = none'
	needs_root "${STRANGER[@]}" quietus why over
	lacks "$output" user_grup
}

@test "a member's own containers show beside the host's" {
	launch mine -- sh -c 'sleep 600 & echo ready; wait; exit 3'
	let_exit mine
	eventually nothing_is_left
	# A rootless engine needs the VM, so root's record of that run is moved to where the user's would be.
	own=$WORK/own
	mkdir -p "$own"/{run/quietus,state/quietus/history}
	mv /var/lib/quietus/history/*-mine "$own/state/quietus/history"
	mv /run/quietus/events "$own/run/quietus"
	chown -R 4300 "$own"
	launch hosts -- workload hold 1
	user=("${MEMBER[@]}" env "XDG_RUNTIME_DIR=$own/run" "XDG_STATE_HOME=$own/state" quietus)

	prints 'hosts mine' query_json "${user[@]}" ps --all --json -- '[.[0].id, .[-1].id] | join(" ")'
	[[ $("${user[@]}" ps --all) == *hosts*rootless*mine* ]]
	for name in mine hosts; do prints $name query_json "${user[@]}" why --json $name -- .id; done
	prints mine query_json "${user[@]}" why --json -- .id
	prints 'mine hosts' query_json "${user[@]}" events --json -- -s '[.[-2:][].id] | join(" ")'
	contains "$("${user[@]}" metrics)" 'quietus_containers{state="running"} 1'
	background "${user[@]}" events --follow >"$WORK/followed"
	launch later -- sh -c 'sleep 600 & echo ready; wait; exit 4'
	let_exit later
	eventually grep -q 'later.*code 4' "$WORK/followed"
	prints later query_json "${user[@]}" why --json -- .id

	configure 'user_group = none'
	prints mine query_json "${user[@]}" ps --all --json -- '.[].id'
}
