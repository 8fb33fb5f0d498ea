#!/usr/bin/env bats
# The members' socket, and `quietus run` as its client.
# shellcheck disable=SC2016,SC2030,SC2031

load lib/common
load lib/gpus
load lib/jobs

ACCESS=/usr/libexec/quietus/quietus-access
CLIENT=(python3 -c "$(<"$BATS_TEST_DIRNAME/lib/access.py")")
HOLD=(sh -c 'echo ready; exec sleep 600')
MEMBER=(setpriv --reuid=games --regid=65534 --groups=4301)

setup() { use_integration runc && two_gpus "$LAB_GROUP" && install -d -m 777 "$WORK/home" && cd "$WORK/home" || return; }
teardown() { rm -f /usr/local/bin/getent && unplug && clean_up; }

# inheritance_of PID: what a child has from its parent.
inheritance_of() {
	echo "session $(ps -o sid= -p "$1" | tr -d ' ')." && cat "/proc/$1/"{cgroup,limits,status}
}

@test "root's side of a job has none of the member's session, cgroup, groups or limits" {
	submit holder bin --gpus=2 -- "${HOLD[@]}"
	holder=$!
	eventually has_said holder ready
	printf '%s\n' '#!/bin/sh' "cat /proc/self/cgroup /proc/self/limits /proc/self/status >$WORK/helper" >/usr/local/bin/getent
	chmod 755 /usr/local/bin/getent
	# The member can freeze this cgroup, and it has the name of the one that watchers move to.
	delegated=$(realpath -m "$(cgroup_of $$ freezer)/tests/delegated")
	own=$delegated/quietus-watchers
	mkdir -p "$own" && chown -R games "$delegated"
	background sh -c 'echo $$ >"$0/cgroup.procs"; exec setsid env --default-signal prlimit --nproc=4321 --core=0 "$@"' "$own" \
		"${MEMBER[@]}" quietus run --name=waiter -- "${HOLD[@]}" >"$WORK/waiter.log" 2>&1
	job=$!
	eventually has_said waiter waiting
	server=$(pgrep -u root -x quietus)
	not as games kill -0 "$server"
	of_server=$(inheritance_of "$server")
	kill "$holder"
	eventually has_said waiter ready
	for trait in "session $job." /tests/delegated $'Groups:\t4301' ' 4321 '; do
		contains "$(inheritance_of $job)" "$trait"
		lacks "$of_server" "$trait"
		lacks "$(<"$WORK/helper")" "$trait"
		lacks "$(inheritance_of "$(watcher_of "$(why waiter .id)")")" "$trait"
	done
	# As Ctrl-\ does.
	kill -QUIT -- "-$job"
	eventually why_is waiter '[.state, .cause, .exit_code] | join(" ")' 'exited killed 131'
	eventually rmdir "$own" "$delegated"
}

