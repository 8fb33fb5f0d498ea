#!/usr/bin/env bats
# Containers by the names that their engines gave them, restarts, stops, and hangs before any kill.
# hosts: trixie

load lib/common
load lib/survivors

teardown() { clean_up; }
teardown_file() { stop_engines; }

ON_TERM='trap "echo signalled; wait; exit 0" TERM; sleep 600 & echo ready; wait'

# Unlike `why`, it passes the name on as it is.
by_name() { query_json quietus why --json "$1" -- "$2"; }

@test "Docker's and Podman's names are taken and shown, also after --rm" {
	configure 'gpu_device = gpu0 /dev/tty41'
	for integration in docker-shim docker podman; do
		use_integration $integration
		name=via-$integration
		launch $name --device /dev/tty41 --option --rm -- workload hold 1
		contains "$(quietus ps)" " $name "
		contains "$(quietus gpu list)" "($name)"
		prints $name query_json quietus gpu list --json -- '.[0].owner_names[0]'
		quietus kill --grace=0 $name
		eventually nothing_is_left
		prints "$(id_of $name) $name $IMAGE true" by_name $name '"\(.id) \(.name) \(.image) \(.ended_at != null)"'
		[[ $(quietus ps --all) =~ $name\ +exited[^$'\n']*$IMAGE\ +[0-9.]+s\ ago ]]
		contains "$(quietus events $name)" "$name: Killed by"
	done
}

@test "a restart hides nothing, and kill uses Docker's stop signal and says that the container will be back" {
	use_integration docker-shim
	start stack-worker-1 --memory 32 --option --restart=always --option --stop-signal=USR1 \
		--option --label=com.docker.compose.project=stack --option --label=com.docker.compose.service=worker -- \
		sh -c '[ -e /ran ] || { touch /ran; exec workload hog; }; trap "exit 7" USR1; echo again; sleep 600 & wait'
	eventually has_printed stack-worker-1 again
	prints 'running oom 1' by_name worker '"\(.state) \(.earlier[].cause) \(.earlier_total)"'
	run quietus why stack/worker
	contains "${lines[0]}" '(stack-worker-1) is running again'
	contains "${lines[2]}" 'Out of memory'
	run quietus why
	contains "${lines[0]}" '(stack-worker-1): exited, cause oom'
	contains "$output" 'it has been started again'

	run quietus kill worker
	contains "$status $output" "0 quietus: the restart policy 'always' will bring stack-worker-1 back"
	eventually prints 'running 7 137' by_name worker '[.state, .earlier[].exit_code] | join(" ")'
	prints oom query_json quietus why --json -- .cause
	docker update --restart=no stack-worker-1
	run quietus kill --grace=0 worker
	equal "$status:$output" 0:
}

@test "docker stop reads as a stop, and another signal does not" {
	for integration in docker-shim docker; do
		use_integration $integration
		launch polite-$integration -- sh -c "$ON_TERM"
		background docker stop --time 600 polite-$integration
		eventually has_printed polite-$integration signalled
		let_exit polite-$integration
		eventually why_is polite-$integration '"\(.cause): \(.message)"' \
			"killed: Stopped at the engine's request: its init exited with code 0."
		launch failing-$integration -- sh -c "trap 'echo signalled; wait; exit 3' HUP; $ON_TERM"
		docker kill --signal HUP failing-$integration
		eventually has_printed failing-$integration signalled
		let_exit failing-$integration
		eventually why_is failing-$integration '"\(.cause) \(.exit_code)"' 'exit 3'
	done
	launch deaf -- sh -c 'echo ready; sleep 600 & wait'
	docker stop --time 1 deaf
	eventually why_is deaf .message "Killed at the engine's request, after its stop signal had not ended it."
	prints failing-docker query_json quietus why --json -- .name
}

@test "why names the tasks that wait in the kernel, and gives one reason once" {
	use_integration runc
	dead_filesystem
	launch idle -- workload hold 1
	why_is idle '.waiting_tasks | length' 0
	start hanging --mount "$DEAD" --env QUIETUS_STUCK_TIMEOUT=1s -- \
		sh -c "for file in a b c; do workload hang $DEAD/\$file & done; wait"
	eventually why_is hanging '[.state, .waiting_tasks[].comm] | join(" ")' 'running hung-worker hung-worker hung-worker'
	[[ $(quietus why hanging) =~ 3\ of\ its\ tasks.*Waiting\ +host\ pids\ [0-9]+,\ [0-9]+,\ [0-9]+\ \'hung-worker\'.*FUSE.*$DEAD.*other\ files ]]
	why_is hanging '[.steps[].step] | join(" ")' start

	gets_stuck hanging
	run quietus why hanging
	prints 1 grep -c "^  .*'hung-worker'.*FUSE" <<<"$output"
	prints hanging query_json quietus why --json -- .id
}
