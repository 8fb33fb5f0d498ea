#!/usr/bin/env bats
# Input past a limit gets one clear line, under a cap on memory and CPU time. Input within them is taken.

load lib/common

HOOK=/usr/libexec/quietus/quietus-hook

setup() {
	use_integration wrapper
	make_bundle big true
	SPEC=$WORK/bundles/big/config.json
}

teardown() { clean_up; }

capped() { prlimit --as=$((256 << 20)) --cpu=$((5 * PATIENCE)) "$@"; }
repeat() { yes "$2" | head -n "$1" | tr -d '\n'; }

# refuses TEXT COMMAND...
refuses() {
	run capped "${@:2}"
	equal "$status ${#lines[@]}" '1 1' && contains "$output" "$1"
}

spec_is_refused() { refuses "$1" quietus-runc create --bundle "${SPEC%/*}" big && contains "$output" "$SPEC"; }

@test "a state that never ends, or is nested without end" {
	refuses 'limit of 16 MiB' $HOOK prestart </dev/zero
	refuses 'nested' $HOOK prestart < <(repeat 1000000 '[')
}

@test "a spec that is too large, too deep, or millions of tiny values" {
	truncate -s 10G "$SPEC"
	spec_is_refused 'limit of 16 MiB'
	repeat 100000 '{"a":' >"$SPEC"
	spec_is_refused 'nested'
	{ echo '{"a":[' && repeat 7000000 '0,' && echo '0]}'; } >"$SPEC"
	spec_is_refused 'memory'
}

@test "a spec that is a FIFO or a device is not waited for" {
	rm "$SPEC" && mkfifo "$SPEC"
	spec_is_refused "$SPEC"
	ln -sf /dev/zero "$SPEC"
	spec_is_refused "$SPEC"
	rm "$SPEC"
}

@test "a spec far larger than engines send is taken" {
	configure 'runtime = /bin/true'
	jq -c '.annotations = ([range(100000) | {key: "key-\(.)", value: "value"}] | from_entries)
		| .process.env += [range(100000) | "VARIABLE_\(.)=value"]
		| .linux.resources.devices += [range(20000) | {allow: true, type: "c", major: 300, minor: ., access: "r"}]
		| .deep = (reduce range(60) as $_ (0; [.]))' "$SPEC" >"$SPEC.large"
	mv "$SPEC.large" "$SPEC"
	capped quietus-runc create --bundle "${SPEC%/*}" big
	equal "$(jq -c '[(.annotations | length), (.hooks.poststop | length)]' "$SPEC")" '[100000,1]'
	capped quietus-runc delete big
}

@test "a value or an id of absurd length" {
	jq '.annotations["io.quietus.stop-grace"] = "9" * 1000000' "$SPEC" >"$SPEC.long"
	mv "$SPEC.long" "$SPEC"
	refuses stop-grace quietus-runc create --bundle "${SPEC%/*}" big
	refuses 'up to 255' quietus-runc create --bundle "${SPEC%/*}" "$(repeat 256 a)"
}

@test "a config file that is too large stops no container" {
	configure
	truncate -s 10G /etc/quietus/quietus.conf
	start survivor -- true
	equal "$(exit_code_of survivor)" 0
	contains "$(quietus events)" '/etc/quietus/quietus.conf: larger than the limit of 1 MiB'
}
