#!/usr/bin/env bats
# Whatever a container can name stays text, wherever quietus shows it.

load lib/common

export OOM_POLICY=kill

setup() { use_integration runc; }
teardown() { clean_up; }

# is_plain STATUS COMMAND...: it exits with that status, since an error's text would be plain too. It prints valid
# UTF-8 with no control character but the newline, no direction mark and no line of its own making.
is_plain() {
	local status=0
	"${@:2}" >"$BATS_TEST_TMPDIR/shown" 2>&1 || status=$?
	equal "${*:2}: status $status" "${*:2}: status $1" && [[ -s $BATS_TEST_TMPDIR/shown ]] && iconv -f UTF-8 -t UTF-8 "$BATS_TEST_TMPDIR/shown" >/dev/null &&
		not env LC_ALL=C grep -naP '[\x00-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80[\x8e\x8f\xae]|\xd8\x9c|^FAKE' "$BATS_TEST_TMPDIR/shown"
}

is_json() { "$@" >"$BATS_TEST_TMPDIR/shown" && query_json iconv -f UTF-8 -t UTF-8 "$BATS_TEST_TMPDIR/shown" -- -e . >/dev/null; }

# everything_is_text ID
everything_is_text() {
	local command
	for command in 'ps --all' "why $1" events 'gpu list'; do
		# shellcheck disable=SC2086
		is_plain 0 quietus $command && is_plain 0 quietus $command --json && is_json quietus $command --json || return
	done
	is_plain 0 quietus metrics
	not grep -vP '^(# (HELP|TYPE) .*|quietus_\w+(\{\w+="[\w-]+"\})? \d+)$' "$BATS_TEST_TMPDIR/shown"
}

@test "a survivor's name" {
	configure 'stuck_timeout = 1s' 'gpu_device = gpu0 /dev/fuse'
	dead_filesystem
	launch masked --mount "$DEAD" --device /dev/fuse -- \
		sh -c "COMM=\$(printf '\"\\\\\\033[2J\\377%%\\nFAKE) ') workload hang $DEAD/x & exec sleep 600"
	eventually pgrep -r D,S FAKE
	is_plain 3 quietus kill --grace=0 masked
	why_is masked '.survivors | any(.comm == "\"\\\u001b[2J\ufffd%\nFAKE) ")' true
	contains "$(quietus why masked)" '\x1b[2J\xff%\x0aFAKE'
	everything_is_text masked
}

@test "an OOM victim's name" {
	launch victim --memory 16 -- \
		sh -c "echo ready; (printf '\\033]0;\\n,pid=1,\\377' >/proc/self/comm; s=x; while :; do s=\$s\$s; done); sleep 600"
	equal "$(exit_code_of victim)" 137
	why_is victim .cause oom
	everything_is_text victim
}

@test "the names in annotations, in records, leases and refusals" {
	configure 'gpu_device = gpu0 /dev/fuse'
	name='"a\"b\\ \u001b[31m\u202e\u200e\u200f\u061c\r\nFAKE\nend\n%00"'
	SPEC_EDIT=".annotations = {\"io.kubernetes.cri.container-name\": $name, \"io.kubernetes.cri.sandbox-name\": \"\u009b2J\"}" \
		launch named --device /dev/fuse -- workload hold 1
	why_is named ".name == $name" true
	INTEGRATION=wrapper is_plain 1 start rival --device /dev/fuse -- true
	everything_is_text named
	quietus kill --grace=0 named
	eventually nothing_is_left
	why_is named ".name == $name" true
}

@test "settings and ids that are refused" {
	export INTEGRATION=wrapper
	SPEC_EDIT='.annotations = {"io.quietus.oom-policy": "\u001b[2J\nFAKE"}' is_plain 1 start value -- true
	SPEC_EDIT='.process.env += ["QUIETUS_\u001b\nFAKE=1", "QUIETUS_MODE=observe"]' is_plain 1 start key -- true
	for id in $'a\nFAKE' $'\e[2J' $'\xff' ../escape '"'; do
		is_plain 1 quietus-runc create --bundle "$WORK/bundles/key" "$id"
		contains "$(<"$BATS_TEST_TMPDIR/shown")" 'invalid container id'
		is_plain 1 quietus why "$id"
	done
	[[ ! -e /run/quietus/escape ]]
	is_plain 0 quietus events
	is_json quietus events --json
}
