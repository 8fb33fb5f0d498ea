#!/usr/bin/env bats
# How `quietus setup` treats config files.

load lib/common

setup() { FILE=$BATS_TEST_TMPDIR/etc/config && mkdir "${FILE%/*}"; }

set_up() { quietus setup "$@" --config="$FILE"; }
write() { printf '%b' "$1" >"$FILE" && cp "$FILE" "$FILE.before"; }
unchanged() { cmp "$FILE" "$FILE.before"; }

# pretend_docker VERSION: only the answer to --version is made up.
pretend_docker() {
	printf '#!/bin/sh\necho "Docker version %s, build 0"\n' "$1" >"$BATS_TEST_TMPDIR/dockerd"
	chmod +x "$BATS_TEST_TMPDIR/dockerd"
	PATH=$BATS_TEST_TMPDIR:$PATH
}

# round_trip ENGINE TEXT
round_trip() {
	write "$2"
	set_up "$1" --dry-run --default | grep -q '^+.*quietus'
	unchanged
	set_up "$1"
	not grep -Eq '(default.runtime(_name)?"?|^ *runtime) ?[=:] "quietus"' "$FILE"
	set_up "$1" --default
	grep -Eq '(default.runtime(_name)?"?|^ *runtime) ?[=:] "quietus"' "$FILE"
	inode=$(stat -c %i "$FILE")
	contains "$(set_up "$1" --default)" 'Nothing to do'
	contains "$(set_up "$1")" 'Nothing to do'
	equal "$(stat -c %i "$FILE")" "$inode"
	set_up "$1" --undo
	unchanged
	contains "$(set_up "$1" --undo)" 'Nothing to do'
}

# refused ENGINE TEXT MESSAGE
refused() {
	write "$2"
	run set_up "$1"
	equal "$status ${#lines[@]}" '1 1'
	contains "$output" "$FILE"
	contains "$output" "$3"
	unchanged
}

@test "--undo restores daemon.json byte for byte" {
	round_trip docker '{\n\t"default-runtime": "nvidia",\n\t"runtimes": {"nvidia": {"path": "n"}},\n\t"n": 1.50e3\n}'
	round_trip docker '{"runtimes": null}\n'
	round_trip docker '\xef\xbb\xbf{"runtimes": {}}\r\n'
	round_trip docker ''
}

@test "--undo restores TOML byte for byte" {
	round_trip podman '# ours\n[engine]\n  runtime = "crun" # fast\n[engine.runtimes]\n[machine]'
	round_trip podman '[containers]\r\nenv = [\r\n "a=[engine]", # b\r\n]\r\n'
	round_trip podman ''
	round_trip crio '[crio.runtime]\ndefault_runtime = "crun"\n'
	round_trip containerd 'disabled_plugins = ["cri"]\n'
	round_trip containerd "version = 3\n[plugins.'io.containerd.cri.v1.runtime'.containerd]\ndefault_runtime_name = 'x'"
}

@test "a file that setup made goes away again" {
	for engine in docker containerd podman crio; do
		set_up "$engine" --dry-run
		[[ ! -e $FILE ]]
		set_up "$engine" --default
		equal "$(stat -c %a "$FILE")" 644
		set_up "$engine" --undo
		prints '' ls -A "${FILE%/*}"
	done
}

@test "edits made since setup outlast --undo, and the former default comes back" {
	write '{"default-runtime": "crun", "big": 18446744073709551615}'
	set_up docker --default
	sed -i 's/"big"/"debug": true, &/' "$FILE"
	set_up docker --undo
	equal "$(tr -d ' \n' <"$FILE")" '{"default-runtime":"crun","debug":true,"big":18446744073709551615}'

	write '[containers]\n'
	set_up podman --default
	echo 'events_logger = "file"' >>"$FILE"
	set_up podman --undo
	equal "$(sed 's/ #.*//' "$FILE")" $'[containers]\n[engine]\nevents_logger = "file"'
}

@test "--undo works after another tool has dropped the comments" {
	write 'version = 2\n'
	set_up containerd --default
	sed -i 's/ #.*//' "$FILE"
	set_up containerd --undo
	not grep quietus "$FILE"
}

@test "the door follows Docker's version" {
	pretend_docker 23.0.6
	set_up docker
	equal "$(jq -c .runtimes.quietus "$FILE")" '{"path":"/usr/bin/quietus-runc"}'
	pretend_docker 24.0.0
	contains "$(set_up docker)" 'systemctl reload docker'
	equal "$(jq -c .runtimes.quietus "$FILE")" '{"runtimeType":"io.containerd.quietus.v2"}'
	set_up docker --undo
	[[ ! -e $FILE ]]
}

@test "containerd's runtime goes where the file's version wants it, with the default runtime's settings" {
	for layout in 1:cri 2:\"io.containerd.grpc.v1.cri\" 3:\"io.containerd.cri.v1.runtime\"; do
		table=plugins.${layout#*:}.containerd
		write "version = ${layout%%:*}\n[$table]\ndefault_runtime_name = 'gpu'\n[$table.runtimes.gpu]
			pod_annotations = [\n'a.*',\n]\noptions = { BinaryName = 'nv', SystemdCgroup = true }\n"
		set_up containerd
		contains "$(<"$FILE")" 'pod_annotations = ["io.quietus.*", "a.*"]'
		equal "$(tail -n 3 "$FILE" | sed 's/ #.*//' | xargs -d '\n')" \
			"[$table.runtimes.quietus.options] BinaryName = \"nv\" SystemdCgroup = true"
		set_up containerd --undo
		unchanged
	done
}

@test "a file that cannot be parsed or edited is refused in one line, and left alone" {
	refused docker '{"debug": true,}' "$FILE"
	refused docker '[]' 'not a JSON object'
	refused docker '{"runtimes": []}' '"runtimes" is not an object'
	refused docker '{"runtimes": {}, "runtimes": {}}' 'twice'
	refused docker '{"runtimes": {"quietus": {"path": "/bin/other"}}}' 'another program'
	refused docker '{\0}' 'NUL'
	refused podman '[engine]\nruntime = crun\n' 'line 2: expected a value'
	refused podman 'engine = { runtime = "crun" }\n' 'by hand'
	refused containerd 'version = 9\n' 'version is not'
	refused crio '[crio]\n[crio]\n' 'line 2: crio is already defined on line 1'
}

@test "a linked config stays a link, and its file keeps owner and mode" {
	echo '{}' >"$FILE.real"
	chown 12:34 "$FILE.real"
	chmod 640 "$FILE.real"
	ln -s config.real "$FILE"
	set_up docker
	[[ -L $FILE ]]
	grep -q quietus "$FILE.real"
	equal "$(stat -c '%u:%g %a' "$FILE.real")" '12:34 640'
}

@test "a full disk leaves the config as it was" {
	mount -t tmpfs -o size=8k full "${FILE%/*}"
	write '[engine]\n'
	run set_up podman
	unchanged && left=$(ls -Am "${FILE%/*}")
	umount "${FILE%/*}"
	contains "$status $output" 'No space left'
	equal "$left" 'config, config.before'
}

@test "a mistyped engine gets a suggestion, and anyone but root a clear answer" {
	run quietus setup dokcer
	equal "$status" 2
	contains "$output" docker
	run setpriv --reuid=65534 --regid=65534 --clear-groups quietus setup docker
	equal "$status" 4
	contains "$output" root
}
