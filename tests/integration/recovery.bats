#!/usr/bin/env bats
# `quietus recover` after each kind of crash and damage, and at scale.

load lib/common
load lib/state

export OOM_POLICY=kill

setup() { use_integration runc; }

teardown() {
	uncover
	clean_up
}

# Its record stays, with no watcher, and the runtime runs no hook for it.
start_abandoned() {
	launch "$1" "${@:2}" -- workload hold 1
	kill_watcher "$1"
}

# start_orphan NAME SCRIPT [OPTION...]: the script's process outlives init and the watcher.
start_orphan() {
	local init runtime
	launch "$1" --host-pid "${@:3}" -- sh -c "$2 & exec sleep 600"
	kill_watcher "$1"
	init=$(pid_of "$1")
	runtime=$(parent_of "$init")
	kill -KILL $((runtime)) "$init"
	eventually not is_alive "$init"
}

# bats test_tags=short-vm
@test "a container whose watcher died is counted, watched again, and torn down at its next OOM" {
	launch bereft --memory 16 -- sh -c 'trap "workload hog" USR1; echo ready; while :; do sleep 600 & wait; done'
	kill_watcher bereft
	metric_is quietus_unwatched_containers 1
	equal "$(recovered)" '{"rearmed":1}'
	metric_is quietus_unwatched_containers 0
	equal "$(recovered)" '{"watched":1}'
	kill -USR1 "$(pid_of bereft)"
	equal "$(exit_code_of bereft)" 137
	why_is bereft .cause oom
}

@test "a record from before a reboot ends as lost, and today's process and cgroup are left alone" {
	start_abandoned rebooted
	sed -i 's/ boot=[^ ]*/ boot=11111111-2222-3333-4444-555555555555/' "$(record_of rebooted)"
	equal "$(recovered)" '{"finished":1}'
	why_is rebooted '[.state, .cause] | join(" ")' 'exited lost'
	is_alive "$(pid_of rebooted)"
}

@test "a bystander with the same pid, in a new cgroup of the same path, is not signalled" {
	start_abandoned reused
	init=$(pid_of reused) group=$(cgroup_of "$init" freezer)
	cp -a /run/quietus/containers/reused "$WORK/saved"
	remove reused
	eventually nothing_is_left
	mv "$WORK/saved" /run/quietus/containers/reused
	background sleep 600
	bystander=$!
	sed -i "s/^init pid=$init /init pid=$bystander /; s/state=running/state=stopping/" "$(record_of reused)"
	mkdir -p "$group"
	echo "$bystander" >"$group/cgroup.procs"

	equal "$(recovered)" '{"finished":1}'
	equal "$(<"$group/cgroup.procs")" "$bystander"
	is_alive "$bystander"
	kill "$bystander"
	eventually rmdir "$group"
}

@test "records that are empty, cut short, garbage, huge or no files are set aside, and the rest recovered" {
	litter stale 8
	truncate -s 0 "$(record_of stale-0)"
	truncate -s -4 "$(record_of stale-1)"
	head -c 900 /usr/bin/quietus >"$(record_of stale-2)"
	truncate -s -4 "$(record_of stale-3)" && truncate -s 1G "$(record_of stale-3)"
	file=$(record_of stale-4) && rm "$file" && mkfifo "$file"
	file=$(record_of stale-5) && ln -sf /etc/passwd "$file"
	equal "$(recovered)" '{"finished":2,"damaged":6}'
	for i in {0..7}; do why_is "stale-$i" .cause lost; done
	equal "$(find /run/quietus/damaged -mindepth 1 | wc -l)" 6
	equal "$(recovered)" '{}'
}

@test "a newer release's record is left as it is" {
	litter stale 2
	sed -i '1s/1$/2/' "$(record_of stale-0)"
	before=$(cat "$(record_of stale-0)")
	equal "$(recovered)" '{"finished":1,"newer":1}'
	equal "$(cat "$(record_of stale-0)")" "$before"
	run quietus why stale-0
	contains "$output" 'newer release'
	rm -r /run/quietus/containers/stale-0
}

@test "a record with unknown steps, keys and values still gets a new watcher" {
	start_abandoned later
	sed -i 's/^end$/step kind=warn at_ms=1790000000000 signal=10\nautopsy anon=5\nend/; s/ door=hook/ door=plugin/' "$(record_of later)"
	equal "$(recovered)" '{"rearmed":1}'
	eventually why_is later '[.state, .door, .steps[].step] | join(" ")' 'running hook start rearm'
	quietus kill --grace=0 later
	eventually nothing_is_left
}

