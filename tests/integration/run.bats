#!/usr/bin/env bats
# `quietus run`: a command with GPUs, as its caller, and what a member cannot do with it.
# shellcheck disable=SC2016,SC2030,SC2031

load lib/common
load lib/gpus
load lib/jobs

HOLD=(sh -c 'echo ready; exec sleep 600')

setup() { use_integration runc && two_gpus "$LAB_GROUP" && cd /; }
teardown() { unplug && clean_up; }

@test "the command is the caller's process, with their environment, limits, descriptors and exit status" {
	probe='id -u; id -G; echo "$LD_LIBRARY_PATH $PWD"; ulimit -n; ulimit -v; umask; nice; cat; cat <&7
		grep -E "^(Sig(Blk|Ign)|CapEff|NoNewPrivs|Seccomp):" /proc/self/status; ls /proc/$$/fd; exit 7'
	around=(sh -c 'ulimit -Sn 50; ulimit -Sv 4000000; umask 77; trap "" HUP; echo input | nice env LD_LIBRARY_PATH=/x "$@" 7</etc/debian_version' -)
	run as games "${around[@]}" sh -c "$probe"
	expected="$status $output"
	contains "$expected" '7 5'
	run as games "${around[@]}" quietus run sh -c "$probe"
	equal "$status $output" "$expected"
}

@test "it keeps its terminal, also at the end of a pipeline whose start has gone" {
	run python3 - <<-'END'
		import os, pty
		pid, terminal = pty.fork()
		if pid == 0:
		    os.execvp("bash", ["bash", "-mc", "true | (sleep 0.2; exec quietus run sh -c 'read -r word </dev/tty; echo got $word; exec sleep 600'); exit $?"])
		os.write(terminal, b"typed\n")
		said = b""
		while b"got typed" not in said:
		    said += os.read(terminal, 100)
		os.write(terminal, b"\x03")
		print("interrupted", os.waitpid(pid, 0)[1] != 0)
	END
	equal "$output" 'interrupted True'
}

@test "the list, a refusal, ps and why name the person and the job" {
	submit train games --gpus=device=gpu1 -- "${HOLD[@]}"
	eventually has_said train ready
	users_are ,games
	[[ $(as bin quietus gpu list) =~ gpu1.*held\ +job-[0-9a-f]{8}\ \(train\)\ +games ]]
	refused '(train) of games' --device "$NODES/gpu1"
	why_is train '[.user, .door, .gpus[], .pid] | join(" ")' "games job gpu1 $(command_of $!)"
}

@test "names come from whatever the host's user database is, also for a process without a lease" {
	# As a directory server would, this knows people that /etc/passwd does not.
	printf '%s\n' '#!/bin/sh' '[ "$2" = 4400 ] && echo "remote.user:*:4400:1::/:"' >/usr/local/bin/getent
	chmod 755 /usr/local/bin/getent && chmod 666 "$NODES/gpu1"
	REPLACE=yes background as 4400 sh -c "exec sleep 600 <$NODES/gpu1"
	eventually gpu_field_is gpu1 '.foreign_holders[].comm' sleep
	submit named 4400 -- "${HOLD[@]}"
	eventually has_said named ready
	two_gpus "$LAB_GROUP" 'gpu_foreign_holders = report'
	output=$(as 4401 quietus run --gpus=device=gpu1 quietus gpu list --json)
	said=$(quietus gpu list)
	rm /usr/local/bin/getent
	equal "$(jq -r '[.[].users[], .[1].foreign_holders[].user] | join(" ")' <<<"$output")" 'remote.user 4401 remote.user'
	contains "$said" '(sleep) of remote.user'
}

@test "a job is told the ids of its GPUs, and the order to count them in" {
	configure "$LAB_GROUP" && plug_in nvidia amd
	variables='echo "$QUIETUS_ASSIGNED_GPUS/$CUDA_DEVICE_ORDER"'
	prints "$GPU1,$GPU2/PCI_BUS_ID" as games quietus run "--gpus=device=$GPU1,$GPU2" sh -c "$variables"
	prints 0000:83:00.0/PCI_BUS_ID as games quietus run --gpus=device=0000:83:00.0 sh -c "$variables"
	prints /PCI_BUS_ID as games quietus run --gpus=0 sh -c "$variables"
}

# bats test_tags=short-vm
@test "what a killed job leaves behind gets SIGTERM, and the GPU returns only when that has gone" {
	two_gpus "$LAB_GROUP" 'stop_grace = 10m'
	mkdir -m 777 "$WORK/leftover"
	submit leaver games --gpus=2 -- sh -c "cd $WORK/leftover"'; setsid sh -c "trap \"touch told\" TERM; echo ready; until [ -e go ]; do sleep 0.05; done" & wait'
	job=$!
	eventually has_said leaver ready
	kill -KILL "$job"
	eventually test -e "$WORK/leftover/told"
	submit next bin -- echo started
	eventually has_said next 'waiting at place 1 in the queue: 1 GPU asked for, but 0 of 2 free: GPU gpu0 is held: in use by job-'
	has_said next '(leaver) of games, which is stopping'
	touch "$WORK/leftover/go"
	eventually has_said next started
}

@test "without its watcher too, a GPU stays leased until the job's last process has gone" {
	two_gpus "$LAB_GROUP" 'stop_grace = 100ms'
	submit deaf games --gpus=2 -- sh -c '(trap "" TERM; echo ready; exec sleep 600) & wait'
	job=$!
	eventually has_said deaf ready
	watcher=$(watcher_of "$(why deaf .id)")
	kill -KILL "$watcher"
	eventually not is_alive "$watcher"
	kill -KILL "$job"
	eventually gpu_is gpu0 quarantined
	prints 1 as bin quietus run sh -c 'pgrep -u games -x sleep; echo $?' 2>/dev/null
}

