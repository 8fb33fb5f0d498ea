#!/usr/bin/env bats
# `quietus run` behaves as a shell would: its leftovers, a run inside it, and who may cancel it.
# shellcheck disable=SC2016,SC2030,SC2031

load lib/common
load lib/gpus
load lib/jobs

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