@test "nothing is setuid, and root answers only on its own socket" {
	prints '' find /usr/bin/*quietus* "${ACCESS%/*}" -perm /6000
	run python3 - <<-END
		import socket, subprocess
		for argv, variables in ([["$ACCESS"], {}], [["/usr/bin/quietus"], {"_QUIETUS_ACCESS_PERSON": "0"}]):
		    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
		    done = subprocess.run(argv, env=variables, stdin=theirs, user=4300, extra_groups=[4301], capture_output=True)
		    theirs.close()
		    print(done.returncode, ours.recv(100))
	END
	equal "$output" $'4 b\'\'\n2 b\'\''
}

@test "a stranger is refused before they have sent anything, and a member's nonsense gets a clear answer" {
	prints "0; this login is not in the group '4301'" setpriv --reuid=4302 --regid=65534 --clear-groups "${CLIENT[@]}" hold 1
	for request in nonsense $'quietus-access 1\nrequest kind=job\njob gpus=x\nend\n' $'quietus-access 1\nend\n'; do
		contains "$(as games "${CLIENT[@]}" send "$request")" 'Rthat is not a request of quietus'
	done
}

@test "one process gets one job, however many connections it opens" {
	prints '1; this process has 4 connections already; this process is a job already' as games "${CLIENT[@]}" hold $((40 / PATIENCE))
}

@test "a person's jobs are bounded, under their subordinate uids too, and they can still look" {
	echo games:700000:10 >>/etc/subuid
	submit first games --gpus=0 -- "${HOLD[@]}"
	first=$!
	eventually has_said first ready
	# Takes the slots that 999 more jobs would have.
	background python3 -c 'if True:
		import contextlib, fcntl, signal
		slots = open("/run/quietus/access/5", "w")
		for byte in range(1250, 2250):
			with contextlib.suppress(OSError): fcntl.lockf(slots, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
		print("ready", flush=True)
		signal.pause()' >"$WORK/others.log"
	eventually has_said others ready
	for user in games 700003; do
		run as $user quietus run --gpus=0 true
		equal "$status $output" '125 quietus: you have 1000 jobs waiting or running, which is the most for one person'
	done
	contains "$(as games quietus ps)" first
	as bin quietus run --gpus=0 true
	kill $first
	eventually as 700003 quietus run --gpus=0 --name=subordinate true
	why_is subordinate .user games
}

@test "root and jobs that wait or run need no listener, and a member is told that there is none" {
	submit holder bin --gpus=2 -- "${HOLD[@]}"
	holder=$!
	eventually has_said holder ready
	submit waiter games -- echo started
	eventually has_said waiter waiting
	stop_serving_members
	run as games quietus ps
	contains "$status $output" '4 quietus: cannot read the host'\''s containers: nothing listens on /run/quietus.sock'
	prints mine quietus run --gpus=0 echo mine
	kill "$holder"
	eventually has_said waiter started
}

# The VM's kernel forgets an exit status when it is reaped.
# bats test_tags=short-vm
@test "a job's exit code is recorded even if its watcher is late" {
	mkfifo -m 666 cue
	submit late games -- sh -c 'echo ready; read -r _ <cue; exit 9'
	job=$!
	eventually has_said late ready
	command=$(command_of $job) watcher=$(watcher_of "$(why late .id)")
	kill -STOP "$watcher"
	echo >cue
	while is_alive "$command"; do sleep 0.01; done
	kill -CONT "$watcher"
	status_of $job
	equal "$status" 9
	why_is late .exit_code 9
}

@test "a signal reaches the command once, whether it is for quietus run or for its process group" {
	cat >count.py <<-'END'
		import signal, sys
		wanted = {signal.SIGRTMIN, signal.SIGRTMIN + 1}
		signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
		print("ready", flush=True)
		count = 0
		while signal.sigwait(wanted) == signal.SIGRTMIN:
		    count += 1
		sys.exit(count)
	END
	for wrapper in env 'perl -e setpgrp;exec@ARGV'; do
		# shellcheck disable=SC2086
		background setsid "${MEMBER[@]}" quietus run -- $wrapper python3 count.py >"$WORK/count.log"
		job=$!
		eventually has_said count ready
		kill -s RTMIN -- "-$job" "-$job" $job
		kill -s RTMIN+1 $job
		status_of $job
		equal "$status" 3
		: >"$WORK/count.log"
	done
}

@test "it stops and goes on with its command, and ends by the same signal" {
	run python3 - <<-'END'
		import os, signal, subprocess
		for command, stop in (("", os.killpg), ("", os.kill), ("kill -TSTP $$;", lambda *_: None)):
		    job = subprocess.Popen(["quietus", "run", "sh", "-c", f"echo; {command} read -r _; kill -USR2 $$"],
		                           stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=os.setpgrp)
		    job.stdout.readline()
		    stop(job.pid, signal.SIGTSTP)
		    stopped = os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1])
		    os.killpg(job.pid, signal.SIGCONT)
		    job.communicate(b"\n")
		    print(signal.Signals(stopped).name, signal.Signals(-job.returncode).name)
	END
	equal "$output" $'SIGTSTP SIGUSR2\nSIGTSTP SIGUSR2\nSIGTSTP SIGUSR2'
}

@test "killing quietus run ends the command, also one that has changed its user" {
	submit changed root -- setpriv --reuid=games sh -c 'trap "" TERM; echo ready; exec sleep 600'
	job=$!
	eventually has_said changed ready
	kill -KILL $job
	eventually why_is changed '[.state, .cause, .exit_code] | join(" ")' 'exited killed 137'
}

@test "a job takes a container's variables, under the same rules" {
	prints gpu0,gpu1 as games env QUIETUS_GPUS=2 quietus run printenv QUIETUS_ASSIGNED_GPUS
	run as games env QUIETUS_MAX_RUNTIME=1s QUIETUS_TYPO=1 quietus run sleep 600
	contains "$status $output" '143 quietus: warning: ignoring QUIETUS_TYPO, which is not a setting'
	run as games env QUIETUS_STOP_GRACE=soon quietus run true
	contains "$status $output" "125 quietus: QUIETUS_STOP_GRACE cannot be 'soon'"
}

@test "a detached job waits, outlives its session, and keeps its output and exit code" {
	submit holder bin --gpus=2 -- "${HOLD[@]}"
	holder=$!
	eventually has_said holder ready
	run setsid "${MEMBER[@]}" sh -c 'quietus run --detach -- sh -c "cat; echo out; echo err >&2; exit 3"; kill -HUP 0' 3>&-
	id=$output
	why_is "$id" .state waiting
	kill "$holder"
	eventually why_is "$id" .exit_code 3
	[[ $(<"quietus-$id.log") == *waiting*$'\nout\nerr' ]]
	prints games stat -c %U "quietus-$id.log"

	run as games quietus run --detach --gpus=3 true
	contains "$status $output" '125 quietus: 3 GPUs asked for'
	prints "quietus-$id.log" find . -name 'quietus-*' -printf '%P\n'
	cd /
	run as games quietus run --detach true
	[[ "$status $output" == '125 quietus: cannot create ./quietus-job-'*'.log: Permission denied' ]]
}

@test "a waiter that is lost to a hang-up leaves a record, and one that gives up leaves none" {
	submit holder bin --gpus=2 -- "${HOLD[@]}"
	eventually has_said holder ready
	for signal in INT HUP; do
		submit $signal games -- true
		eventually has_said $signal waiting
		kill -s $signal $!
		status_of $!
	done
	equal "$status" 129
	why_is HUP '[.state, .user, .exit_code, .message] | join(" ")' \
		'exited games 129 It did not run: it was ended by SIGHUP while it waited for GPUs.'
	not quietus why INT
}
