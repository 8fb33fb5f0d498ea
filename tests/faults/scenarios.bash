# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # the variables are shared with the sweep
# What tests/faults/sweep does to a container. `arm` is where the fault becomes possible.
# A container has processes besides init, in the host's PID namespace, so that only quietus will kill them.

IDLE='sleep 9999 & exec sleep 9999'

# prepare_SCENARIO calls: workload INTEGRATION COMMAND [OPTION...], with the options of `start`.

prepare_operator() { workload runc "$IDLE" --device /dev/gpu0; }
play_operator() {
	arm && create || return 0
	expect_gpu_is_exclusive
	if quietus kill --grace=0 "$id"; then
		is_empty || broken 'quietus kill succeeded, and processes are left'
	elif [[ $fault =~ memory|no-space|fork ]]; then
		broken 'quietus kill failed, though a kill needs no memory, space or process'
	else
		unfailing quietus kill --grace=0 "$id" || broken 'a second quietus kill failed too'
	fi
}

prepare_wrapper() { workload wrapper "$IDLE" --env QUIETUS_GPUS=device=gpu0; }
play_wrapper() {
	arm && create || return 0
	expect_gpu_is_exclusive
	kill_through_engine
}

prepare_shim() { workload ctr "$IDLE" --env QUIETUS_GPUS=device=gpu0; }
play_shim() {
	play_wrapper
	# A server whose address never reached containerd waits 100 s for it, which is too long to sit out.
	if grep -q 'failed to start shim' "$WORK/turn.log"; then pkill -x containerd-shim; fi
}

# Without a GPU, a container starts even if quietus cannot watch it.
prepare_unwatched() { workload runc "$IDLE"; }
play_unwatched() {
	arm && create || return 0
	plan pause
	quietus recover
	if [[ $(quietus metrics) == *$'\nquietus_unwatched_containers 1'* ]]; then
		crun kill --all "$id" KILL
	else
		quietus kill --grace=0 "$id" || broken 'it is neither watched nor counted as unwatched'
	fi
}

prepare_conflict() { workload runc "$IDLE" --device /dev/gpu1; }
play_conflict() { arm && create && broken "it was given the neighbour's GPU"; }

prepare_oom() { workload runc "trap 'workload hog' USR1; sleep 9999 & while :; do wait; done" --memory 8 --env QUIETUS_OOM_POLICY=kill; }
play_oom() {
	create && soon has_processes 2 && arm || return 0
	kill -USR1 "$(<"$bundle/pid")"
	expected_cause=oom
	[[ $fault != memory && $fault != no-space && $fault != fork ]] || soon is_empty ||
		broken 'the OOM kill was not followed by a teardown'
	soon has_met_its_limit
	# A quick teardown forks only to write the history, which comes after the delete has returned.
	if [[ $fault == fork ]] && delete; then
		soon test ! -e "/run/quietus/containers/$id" || broken 'without a fork, it never reached the history'
	fi
}

# As under Kubernetes, with a file for the log and another for the termination message.
prepare_announce() {
	message=$WORK/pods/uid/containers/job/1
	install -D /dev/null "$message"
	workload runc "trap 'workload hog' USR1; sleep 9999 & while :; do wait; done" --memory 8 --env QUIETUS_OOM_POLICY=kill --mount "$message"
}
play_announce() {
	: >"$message" && create 2>"$WORK/stderr" && soon has_processes 2 && arm || return 0
	kill -USR1 "$(<"$bundle/pid")"
	expected_cause=oom
	soon is_empty || broken 'the OOM kill was not followed by a teardown'
	delete
	soon test ! -e "/run/quietus/containers/$id" || unfailing quietus recover
	soon not is_watcher_left
	! grep -Ev '^(quietus: .*\.|Killed|)$' "$WORK/stderr" "$message" || broken 'a line is damaged'
	grep -q 'Out of memory' "$WORK/stderr" "$message" || broken 'one fault silenced both the log and the message'
}
is_watcher_left() { (($(pgrep --count --runstates R,S,D -x quietus-watch) > 1)); }

prepare_orphan() { workload runc "$IDLE" --device /dev/gpu0; }
play_orphan() {
	local init watcher
	create && soon has_processes 2 || return 0
	init=$(<"$bundle/pid") watcher=$(pgrep --newest -x quietus-watch)
	kill -KILL "$watcher" "$init"
	soon not is_alive "$watcher" && soon not is_alive "$init"
	arm
	quietus recover
}

prepare_commands() { workload runc "$IDLE" --device /dev/gpu0; }
play_commands() {
	local command
	create && arm || return 0
	for command in ps 'ps --all --json' "why $id" "why --json $id" events metrics 'gpu list --json' recover; do
		# shellcheck disable=SC2086
		quietus $command >/dev/null
		(($? < 128)) || [[ $fault == sigkill ]] || broken "quietus $command crashed"
	done
	expect_gpu_is_exclusive
	plan pause
	has_processes 1 || broken 'a healthy container was killed'
	quietus kill --grace=0 "$id"
}
