#!/usr/bin/env bats
# A host that is out of order: full and read-only disks, dead logs, stopped processes, a clock that jumps.

load lib/common
load lib/state
load ../faults/faulty

export OOM_POLICY=kill

ON_CUE='trap "workload hog" USR1; echo ready; while :; do sleep 600 & wait; done'

setup() { use_integration runc; }

teardown() {
	remove_containers
	use_sound_programs
	uncover
	quietus recover
	clean_up
}

fill() { cat /dev/zero >"$1/filler" 2>/dev/null || true; }

ends_by_oom() {
	kill -USR1 "$(pid_of "$1")"
	equal "$(exit_code_of "$1")" 137
}

@test "with a read-only /var, an OOM is acted on and explained" {
	cover /var/lib/quietus ro
	launch readonly --memory 16 -- sh -c "$ON_CUE"
	ends_by_oom readonly
	eventually nothing_is_left
	why_is readonly .cause oom
}

@test "with /var/lib/quietus on a dead server, commands answer, kills go on and the cause is kept" {
	launch hungry --memory 16 -- sh -c "$ON_CUE"
	litter stale 1
	dead_filesystem
	mkdir -p /var/lib/quietus && mount --bind "$DEAD" /var/lib/quietus && COVERED+=(/var/lib/quietus)
	for command in ps metrics recover; do
		timeout -s KILL $((30 * PATIENCE)) quietus $command >"$WORK/$command.out" 2>&1 3>&- &
		commands+=($!)
	done
	ends_by_oom hungry
	for pid in "${commands[@]}"; do eventually not is_alive "$pid"; done
	contains "$(<"$WORK/ps.out")" '/var/lib/quietus does not answer'
	contains "$(<"$WORK/metrics.out")" quietus_stuck_containers
	contains "$(<"$WORK/recover.out")" stale-0
	eventually compgen -G '/run/quietus/history/*-hungry'
	eventually prints 1 pgrep -c -r D '^quietus'
	revive_filesystem
	uncover
	why_is hungry .cause oom
}

@test "when both state directories fill up, kills go on, GPUs return, and the causes are stored later" {
	cover /run/quietus size=256k
	cover /var/lib/quietus size=64k
	configure 'gpu_device = gpu0 /dev/fuse'
	launch hungry --memory 16 -- sh -c "$ON_CUE"
	launch owner --device /dev/fuse -- workload hold 1
	fill /run/quietus && fill /var/lib/quietus
	ends_by_oom hungry
	quietus kill --grace=0 owner
	equal "$(exit_code_of owner)" 137
	eventually gpu_is gpu0 free
	metric_is quietus_oom_kills_total 1
	rm {/run,/var/lib}/quietus/filler
	eventually nothing_is_left
	why_is hungry .cause oom
	why_is owner .cause killed
}

@test "with a full /run a container starts unwatched, is counted, and ends as lost" {
	cover /run/quietus size=16k
	fill /run/quietus
	for INTEGRATION in runc wrapper; do
		launch "unseen-$INTEGRATION" -- workload hold 1
		metric_is quietus_unwatched_containers 1
		remove "unseen-$INTEGRATION"
		metric_is quietus_unwatched_containers 0
		why_is "unseen-$INTEGRATION" .cause lost
	done
}

@test "with a full /run, a GPU request and on_error = refuse are refused with the cause" {
	cover /run/quietus size=16k
	fill /run/quietus
	configure 'gpu_device = gpu0 /dev/fuse'
	run start greedy --device /dev/fuse -- true
	equal "$status" 1
	contains "$output" 'No space left on device'
	configure 'on_error = refuse'
	run start strict -- true
	equal "$status" 1
	contains "$output" 'cannot supervise container strict: cannot use /run/quietus: No space left on device'
	metric_is quietus_unwatched_containers 0
}

@test "a bundle that the wrapper cannot rewrite is refused once under on_error = refuse" {
	configure 'on_error = refuse'
	bundle=$WORK/bundles/sealed
	INTEGRATION=wrapper make_bundle sealed true
	mount --bind -o ro "$bundle" "$bundle"
	run quietus-runc create --bundle "$bundle" sealed
	umount "$bundle"
	equal "$status" 1
	equal "$output" "quietus: cannot supervise container sealed: cannot rewrite $bundle/config.json: Read-only file system"
	equal "$(quietus events sealed | grep -c refused)" 1
}

