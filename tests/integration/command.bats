#!/usr/bin/env bats
# The operator's command.

load lib/common
load lib/cgroups

setup() { use_integration runc; }
teardown() { clean_up; }

finished() { start "$1" -- true && exit_code_of "$1" >/dev/null && eventually nothing_is_left; }
history_is() { equal "$(quietus ps --all --json | jq -r 'map(.id) | join(" ")')" "$1"; }

@test "every series is present from zero, on a host where nothing has run" {
	unshare --mount sh -c 'mkdir -p /run/quietus && mount -t tmpfs -o mode=700 empty /run/quietus && quietus metrics' >"$WORK/metrics"
	for series in 'destroy_failures_total{kind="container"}' 'destroy_failures_total{kind="orphan"}' oom_kills_total \
		freezer_timeouts_total cpu_quota_lifts_total stuck_containers unwatched_containers 'gpus{state="quarantined"}'; do
		grep -qxF "quietus_$series 0" "$WORK/metrics"
	done
}

@test "every command has help, and a slip gets a suggestion and status 2" {
	for command in ps why events kill recover metrics gpu doctor setup; do
		contains "$(quietus $command --help)" "Usage: quietus $command"
	done
	[[ $(quietus --version) =~ ^quietus\ [0-9] ]]
	run quietus recovre
	equal "$status" 2
	contains "$output" "did you mean 'recover'?"
	run quietus ps --jsno
	contains "$status $output" "2 quietus: unknown option '--jsno'; did you mean '--json'?"
	run quietus kill --grace=soon x
	contains "$status $output" "2 quietus: --grace cannot be 'soon'"
}

@test "someone who is not root is told so" {
	run setpriv --reuid=65534 --regid=65534 --clear-groups env -i /usr/bin/quietus ps
	equal "$status" 4
	contains "$output" sudo
}

@test "a container is found by a unique prefix or its name, also after its removal" {
	finished web-one
	SPEC_EDIT='.annotations = {"io.kubernetes.cri.container-name": "trainer", "io.kubernetes.cri.sandbox-name": "job",
		"io.kubernetes.cri.sandbox-namespace": "lab"}' finished web-two
	for wanted in web-t trainer job/trainer lab/job/trainer job; do why_is $wanted .id web-two; done
	run quietus why web
	contains "$status $output" '1 quietus: '"'web' matches more than one container"
	run quietus why nobody
	contains "$status $output" "1 quietus: no container 'nobody'"
}

@test "ps aligns its table, and uses colour only on a terminal without NO_COLOR" {
	launch a -- workload hold 1
	launch a-longer-name -- workload hold 1
	run quietus ps
	equal "$(awk '{ print index($0, $3) }' <<<"$output" | sort -u | wc -l) ${#lines[@]}" '1 3'
	[[ $output != *$'\e'* ]]
	contains "$(TERM=xterm script -qec 'quietus ps' /dev/null </dev/null)" $'\e[32mrunning'
	contains "$(TERM=xterm NO_COLOR=1 script -qec 'quietus ps' /dev/null </dev/null | tee "$WORK/plain")" running
	lacks "$(<"$WORK/plain")" $'\e'
}

@test "kill sends the stop signal, and SIGKILL only after the grace" {
	launch polite -- sh -c "trap 'exit 5' TERM; echo ready; sleep 600 & wait"
	launch deaf -- workload hold 1
	quietus kill --grace=1s polite deaf
	equal "$(exit_code_of polite) $(exit_code_of deaf)" '5 137'
	contains "$(steps_of deaf)" 'start stop kill'
	quietus kill deaf
}

@test "the history keeps the newest history_limit runs" {
	configure 'history_limit = 2'
	for name in h1 h2 h3; do finished $name; done
	eventually history_is 'h3 h2'
}

@test "events can be followed and filtered, and reach syslog" {
	if ! has_systemd; then
		mount -t tmpfs -o mode=755 devices "$(mkdir -p "$WORK/dev" && echo "$WORK/dev")"
		cp -a /dev/{null,zero,urandom,tty} "$WORK/dev"
		mount --bind "$WORK/dev" /dev
		background busybox syslogd -n -O "$WORK/syslog"
		eventually test -S /dev/log
	fi
	background quietus events --follow --json eventful >"$WORK/followed"
	finished eventful
	eventually grep -q '"exit"' "$WORK/followed"
	equal "$(jq -r .event "$WORK/followed" | sed -n '1p;$p' | xargs)" 'start exit'
	contains "$(quietus events --since=1h eventful)" 'began to watch it'
	prints '' quietus events --since=2999-01-01T00:00:00+02:00
	if has_systemd; then
		eventually journalctl -q -t quietus --grep 'eventful exit: '
	else
		eventually grep -q 'quietus.*eventful exit: ' "$WORK/syslog"
		umount --lazy /dev
	fi
}
