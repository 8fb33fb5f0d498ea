#!/usr/bin/env bats
# Many containers and execs leave nothing behind. For a long run: CONTAINERS=1000 EXECS=2000.
# long: run by tests/run --all

load lib/common
load lib/shim

teardown() { clean_up; }
teardown_file() { stop_engines; }

@test "short containers, eight at a time, all have their own output and exit code" {
	local count=${CONTAINERS:-40} lane lanes=() number printed code
	use_integration ctr
	for lane in {0..7}; do
		for ((number = lane; number < count; number += 8)); do
			code=0
			printed=$(ctr run --rm --runtime io.containerd.quietus.v2 "$IMAGE" "c$number" \
				sh -c "echo $number; exit $((number % 256))" </dev/null) || code=$?
			if [[ "$printed $code" == "$number $((number % 256))" ]]; then echo right; else echo "c$number: $printed $code"; fi
		done >"$WORK/lane.$lane" 3>&- &
		lanes+=($!)
	done
	wait "${lanes[@]}"
	equal "$(sort "$WORK"/lane.? | uniq -c | xargs)" "$count right"
	eventually not shim_pids
	prints '' find /run/containerd/{s,runc/default} -mindepth 1
	not grep containerd-state /proc/self/mountinfo
}

@test "execs leave no descriptor or file, and the shim's memory stays flat" {
	EXECS=${EXECS:-100} scenario many_execs >&3
}