@test "a bundle that cannot be rewritten, but has the hooks already, is not called unwatched" {
	INTEGRATION=runc make_bundle hooked workload hold 1
	bundle=$WORK/bundles/hooked
	mount --bind -o ro "$bundle" "$bundle"
	echo 'wrapper hooked' >>"$WORK/containers"
	quietus-runc run --detach --bundle "$bundle" hooked </dev/null >"$WORK/hooked.log" 2>&1 3>&-
	umount "$bundle"
	watcher_of hooked
	lacks "$(quietus events hooked)" unwatched
	prints '' find /run/quietus /var/lib/quietus -path '*/unwatched/*'
	runc delete --force hooked
}

@test "a log pipe that is full or closed holds up neither a start nor a kill" {
	configure 'no such setting' # so that there is something to log
	mkfifo "$WORK/pipe"
	exec {reader}<>"$WORK/pipe"
	exec {writer}>"$WORK/pipe"
	dd if=/dev/zero of="$WORK/pipe" oflag=nonblock bs=4096 2>/dev/null || true
	for state in full closed; do
		launch "$state" -- workload hold 1
		timeout 20 /usr/libexec/quietus/quietus-hook prestart <<<'{' 2>&"$writer" || equal $? 1
		SPEC_EDIT='.process.args = ["true"]' INTEGRATION=wrapper make_bundle "logged-$state"
		timeout 20 quietus-runc run -d --bundle "$WORK/bundles/logged-$state" "logged-$state" </dev/null >&"$writer" 2>&1 3>&-
		quietus-runc delete --force "logged-$state"
		timeout 20 quietus kill --grace=0 nobody "$state" >&"$writer" 2>&1 || equal $? 1
		equal "$(exit_code_of "$state")" 137
		[[ $state == closed ]] || exec {reader}<&-
	done
}

@test "a stopped process that holds the registry's lock delays only claims, and those for a bounded time" {
	configure 'gpu_device = gpu0 /dev/fuse'
	launch owner --device /dev/fuse -- workload hold 1
	background flock --no-fork /run/quietus/gpus sleep 600
	holder=$!
	eventually not flock --nonblock /run/quietus/gpus true
	kill -STOP "$holder"
	quietus kill --grace=0 owner
	launch plain -- workload hold 1
	run start claimant --device /dev/fuse -- true
	equal "$status" 1
	contains "$output" lock
	kill -KILL "$holder"
	eventually gpu_is gpu0 free
}

@test "a stopped watcher holds up neither recovery nor the runtime's delete" {
	launch napping -- workload hold 1
	watcher=$(watcher_of napping)
	kill -STOP "$watcher"
	litter stale 1
	equal "$(recovered)" '{"watched":1,"finished":1}'
	remove napping
	kill -CONT "$watcher"
	eventually why_is napping .state exited
}

@test "a jump of the wall clock neither cuts a grace period short nor draws it out" {
	use_faulty_programs
	year=31536000
	launch patient -- sh -c 'trap "echo asked" TERM; trap "exit 7" USR1; echo ready; while :; do sleep 600 & wait; done'
	background quietus kill --grace=10m patient
	eventually has_printed patient asked
	plan clock $year
	quietus recover # which wakes the watcher
	kill -USR1 "$(pid_of patient)"
	equal "$(exit_code_of patient)" 7

	launch deaf -- sh -c 'trap "echo asked" TERM; echo ready; while :; do sleep 600 & wait; done'
	background quietus kill --grace=1s deaf
	eventually has_printed deaf asked
	plan clock -$year
	equal "$(exit_code_of deaf)" 137
}

@test "after the wall clock is set back, the history still keeps the latest runs" {
	cover /var/lib/quietus
	configure 'history_limit = 1'
	use_faulty_programs
	for shift in 31536000 0; do
		plan clock $shift
		start "at-$shift" -- true
		exit_code_of "at-$shift"
		eventually nothing_is_left
	done
	equal "$(quietus ps --all --json | jq -r '.[].id')" at-0
}
