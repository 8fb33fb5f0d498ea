#!/usr/bin/env bats
# quietus-runc changes nothing but what it owns.

load lib/common

setup() { use_integration wrapper; }
teardown() { clean_up; }

# A runtime that only reports how it was called.
use_echoing_runtime() {
	printf '#!/bin/sh\nprintf "[%%s]" "$@"\ncat <&7\nexit 42\n' >"$WORK/echoing"
	chmod +x "$WORK/echoing"
	configure "runtime = $WORK/echoing"
}

# spec TEXT: a bundle with exactly this config.json.
spec() {
	bundle=$(mktemp -d "$WORK/bundle.XXXXXX")
	printf '%s' "$1" >"$bundle/config.json"
}

@test "every command, flag, descriptor and exit code passes through" {
	use_echoing_runtime
	for line in '--version' 'features' 'list -q' '--root /r --debug state x' 'exec --detach x create a' 'create --help' \
		'kill --all x 9' 'delete -f x' 'update --memory 1 x' 'a-future-command --new=flag'; do
		read -ra words <<<"$line"
		run quietus-runc "${words[@]}" 7<<<seven
		equal "$status $output" "42 $(printf '[%s]' "${words[@]}")seven"
	done
}

@test "a link's name says which runtime is behind the wrapper, whatever the setting is" {
	use_echoing_runtime
	configure 'runtime = runc'
	link=$WORK/quietus-runc.d$WORK/echoing
	mkdir -p "${link%/*}"
	ln -sf /usr/bin/quietus-runc "$link"
	spec '{}'
	for line in --version "create -b $bundle linked" 'delete linked'; do
		read -ra words <<<"$line"
		run "$link" "${words[@]}" 7</dev/null
		equal "$status $output" "42 $(printf '[%s]' "${words[@]}")"
	done
	grep -q quietus-hook "$bundle/config.json"
}

@test "the rewrite appends to hooks and leaves every other byte of a field alone" {
	use_echoing_runtime
	kept='{"big":18446744073709551615,"low":-9223372036854775808,"f":1.10e+2,"s":"\ud800\u0000\/ é"}'
	spec '{"future":'"$kept"',"hooks":{"prestart":[{"path":"/bin/true"}]},"linux":{"resources":'"$kept"'}}'
	chmod 640 "$bundle/config.json"
	for _ in 1 2; do run quietus-runc create -b "$bundle" exact 7</dev/null; done
	contains "$(<"$bundle/config.json")" '{"future":'"$kept"',"hooks":'
	contains "$(<"$bundle/config.json")" '"linux":{"resources":'"$kept"'}}'
	equal "$(grep -o '"path":"[^"]*"' "$bundle/config.json" | cut -d'"' -f4 | xargs -n1 basename | xargs)" 'true quietus-hook quietus-hook'
	equal "$(stat -c %a "$bundle/config.json")" 640
	run quietus-runc delete exact 7</dev/null
}

@test "a container has the same privileges, limits and signal state as under plain runc" {
	report='grep -E "^(Cap|Seccomp|NoNewPrivs|Sig[BI]|Umask)" /proc/self/status; cat /proc/self/limits /proc/self/oom_score_adj; env; ls /proc/self/fd'
	export SPEC_EDIT='.process.noNewPrivileges = false'
	start wrapped -- sh -c "$report"
	STOCK=1 INTEGRATION=runc start plain -- sh -c "$report"
	equal "$(exit_code_of wrapped) $(exit_code_of plain)" '0 0'
	contains "$(output_of wrapped)" $'NoNewPrivs:\t0'
	equal "$(output_of wrapped)" "$(output_of plain)"
}

@test "with the hooks configured as well, a container is supervised and claimed once" {
	configure 'gpu_device = gpu0 /dev/tty41'
	SPEC_EDIT=".hooks = $(jq -c .hooks /usr/share/quietus/hooks.json)" launch both --device /dev/tty41 -- workload hold 1
	equal "$(quietus ps --json | jq -r 'map(.door) | join(" ")')" wrapper
	equal "$(quietus gpu list --json | jq -c '.[0].owners')" '["both"]'
	equal "$(pgrep -c -r S,R -x quietus-watch)" 1
}

@test "a container stays with the runtime that created it when the setting changes or breaks" {
	launch pinned -- workload hold 1
	configure 'runtime = /nowhere/runtime' 'nonsense'
	engine_kill pinned
	equal "$(exit_code_of pinned)" 137
}

@test "the same id under two roots is two containers" {
	launch twin -- workload hold 1
	run quietus-runc --root "$WORK/other-root" kill twin KILL
	equal "$status" 1
	equal "$(why twin '.cause, .state' | xargs)" 'null running'
}

@test "errors reach the engine's log as JSON, and leave nothing behind" {
	spec '{"process": {"env": ["QUIETUS_OOM_POLICY=explode"]}}'
	run quietus-runc --log "$bundle/log" --log-format json create --bundle "$bundle" bad
	equal "$status ${#lines[@]}" '1 1'
	equal "$(jq -r '.level + ": " + .msg' "$bundle/log")" \
		"error: quietus: QUIETUS_OOM_POLICY cannot be 'explode': expected kill, stop or report"
	nothing_is_left
}

@test "a missing bundle, a broken spec, a bad id and an unknown GPU each get one line" {
	configure 'container_settings = gpus' 'gpu_device = gpu0 /dev/tty41'
	refused() {
		run quietus-runc create --bundle "$1" "$2"
		equal "$status ${#lines[@]}" '1 1'
		contains "$output" "$3"
		nothing_is_left
	}
	refused /nowhere x 'cannot find the bundle /nowhere: No such file'
	spec $'{\n"process": }'
	refused "$bundle" x "$bundle/config.json, line 2: invalid JSON"
	refused "$bundle" ../x "invalid container id '../x'"
	spec '{"hooks": []}'
	refused "$bundle" x 'hooks is not an object'
	spec '{"annotations": {"io.quietus.gpus": "device=gpu9"}}'
	refused "$bundle" x gpu9
	spec '{"annotations": {"io.quietus.oom-policy": "report"}}'
	refused "$bundle" x 'containers may not set oom_policy here'
}
