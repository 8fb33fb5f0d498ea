#!/usr/bin/env bats
# `quietus run` behaves as a shell would: its leftovers, a run inside it, and who may cancel it.
# shellcheck disable=SC2016,SC2030,SC2031

load lib/common
load lib/gpus
load lib/jobs

HOLD=(sh -c 'echo ready; exec sleep 600')

setup() { use_integration runc && two_gpus "$LAB_GROUP" && cd "$(mktemp -d "$WORK/home.XXXXXX")" && chmod 777 .; }
teardown() { unplug && clean_up; }

@test "a filter of the job's output gets to finish, and is not named" {
	prints '' as games sh -c 'exec quietus run --name=filtered bash -c "exec > >(sleep 0.5; gzip >log.gz); seq 200000" 2>&1'
	eventually state_is filtered exited
	equal "$(zcat log.gz | tail -n 1)" 200000
	why_is filtered '[.steps[].step] | join(" ")' 'start exit release'
}

@test "a leftover that does not end is stopped and named, even if it has closed the job's output" {
	run as games quietus run --name=leaver sh -c 'setsid sleep 600 >/dev/null 2>&1 & echo $! >pid'
	contains "$status $output" "quietus: Stopping what the command left running: 'sleep' (pid $(<pid))."
	eventually why_is leaver '[.state, .cause] | join(" ")' 'exited exit'
	not is_alive "$(<pid)"
	contains "$(quietus why leaver)" "left running: 'sleep' (pid $(<pid))"
}

@test "a member cancels their own job, waiting or running, also beside another's of the same name" {
	submit train games -- "${HOLD[@]}"
	own=$!
	eventually has_said train ready
	REPLACE=yes background as bin quietus run --name=train -- "${HOLD[@]}" >"$WORK/other.log" 2>&1
	other=$!
	eventually has_said other ready
	submit queued games -- true
	queued=$!
	eventually has_said queued waiting
	for name in train queued; do
		run as daemon quietus kill $name
		contains "$status $output" '4 quietus: the job job-'
	done
	run as daemon quietus kill nothing
	equal "$status" 1

	as games quietus kill queued train
	status_of "$queued" && equal "$status" 125
	status_of "$own" && equal "$status" 143
	equal "$(<"$WORK/train.log")" ready
	# Their own has ended, which is not what they mean.
	run as games quietus kill train
	contains "$status $output" "4 quietus: the job $(quietus ps --json | jq -r '.[0].id') (train) is bin's"
	is_alive "$other"
}

@test "a member's --grace is no longer than stop_grace" {
	two_gpus "$LAB_GROUP" 'stop_grace = 100ms'
	submit deaf games -- sh -c 'trap "" TERM; echo ready; exec sleep 600'
	eventually has_said deaf ready
	as games timeout 60 quietus kill --grace=1h deaf
	state_is deaf exited
}

@test "the owner is told when an administrator cancels" {
	submit train games -- "${HOLD[@]}"
	eventually has_said train ready
	quietus kill train
	eventually has_said train 'quietus: Cancelled: an administrator is stopping this job'
	contains "$(as games quietus why train)" "Stopped by an administrator's \`quietus kill\`"
}