@test "--time gives every process its stop signal, and the job's own output says why" {
	submit timed games --time=5s -- sh -c 'sh -c "trap \"sleep 0.2; echo saved; exit\" TERM; sleep 600 & wait"; echo unreached'
	status_of $!
	equal "$status" 143
	eventually has_said timed saved
	has_said timed 'quietus: Out of time: it reached its time limit of 5s (--time), so quietus is stopping the job.'
	eventually why_is timed '[.state, .cause] | join(" ")' 'exited timeout'
}

@test "a command that is not run gives 125, and says why" {
	while IFS='|' read -r options message; do
		read -ra words <<<"$options"
		run as games quietus run "${words[@]}" </dev/null
		contains "$status $output" "125 quietus: $message"
	done <<-'END'
		--gpus=3 true|3 GPUs asked for, but this host has 2
		--gpus=device=nope true|gpus: unknown GPU 'nope'
		--gpus=two true|--gpus cannot be 'two'
		--wait=soon true|--wait cannot be 'soon'
		--time=0 true|--time cannot be '0'
		--tmie=1h true|unknown option '--tmie'; did you mean '--time'?
		--memory=1M true|--memory cannot be '1M'
		/etc|cannot run '/etc'
		no-such-program|cannot run 'no-such-program'
		--gpus=1|name a command
	END
	run setpriv --reuid=4302 --regid=65534 --clear-groups quietus run true
	equal "$status $output" "125 quietus: cannot run a job: this login is not in the group '4301'; try it with sudo"
}

@test "refused jobs, brief jobs and listings leave no cgroup behind" {
	for _ in {1..30}; do
		for gpus in 3 device=nope; do
			run as games quietus run --gpus=$gpus true
			equal "$status" 125
		done
		eventually nothing_is_left
	done
	for _ in {1..5}; do
		as games quietus run true
		as games quietus gpu list
	done
}

@test "a member cannot have root write where the member cannot" {
	echo kept >"$WORK/roots" && mkfifo -m 644 "$WORK/roots.pipe"
	exec {pipe}<>"$WORK/roots.pipe"
	for file in roots roots.pipe; do
		run as games sh -c "exec quietus run --name=$file --time=200ms sleep 600 2<$WORK/$file"
		eventually state_is $file exited
	done
	prints kept cat "$WORK/roots"
	not read -rt 0 <&$pipe
	exec {pipe}>&-
}

@test "a job stays below the member's cgroups" {
	submit holder bin --gpus=2 -- "${HOLD[@]}"
	holder=$!
	eventually has_said holder ready
	own=$(realpath -m "$(cgroup_of $$ freezer)/tests/member")
	mkdir -p "$own"
	background sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$own" \
		setpriv --reuid=games --regid=65534 --groups=4301 quietus run --name=waiter -- "${HOLD[@]}" >"$WORK/waiter.log" 2>&1
	job=$!
	eventually has_said waiter waiting
	# None of root's is among them.
	prints games sh -c 'ps -o user= -p "$(paste -sd, "$0")" | sort -u' "$own/cgroup.procs"
	kill "$holder"
	eventually has_said waiter ready
	is_v2 || contains "$(cgroup_of "$(command_of $job)" freezer)" "$own/quietus-job-"
	is_v2 || contains "$(cgroup_of "$(command_of $job)" memory)" "$(realpath "$(cgroup_of $$ memory)")/quietus-job-"
	kill "$job"
	eventually rmdir "$own"
}

@test "a job's name neither takes nor blocks what names a container" {
	id=$(printf 'ab12%.0s' {1..16})
	SPEC_EDIT='.annotations = {"io.kubernetes.cri.container-name": "shop"}' idle "$id" --device "$NODES/gpu0"
	for name in "${id:0:12}" ab12 shop ab; do
		submit "$name" games --gpus=0 -- "${HOLD[@]}"
		eventually has_said "$name" ready
	done
	namesake=$!
	submit ab12ab games --gpus=2 -- true
	submit a games --gpus=2 -- true
	eventually prints 2 query_json quietus ps --json -- 'map(select(.state == "waiting")) | length'
	for name in "${id:0:12}" ab12 ab12ab shop; do
		why_is "$name" .id "$id"
		prints "$id" query_json quietus events --json "$name" -- -s 'map(.id) | unique[]'
	done
	# So little of an id may as well be meant as the job's name.
	for name in ab a; do
		run quietus kill --grace=0 $name
		contains "$status $output" "1 quietus: '$name' is the name of job-"
	done
	quietus gpu disable gpu1
	quietus kill --grace=0 "${id:0:12}"
	quietus gpu enable gpu1
	why_is "$id" .state exited
	prints 4 query_json quietus ps --json -- 'map(select(.state == "running" and .gpus == [])) | length'

	# What happened to it can still be asked, and it leaves nothing to kill in the job's place.
	why_is shop .id "$id"
	contains "$(quietus why shop 2>&1)" 'a running job has the name too'
	quietus kill --grace=0 shop ab
	status_of "$namesake"
	prints "ab12 ${id:0:12}" query_json quietus ps --json -- 'map(select(.gpus == [] and .state == "running").name) | sort | join(" ")'
}

@test "no number of jobs pushes a container out of the history" {
	configure "$LAB_GROUP" 'history_limit = 2'
	for name in older old; do start $name -- true && eventually nothing_is_left; done
	for _ in 1 2 3 4; do as games quietus run --gpus=0 true; done
	eventually nothing_is_left
	quietus recover
	prints 'true true old older' query_json quietus ps --all --json -- 'map(.name // .id) | join(" ")'
}
