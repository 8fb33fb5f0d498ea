#!/usr/bin/env bats
# hosts: trixie
# Docker clients that have stopped reading, under the shim.

load lib/common
load lib/cgroups

setup_file() { build_image && start_docker; }
setup() { use_integration docker-shim; }
teardown() { clean_up; }
teardown_file() { stop_engines; }

# stalled_client ARGUMENT...: its output goes to a FIFO that nobody reads.
stalled_client() {
	mkfifo "$BATS_TEST_TMPDIR/unread"
	background /usr/bin/docker --host "unix://$WORK/docker.sock" "$@" 1<>"$BATS_TEST_TMPDIR/unread" 2>/dev/null
	CLIENT=$!
}

# Every buffer between `yes` and the client is full.
is_backed_up() {
	local before
	before=$(grep wchar "/proc/$(pgrep -x yes)/io") && sleep 1 && prints "$before" grep wchar "/proc/$(pgrep -x yes)/io"
}

@test "an exec client that does not read does not keep docker kill from returning" {
	launch box -- workload hold 1
	stalled_client exec box yes "$(printf %01000d 0)"
	eventually is_backed_up
	timeout 60 docker --host "unix://$WORK/docker.sock" kill box
	equal "$(exit_code_of box)" 137
	is_alive "$CLIENT"
}

@test "an exec client that reads still gets its exit code" {
	launch box -- workload hold 1
	{ docker exec box yes "$(printf %01000d 0)" >/dev/null || echo $? >"$WORK/exec.status"; } 3>&- &
	eventually pgrep -x yes
	engine_kill box
	eventually prints 137 cat "$WORK/exec.status"
}

@test "dockerd's own hang on an attached client is named by why" {
	launch box -- sh -c "$ON_CUE; exec yes $(printf %01000d 0)"
	stalled_client attach --no-stdin box
	eventually prints attach docker events --since 0 --until 0s --filter event=attach --format '{{.Action}}'
	proceed box
	eventually is_backed_up
	background engine_kill box 2>/dev/null
	eventually has_step box output-unread
	contains "$(why box .advice)" "the engine's own hang"
	kill -KILL "$CLIENT"
	equal "$(exit_code_of box)" 137
}
