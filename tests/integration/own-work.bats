#!/usr/bin/env bats
# People can see their own work: in ps, in a bare why, and in what a job is told of its time limit.
# shellcheck disable=SC2016

bats_require_minimum_version 1.5.0
load lib/common
load lib/gpus
load lib/jobs

setup() { use_integration runc && two_gpus "$LAB_GROUP" 'gpu_time_limit = 3h' && cd /; }
teardown() { unplug && clean_up; }

@test "ps has the user, the time left and the exit code, and the arguments only for their owner" {
	run -3 as games quietus run --name=failed -- sh -c 'exit 3' lr=0.1
	submit running games --gpus=2 -- sh -c 'echo ready; exec sleep 600' lr=0.2
	eventually has_said running ready
	submit queued games -- true "$(printf 'x%.0s' {1..900})" lr=0.3
	submit others bin -- true lr=0.4
	eventually state_is queued waiting && eventually state_is others waiting
	run -0 as games quietus ps --all
	[[ $output =~ failed\ +exited\ +exit\ +3\ +games\ [^$'\n']*"sh -c 'exit 3' lr=0.1" ]]
	[[ $output =~ running\ +running[\ -]+games\ +[0-9.]+s\ +2h\ [^$'\n']*lr=0.2 ]]
	[[ $output =~ queued\ +waiting[^$'\n']*'x ... x'+\ lr=0.3 ]]
	contains "$output" others
	lacks "$output" lr=0.4
	for command in 'ps --all' 'ps --all --json' 'why --json failed' 'why running' 'why --json queued'; do
		# shellcheck disable=SC2086
		[[ $(as games quietus $command) =~ lr=0\.[123] && ! $(as bin quietus $command) =~ lr=0\.[123] ]]
	done
	prints others query_json as bin quietus ps --mine --json -- '.[].name'
}

@test "a bare why explains the caller's own bad end, and root's the latest" {
	run -3 as games quietus run --name=first -- sh -c 'exit 3'
	run -4 as bin quietus run --name=second -- sh -c 'exit 4'
	eventually prints second query_json quietus why --json -- .name
	prints first query_json as games quietus why --json -- .name
	run -1 as 4400 quietus why
	contains "$output" 'no job or container of yours'
}

@test "a job is told its real time limit before its command starts" {
	run -0 as games env QUIETUS_STOP_GRACE=70s quietus run --time=3d -- sh -c 'echo started >&2'
	equal "$output" "quietus: this job's time limit is 3h (gpu_time_limit), not the 72h of --time; for its longer grace, SIGTERM comes 1m before that"$'\nstarted'
	run -0 as games quietus run --time=1h -- true
	equal "$output" "quietus: this job's time limit is 1h (--time)"
	prints '' as games sh -c 'quietus run --gpus=0 -- true 2>&1'
}
