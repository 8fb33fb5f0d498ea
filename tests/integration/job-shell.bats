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
	status_of "$queued"
	equal "$status" 125
	status_of "$own"
	equal "$status" 143
	equal "$(<"$WORK/train.log")" ready
	lacks "$(<"$WORK/queued.log")" administrator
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
	submit train games --gpus=2 -- "${HOLD[@]}"
	eventually has_said train ready
	submit queued games -- true
	eventually has_said queued waiting
	quietus kill queued train
	eventually has_said queued 'which an administrator ran as root'
	eventually has_said train 'quietus: Cancelled: an administrator is stopping this job'
	contains "$(as games quietus why train)" "Stopped by an administrator's \`quietus kill\`"
}

@test "killing a job ends the container with its ticket, also after the job itself has ended" {
	use_integration wrapper
	for ends_first in yes no; do
		submit "issuer-$ends_first" games -- sh -c 'echo "$QUIETUS_TICKET"; exec sleep 600'
		job=$!
		eventually test -s "$WORK/issuer-$ends_first.log"
		two_gpus "$LAB_GROUP" 'stop_grace = 100ms'
		idle "ticketed-$ends_first" --env "QUIETUS_TICKET=$(<"$WORK/issuer-$ends_first.log")"
		if [[ $ends_first == yes ]]; then kill "$job" && eventually state_is issuer-yes exited; fi
		run as bin quietus kill "$(id_of "ticketed-$ends_first")"
		equal "$status" 4
		as games quietus kill "issuer-$ends_first"
		why_is "ticketed-$ends_first" '[.state, .cause] | join(" ")' 'exited killed'
		users_are ,
	done
}

@test "runs inside a job get different GPUs of its own, are fenced, and wait for each other" {
	chmod 666 "$NODES"/gpu?
	cat >step <<-END
		for gpu in gpu0 gpu1; do (true <$NODES/\$gpu) 2>/dev/null && echo "\$1 has \$gpu"; done
		until [ -e "\$1.go" ]; do sleep 0.05; done
	END
	submit outer games --gpus=2 -- sh -c 'for step in a b c; do
		until [ -e $step.start ]; do sleep 0.05; done; quietus run --name=$step sh step $step & done; wait'
	touch a.start && eventually has_said outer 'a has gpu0'
	touch b.start && eventually has_said outer 'b has gpu1'
	touch c.start && eventually has_said outer 'waiting: other runs inside job-'
	touch b.go && eventually has_said outer 'c has gpu1'
	prints 3 grep -c ' has gpu' "$WORK/outer.log"
	as games quietus kill outer
	for step in a c; do eventually state_is $step exited; done
}

@test "a run inside a job counts that job's GPUs from 0, and is refused any other" {
	configure "$LAB_GROUP" && plug_in nvidia
	inside() { as "${CALLER:-games}" quietus run "--gpus=device=$GPU1,$GPU2" env -i "PATH=$PATH" quietus run "$@"; }
	variables=(sh -c 'echo "$QUIETUS_ASSIGNED_GPUS $CUDA_VISIBLE_DEVICES"')
	prints "$GPU2 0" inside --gpus=device=1 "${variables[@]}"
	prints "$GPU1 0" inside "--gpus=device=$UUID1" "${variables[@]}"
	prints "$GPU2 0" inside --gpus=device=1 quietus run --gpus=all "${variables[@]}"
	CALLER=root prints "$GPU1,$GPU2 0,1" inside --gpus=all "${variables[@]}"
	while IFS='|' read -r options message; do
		read -ra words <<<"$options"
		run inside "${words[@]}" true </dev/null
		contains "$status $output" '125 quietus: '
		contains "$output" "$message"
	done <<-END
		--gpus=3|3 GPUs asked for, but this runs inside job-
		--gpus=device=2|which has no GPU '2'; it has $GPU1,$GPU2
		--gpus=device=$GPU0|which has no GPU '$GPU0'
		--gpus=1 quietus run --gpus=2|which has 1
		--gpus=0 quietus run|which has 0
	END
}
