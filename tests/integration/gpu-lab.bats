#!/usr/bin/env bats
# Several people share the GPUs: the queue, tickets, limits and the account of their use.
# shellcheck disable=SC2016,SC2030,SC2031

load lib/common
load lib/gpus
load lib/jobs

HOLD=(sh -c 'echo "ready $QUIETUS_TICKET"; exec sleep 600')

setup() { use_integration wrapper && two_gpus "$LAB_GROUP" "$ALLOW_GPUS" && cd /; }
teardown() { unplug && clean_up && rm -f /var/lib/quietus/gpu-usage* /etc/cdi/quietus-tests.json; }
teardown_file() { stop_engines; }

# hold NAME USER OPTION...: a job that runs. It sets $job and $ticket.
hold() {
	submit "$@" -- "${HOLD[@]}"
	job=$!
	eventually has_said "$1" ready
	ticket=$(sed -n 's/^ready //p' "$WORK/$1.log")
}

queue_is() { prints "$1" query_json quietus ps --json -- 'map(select(.state == "waiting") | .name // .id) | join(" ")'; }
has_used() { (($(seconds_of '"games"') >= $1)); }
seconds_of() { query_json quietus gpu usage --json "${@:2}" -- "map(select(.user == $1).gpu_seconds) | add // 0"; }

@test "jobs and containers wait in one queue, are told their place, and can leave it" {
	hold holder bin --gpus=2
	submit quitter games -- true
	quitter=$!
	eventually queue_is quitter
	background idle boxed --env QUIETUS_GPUS=2 --env QUIETUS_GPU_WAIT=5m
	eventually queue_is 'quitter boxed'
	submit last games -- echo started
	eventually has_said last 'waiting at place 3 in the queue'
	has_said last '(holder) of bin'
	kill -INT "$quitter"
	status_of "$quitter"
	equal "$status" 125
	queue_is 'boxed last'
	contains "$(quietus why last)" 'waiting at place 2 in the queue'
	kill "$job"
	eventually prints 'gpu0 gpu1' gpus_of boxed
	queue_is last
	eventually test -e "$WORK/bundles/boxed/pid"
	remove boxed
	eventually has_said last started
}

@test "a wait ends after --wait, and with the job's death" {
	hold holder bin --gpus=2
	run as games quietus run --wait=300ms true
	contains "$status ${lines[-1]}" '125 quietus: after a wait of '
	submit doomed games -- true
	eventually queue_is doomed
	kill -KILL $!
	eventually queue_is ''
}

@test "ps and why know a waiter in any engine, and kill cancels it" {
	hold holder bin --gpus=2
	for engine in runc ctr docker; do
		use_integration "$engine"
		background idle "in-$engine" --device "$NODES/gpu0" --env QUIETUS_GPU_WAIT=5m 2>"$WORK/said"
		client=$!
		eventually queue_is "in-$engine"
		contains "$(as games quietus why "in-$engine")" 'It is waiting at place 1 in the queue: GPU gpu0 is held: in use by job-'
		quietus kill "in-$engine"
		queue_is ''
		status_of "$client"
		contains "$(<"$WORK/said")" 'the wait for GPUs was cancelled'
	done
}

@test "a ticket gives one container the job's GPUs, which it keeps in that person's name" {
	for engine in wrapper ctr docker; do
		use_integration "$engine"
		hold "job-$engine" games --gpus=2 --time=1h
		idle "heir-$engine" --env "QUIETUS_TICKET=$ticket"
		equal "$(variable_of "heir-$engine" QUIETUS_ASSIGNED_GPUS)" gpu0,gpu1
		refused 'this ticket has been used' --env "QUIETUS_TICKET=$ticket"
		lacks "$(quietus doctor || true)" 'shared by several'
		kill "$job"
		eventually state_is "job-$engine" exited
		users_are games,games
		[[ $(quietus why "heir-$engine") =~ User\ +games.*left\ of\ 1h\ \(--time\) ]]
		remove "heir-$engine"
		eventually users_are ,
	done
}

