#!/usr/bin/env bats
# OOM detection races with the cgroup's removal, so it is tried many times. In the VM, systemd removes it.
# long: run by tests/run --all

load lib/common

setup() {
	use_integration runc
	count=200 runtime=(runc)
	if has_systemd; then count=50 runtime=(runc --systemd-cgroup); fi
}

teardown() { clean_up; }

# bundle NAME COMMAND...
bundle() {
	# shellcheck disable=SC2034 # make_bundle reads them
	local memory=16 variables=(QUIETUS_OOM_POLICY=kill) mounts=() devices=() edit=.
	has_systemd && edit='.linux.cgroupsPath = "system.slice:series:'$1'"'
	SPEC_EDIT=$edit make_bundle "$@"
}

# tally PREFIX: how many runs ended with each cause and number of OOM kills.
tally() {
	quietus ps --all --json | jq -r --arg prefix "$1" '
		map(select(.id | startswith($prefix)) | "\(.cause) \(.oom_kills > 0)") | group_by(.)[] | "\(length) \(.[0])"'
}

@test "every OOM in a long series is reported" {
	bundle of-init workload hog
	bundle of-worker sh -c 'workload hog; exit 0'
	for ((i = 0; i < count; i++)); do
		kinds=(of-init of-worker)
		"${runtime[@]}" run --bundle "$WORK/bundles/${kinds[i % 2]}" "oom-$i" </dev/null >/dev/null 2>&1 || true
	done
	eventually nothing_is_left
	equal "$(tally oom-)" "$count oom true"
}

@test "no plain kill in a long series is taken for an OOM" {
	bundle plain sleep 600
	for ((i = 0; i < count; i++)); do
		"${runtime[@]}" run --detach --pid-file "$WORK/pid" --bundle "$WORK/bundles/plain" "kill-$i" </dev/null >/dev/null 2>&1 3>&-
		kill -KILL "$(<"$WORK/pid")"
		eventually "${runtime[@]}" delete "kill-$i"
	done
	eventually nothing_is_left
	equal "$(tally kill- | awk '$2 != "oom" && $3 == "false" { sum += $1 } END { print sum }')" "$count"
}

@test "a script outlives every OOM kill of its children, as it does unwatched" {
	[[ $THROWAWAY_HOST != vm ]] || skip 'a known limit: under emulation, any reader of /proc can cause a second kill'
	# shellcheck disable=SC2016
	start script --memory 16 -- sh -c 'for i in $(seq 2000); do workload hog; usleep 10000; done; exit 0'
	WAIT=300 has_ended script
	why_is script '[.cause, .exit_code] | join(" ")' 'exit 0'
}
