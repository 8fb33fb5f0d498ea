#!/usr/bin/env bats
# quietus-hook, the three sources of settings, and the modes in which quietus holds back.

load lib/common
load lib/cgroups
load lib/state

HOOK=/usr/libexec/quietus/quietus-hook

setup() { use_integration runc; }
teardown() { clean_up; }

@test "bad state gets one line that names the place and the cause, and leaves nothing" {
	mkdir -p "$WORK/empty"
	echo '{}' >"$WORK/empty/config.json"
	while IFS='|' read -r state complaint; do
		run $HOOK prestart <<<"$state"
		equal "$status ${#lines[@]}" '1 1'
		contains "$output" "$complaint"
	done <<-CASES
		|the state on standard input, line 2: invalid JSON
		{"id": "x",|invalid JSON
		[]|has no "id"
		{"id": "a/b", "bundle": "/", "pid": 1}|invalid id 'a/b'
		{"id": "..", "bundle": "/", "pid": 1}|invalid id '..'
		{"id": "x", "pid": 1}|has no "bundle"
		{"id": "x", "bundle": "/nowhere", "pid": 1}|cannot open /nowhere/config.json
		{"id": "x", "bundle": "/", "pid": -1}|invalid "pid"
		{"id": "x", "bundle": "/"}|has no "pid"
		{"id": "x", "bundle": "$WORK/empty", "pid": 4194303}|cannot find its init, process 4194303
	CASES
	nothing_is_left
}

@test "poststop is harmless for an unknown container, and for a live one of the same id" {
	$HOOK poststop <<<'{"id": "unknown", "bundle": "/gone"}'
	launch alive -- workload hold 1
	watcher=$(watcher_of alive)
	$HOOK poststop <<<'{"id": "alive", "bundle": "/elsewhere"}'
	# The watcher takes requests in order, so it has dealt with the hook's once it has mended its record.
	echo garbage >"$(record_of alive)"
	quietus recover
	eventually why_is alive .state running
	prints start steps_of alive
	prints "$watcher" watcher_of alive
	is_alive "$(pid_of alive)"
}

@test "the hook at two stages supervises once" {
	SPEC_EDIT='.hooks = {prestart: [{path: "'$HOOK'", args: ["h", "prestart"]}], createRuntime: [{path: "'$HOOK'", args: ["h", "createRuntime"]}]}' \
		launch twice -- workload hold 1
	equal "$(quietus ps --json | jq length)" 1
}

@test "a process that shares the caller's cgroup is never supervised, so nothing can be signalled" {
	mkdir -p "$WORK/empty"
	echo '{}' >"$WORK/empty/config.json"
	background sleep 600
	bystander=$!
	configure 'on_error = refuse'
	run $HOOK prestart <<<"{\"id\": \"stray\", \"bundle\": \"$WORK/empty\", \"pid\": $bystander}"
	equal "$status" 1
	contains "$output" 'no cgroup of its own'
	run quietus kill --grace=0 stray
	is_alive "$bystander"
}

@test "an annotation beats the environment, which beats the file" {
	configure 'oom_policy = kill'
	start from-file --memory 16 -- sh -c 'workload hog; sleep 600'
	launch from-env --memory 16 --env QUIETUS_OOM_POLICY=report -- sh -c 'workload hog; echo ready; sleep 600'
	SPEC_EDIT='.annotations["io.quietus.oom-policy"] = "report"' \
		launch annotated --memory 16 --env QUIETUS_OOM_POLICY=kill -- sh -c 'workload hog; echo ready; sleep 600'
	equal "$(exit_code_of from-file)" 137
	for name in from-env annotated; do eventually why_is $name '[.state, .oom.kills] | join(" ")' 'running 1'; done
}

@test "with a broken config file containers are only observed, GPUs are refused, and kills go on" {
	configure 'gpu_device = gpu0 /dev/tty41' 'oom_polcy = kill'
	launch degraded --memory 16 --env QUIETUS_OOM_POLICY=kill -- sh -c 'workload hog; echo ready; sleep 600'
	eventually has_step degraded would-kill
	is_running degraded
	contains "$(quietus events degraded)" "quietus.conf, line 2: unknown setting 'oom_polcy'; did you mean oom_policy?"
	run start wants-gpu --device /dev/tty41 -- sleep 600
	equal "$status" 1
	contains "$output" 'line 2'
	quietus kill --grace=0 degraded
	equal "$(exit_code_of degraded)" 137
}

@test "mode = observe records what it would do, and neither kills nor refuses" {
	configure 'mode = observe' 'gpu_device = gpu0 /dev/tty41'
	launch observed --memory 16 --env QUIETUS_OOM_POLICY=kill --device /dev/tty41 -- sh -c 'workload hog; echo ready; sleep 600'
	launch intruder --device /dev/tty41 --env QUIETUS_OOM_POLICY=nonsense -- workload hold 1
	eventually has_step observed would-kill
	why_is observed .state running
	contains "$(quietus events --json intruder | jq -r .event | xargs)" would-refuse
}

@test "the watcher holds none of the runtime's descriptors, and leaves its cgroup" {
	launch apart -- workload hold 1 9>"$WORK/inherited"
	watcher=$(watcher_of apart)
	eventually grep -q /quietus-watchers "/proc/$watcher/cgroup"
	for unwanted in "$WORK/" inotify; do lacks "$(descriptors_of "$watcher")" "$unwanted"; done
	# Its one pipe is the container's log.
	equal "$(descriptors_of "$watcher" | grep pipe:)" "$(readlink "/proc/$(pid_of apart)/fd/2")"
	equal "$(readlink "/proc/$watcher/cwd")" /
}