@test "a ticket is good for its own GPUs alone, and only while its job runs" {
	hold first games --gpus=device=gpu1
	refused 'this ticket has been used' --env "QUIETUS_TICKET=${ticket//?/0}"
	refused 'this ticket has been used' --env 'QUIETUS_TICKET=../gpu1'
	refused 'is given GPU gpu0, but the ticket is for gpu1' --env "QUIETUS_TICKET=$ticket" --device "$NODES/gpu0"
	use_integration runc
	refused 'a hook cannot add GPUs' --env "QUIETUS_TICKET=$ticket"
	refused 'a hook cannot take GPUs away' --env "QUIETUS_TICKET=$ticket" --device "$NODES/gpu0" --device "$NODES/gpu1"
	idle hooked --env "QUIETUS_TICKET=$ticket" --device "$NODES/gpu1"
	why_is hooked .user games
	for command in 'ps --json' events 'gpu list --json'; do
		# shellcheck disable=SC2086
		said=$(as bin quietus $command)
		contains "$said" hooked
		lacks "$said" "$ticket"
	done
	hold second games
	kill -KILL "$job"
	eventually not is_alive "$job"
	refused 'its `quietus run` has ended' --env "QUIETUS_TICKET=$ticket" --device "$NODES/gpu0"
}

@test "a ticket replaces all GPUs from CDI, which is what Docker 29.2 makes of --gpus" {
	use_integration podman
	mkdir -p /etc/cdi
	jq -n --arg nodes "$NODES" '{cdiVersion: "0.5.0", kind: "nvidia.com/gpu",
		devices: [{name: "all", containerEdits: {deviceNodes: [{path: "\($nodes)/gpu0"}, {path: "\($nodes)/gpu1"}]}}],
		containerEdits: {env: ["NVIDIA_VISIBLE_DEVICES=void"]}}' >/etc/cdi/quietus-tests.json
	hold first games --gpus=device=gpu1
	PODMAN_RUNTIME=/usr/bin/quietus-runc idle heir --env "QUIETUS_TICKET=$ticket" --device nvidia.com/gpu=all
	equal "$(gpus_of heir)" gpu1
	prints gpu1 ls "/proc/$(pid_of heir)/root$NODES"
}

@test "Podman's container outlives the job that started it" {
	use_integration podman
	export PODMAN_RUNTIME=/usr/bin/quietus-runc WORK IMAGE && export -f podman has_systemd
	echo 'podman heir' >>"$WORK/containers"
	# Podman moves conmon out of the job before it daemonizes. This one is slow to, so that the watcher sees it there.
	printf '#!/bin/bash\n[[ $1 == --version ]] || read -t 2 <> <(:)\nexec /usr/bin/conmon "$@"\n' >"$WORK/conmon" && chmod +x "$WORK/conmon"
	INVOCATION_ID=of-a-service quietus run --name=starter -- bash -c 'podman --conmon "$WORK/conmon" run -d --name heir --network=none \
		--ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024 --stop-timeout=0 -e QUIETUS_TICKET "$IMAGE" sleep 600' >"$WORK/heir.id" 3>&-
	eventually state_is starter exited
	why_is starter '[.steps[].step] | join(" ")' 'start exit release'
	prints true query_json quietus ps --json -- 'map(select(.name == "heir").watched) | all and length == 1'
	podman kill heir
	equal "$(exit_code_of heir)" 137
}

@test "gpu_user_limit counts a person's jobs and containers, and their waiter holds nobody up" {
	two_gpus "$LAB_GROUP" 'gpu_user_limit = 1'
	run as games quietus run --gpus=2 true
	equal "$status $output" '125 quietus: gpu_user_limit is 1, and games asks for 2'
	hold first games
	idle heir --env "QUIETUS_TICKET=$ticket"
	kill "$job"
	eventually state_is first exited
	submit second games -- echo started
	eventually has_said second 'gpu_user_limit is 1, and games has gpu0 already'
	contains "$(quietus gpu list)" 'at gpu_user_limit'
	gpu_is gpu1 free
	as bin quietus run --wait=0 true
	remove heir
	eventually has_said second started
}