@test "damaged counters are not shown, and start again from zero" {
	cover /run/quietus
	for first in 0 32; do
		launch "counted-$first" -- workload hold 1
		head -c $((512 - first)) /dev/zero | tr '\0' '\252' |
			dd of=/run/quietus/counters seek=$first oflag=seek_bytes conv=notrunc status=none
		run quietus metrics
		contains "$status $output" '/run/quietus/counters is damaged'
		equal "$status" 1
		lacks "$output" quietus_oom_kills_total
		quietus recover
		metric_is quietus_oom_kills_total 0
		remove "counted-$first"
	done
	eventually nothing_is_left
}

@test "a watcher writes its damaged record again" {
	launch mended -- workload hold 1
	echo garbage >"$(record_of mended)"
	equal "$(recovered)" '{"watched":1}'
	eventually why_is mended .state running
}

@test "a GPU stays held while its owner lives, though the owner's record is lost" {
	configure 'gpu_device = gpu0 /dev/fuse'
	start_abandoned owner --device /dev/fuse
	: >"$(record_of owner)"
	equal "$(recovered)" '{"damaged":1}'
	not gpu_is gpu0 free
	remove owner
	quietus recover
	gpu_is gpu0 free
}

@test "orphans are worked on side by side, and those that resist are counted once and stay watched" {
	before=$(metric 'quietus_destroy_failures_total{kind="orphan"}')
	configure 'stuck_timeout = 3s'
	dead_filesystem
	for name in stuck-{1..3}; do start_orphan "$name" "workload hang $DEAD/$name" --mount "$DEAD"; done
	start_orphan plain 'workload hold 1'
	litter stale 1

	run quietus recover
	equal "$status" 0
	contains "${lines[0]}" 'stale-0: had ended'
	contains "${lines[1]}" 'plain: an orphan; its processes are gone'
	contains "$output" 'orphans left: 3'
	# Each was killed before any was given up on.
	equal "$(quietus events | awk '$2 ~ /^stuck-/ && $3 ~ /^(kill|orphan)$/ { print $3 }' | uniq | xargs)" 'kill orphan'
	quietus recover
	metric_is 'quietus_destroy_failures_total{kind="orphan"}' $((before + 3))
	revive_filesystem
	for name in stuck-{1..3}; do eventually why_is "$name" .state exited; done
}

@test "several recoveries at once finish each record once" {
	cover /var/lib/quietus
	litter stale 100
	printf '%s\n' recover{,,,} | xargs -P 4 -n 1 quietus
	eventually nothing_is_left
	equal "$(find /var/lib/quietus/history -name '*-stale-*' | wc -l)" 100
}

@test "recovery never looks at 400,000 finished records, and they are trimmed within 16 MiB (MESOS-6285)" {
	cover /var/lib/quietus nr_inodes=0
	configure 'history_limit = 50'
	litter finished 400000
	touch -a -d 2001-01-01 /var/lib/quietus/history
	within_memory 16 quietus recover
	equal "$(date -d "@$(stat -c %X /var/lib/quietus/history)" +%Y)" 2001

	litter stale 20
	within_memory 16 quietus recover
	equal "$(find /var/lib/quietus/history -name '*-stale-*' | wc -l)" 20
	equal "$(find /var/lib/quietus/history -name '*-finished-*' | sed 's/.*-//' | sort -n | xargs)" "$(echo {399970..399999})"
}

@test "1,000 stale records are recovered within 16 MiB and 32 descriptors" {
	cover /var/lib/quietus
	litter stale 1000
	equal "$(within_memory 16 prlimit --nofile=32 quietus recover | tail -n 1)" 'finished: 1000'
}

@test "setup's backup of format 1 still restores Docker's config to the byte" {
	backup=$BATS_TEST_DIRNAME/../fixtures/state-1/docker-memo.json
	cover /etc/docker
	cover /var/lib/quietus
	install -D "$backup" /var/lib/quietus/setup/docker-f18e2d912b68dec6.json
	jq -j .after "$backup" >/etc/docker/daemon.json
	quietus setup docker --undo
	equal "$(</etc/docker/daemon.json)" '{ "debug" : true }'
}