@test "gpu_time_limit runs from the job's grant, for the container with its ticket too" {
	two_gpus "$LAB_GROUP" 'gpu_time_limit = 1h'
	hold timed games --time=2h
	idle heir --env "QUIETUS_TICKET=$ticket"
	limits=$(grep -h '^time-limit .*source=gpu_time_limit' /run/quietus/containers/{heir,job-*}/*.record | uniq -c)
	[[ $limits =~ ^\ +2\ time-limit ]]
}

@test "usage counts each GPU once for a job and its container, and outlasts a reboot" {
	began=${EPOCHREALTIME/[.,]/}
	hold counted games --gpus=2
	idle heir --env "QUIETUS_TICKET=$ticket"
	eventually has_used 4
	quietus recover
	kill "$job" && remove heir
	eventually users_are ,
	most=$((2 * (${EPOCHREALTIME/[.,]/} - began) / 1000000 + 1))
	eventually nothing_is_left
	rm -r /run/quietus
	seconds=$(seconds_of '"games"')
	((seconds >= 4 && seconds <= most))
	[[ $(as bin quietus gpu usage) =~ games\ +0\.0[0-9]\ +100%\ +█ ]]
}

@test "old usage merges into days and then goes, and a damaged file keeps what can be read" {
	now=$((EPOCHSECONDS * 1000)) hour=3600000 day=86400000
	old=$(((now / day - 10) * day))
	period() { echo "period user=$1 uid=$2 from=$3 to=$(($3 + hour)) gpu_ms=$((4 * hour))"; }
	mkdir -p /var/lib/quietus
	{
		echo 'quietus-gpu-usage 1'
		period gone 1 $((now - 500 * day))
		period early 2 $old && period early 2 $((old + 5 * hour))
		period late 3 $((now - 2 * hour))
	} >/var/lib/quietus/gpu-usage
	run quietus gpu usage
	contains "$status $output" '1 quietus: /var/lib/quietus/gpu-usage is damaged'
	idle nobodys --env QUIETUS_GPUS=1
	touch /var/lib/quietus/.new.9999999 # as from a writer that was killed
	quietus recover
	[[ ! -e /var/lib/quietus/.new.9999999 ]]
	prints 'early 28800,late 14400,null' query_json quietus gpu usage --json --since=1000d -- \
		'map(if .user then "\(.user) \(.gpu_seconds)" else "null" end) | join(",")'
	prints 0 seconds_of '"early"' --since=7d
	prints 1 grep -c early /var/lib/quietus/gpu-usage
}

@test "a waiter that dockerd restarts holds up its start for less than gpu_wait" {
	use_integration docker
	idle always --device "$NODES/gpu0" --env QUIETUS_GPU_WAIT=10m --option --restart=always --option --stop-timeout=0
	stop_daemon dockerd
	hold holder bin --gpus=2
	start_docker
	contains "$(docker inspect -f '{{.State.Error}}' always)" 'after a wait of 2'
}

# What a runtime or an admitter had made when it was killed is nobody's to remove.
is_tidy_after_recovery() {
	pkill -KILL -f '^runc init' || true
	quietus recover &&
		find /sys/fs/cgroup -depth -type d \( -name 'quietus-job-*' -o -name 'quietus-access@*' -o -path '*/tests/*' \) -delete &&
		nothing_is_left
}

# For the long run, set GRANTS=5000.
@test "jobs, tickets and containers of five people are never given one GPU twice, under random kills" {
	lines=()
	mkdir -p "$WORK/witness"
	for i in {0..5}; do node "gpu$i" 4 $((41 + i)) && : >"$WORK/witness/gpu$i" && lines+=("gpu_device = gpu$i $NODES/gpu$i"); done
	configure "$LAB_GROUP" "$ALLOW_GPUS" 'gpu_user_limit = 3' "${lines[@]}"
	# shellcheck disable=SC2317 # start calls it
	(start_bare() { make_bundle "$@"; } && start template --mount "$WORK/witness" -- workload witness "$WORK/witness" 10)
	: >"$WORK/bundles/template/status"
	result=$(python3 "$BATS_TEST_DIRNAME/lib/lab_stress.py" "$WORK" "${GRANTS:-60}" "$PATIENCE" 3>&-)
	echo "# note: $result" >&3
	quietus recover
	eventually prints 'free' query_json quietus gpu list --json -- 'map(.state) | unique | join(" ")'
	eventually is_tidy_after_recovery
}
