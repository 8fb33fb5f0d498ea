#!/usr/bin/env bats
# How `quietus setup` treats config files.

load lib/common

setup() { FILE=$BATS_TEST_TMPDIR/etc/config && mkdir "${FILE%/*}"; }

use_file() { FILE=${FILE%/*}/$1; }
set_up() { quietus setup "$@" --config="$FILE"; }
write() { printf '%b' "$1" >"$FILE" && cp "$FILE" "$FILE.before"; }
unchanged() { cmp "$FILE" "$FILE.before"; }

# pretend PROGRAM VERSION: only the answer to --version is made up.
pretend() {
	printf '#!/bin/sh\necho "%s version %s, build 0"\n' "$1" "$2" >"$BATS_TEST_TMPDIR/$1"
	chmod +x "$BATS_TEST_TMPDIR/$1"
	PATH=$BATS_TEST_TMPDIR:$PATH
}

# value FILE JQ-FILTER
value() { python3 -c 'import json, sys, tomllib; json.dump(tomllib.load(sys.stdin.buffer), sys.stdout)' <"$1" | jq -cr "$2"; }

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

@test "--json says whether the config changed, whether a reload suffices, and what is behind quietus" {
	result() { query_json set_up docker --json "$@" -- -c '[.changed, .reload_suffices, .runtime]'; }
	write '{}'
	prints '[false,true,null]' result --undo
	prints "[true,true,\"$(command -v runc)\"]" result --default --dry-run
	unchanged
	prints "[true,true,\"$(command -v runc)\"]" result --default
	prints "[false,true,\"$(command -v runc)\"]" result --default
	prints "[true,false,\"$(command -v runc)\"]" result --undo
	unchanged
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

@test "the choice of shim or wrapper follows Docker's version" {
	pretend dockerd 23.0.6
	set_up docker
	equal "$(jq -c .runtimes.quietus "$FILE")" '{"path":"/usr/bin/quietus-runc"}'
	pretend dockerd 24.0.0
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

@test "Docker's former default stays behind quietus, with its arguments" {
	pretend dockerd 26.1.5
	write '{"default-runtime": "gpu", "runtimes": {"gpu": {"path": "gpu-runtime"}}}'
	set_up docker --default
	prints 'BinaryName = "gpu-runtime"' cat "$(jq -r .runtimes.quietus.options.ConfigPath "$FILE")"
	rm /var/lib/quietus/setup/*
	set_up docker --undo
	prints gpu jq -r '."default-runtime"' "$FILE"
	write '{}'
	set_up docker
	jq '.runtimes.crun = {path: "/usr/bin/crun", runtimeArgs: ["--debug"]} | ."default-runtime" = "crun"' "$FILE" >"$FILE.new"
	mv "$FILE.new" "$FILE"
	set_up docker --default
	prints '{"path":"/etc/quietus/quietus-runc.d/usr/bin/crun","runtimeArgs":["--debug"]}' jq -c .runtimes.quietus "$FILE"
	contains "$(/etc/quietus/quietus-runc.d/usr/bin/crun --version)" 'crun version'
	contains "$(set_up docker --default)" 'Nothing to do'
}

@test "an option that dockerd has on its command line is not put in the file too" {
	write '{}'
	cp /bin/bash "$BATS_TEST_TMPDIR/dockerd"
	mkdir -p "$WORK" && mkfifo "$BATS_TEST_TMPDIR/never"
	background "$BATS_TEST_TMPDIR/dockerd" -c "read <>$BATS_TEST_TMPDIR/never" - --config-file "$FILE" --add-runtime=a=b
	eventually pgrep -x dockerd
	rm "$BATS_TEST_TMPDIR/dockerd"
	refused docker '{}' --add-runtime
	clean_up
}

@test "containerd 2 gets a drop-in of its own where the config imports a folder" {
	table='plugins."io.containerd.cri.v1.runtime".containerd' own=${FILE%/*}/conf.d/zz-quietus.toml
	write "version = 3\nimports = ['conf.d/*.toml']\n[$table.runtimes.gpu.options]\nSystemdCgroup = true\n"
	mkdir "${own%/*}"
	printf '%s\n' "[$table]" 'default_runtime_name = "gpu"' 'runtimes.gpu.options.BinaryName = "nv"' >"${own%/*}/99-gpu.toml"
	set_up containerd --default
	unchanged
	prints '[3,"quietus",{"SystemdCgroup":true,"BinaryName":"nv"}]' value "$own" "[.version, (.$table | .default_runtime_name, .runtimes.quietus.options)]"
	sed -i 's/ *#.*//' "$own"
	set_up containerd --undo
	prints 99-gpu.toml ls -A "${own%/*}"
}

@test "CRI-O's handler is a copy of the default one, and a later drop-in does not beat it" {
	use_file crio.conf.d/90-quietus.conf
	mkdir "${FILE%/*}"
	printf '%s\n' '[crio.runtime]' 'default_runtime = "crun"' '[crio.runtime.runtimes.crun]' 'runtime_path = "/usr/libexec/crio/crun"' \
		'runtime_root = "/run/crun"' 'monitor_path = "/usr/libexec/crio/conmon"' 'allowed_annotations = [' '"a",' ']' >"${FILE%/*}/10-crio.conf"
	set_up crio --default
	prints '"/etc/quietus/quietus-runc.d/usr/libexec/crio/crun" "/run/crun" "/usr/libexec/crio/conmon" ["a"]' \
		value "$FILE" '.crio.runtime.runtimes.quietus | map(tojson) | join(" ")'
	printf '[crio.runtime]\ndefault_runtime = "crun"\n' >"${FILE%/*}/99-other.conf"
	run set_up crio --default
	contains "$status $output" "1 quietus: $FILE would have no effect"
	set_up crio --undo

	unshare --mount sh -ec "mkdir -p /etc/crio; mount --bind ${FILE%/*/*} /etc/crio; quietus setup crio --default"
	prints quietus value "${FILE%/*}/zz-quietus.conf" .crio.runtime.default_runtime
}

@test "Podman 6's main file is not created, as it would hide the distribution's" {
	pretend podman 6.0.0
	use_file containers.conf
	run set_up podman
	contains "$status $output" "1 quietus: $FILE would hide"
	[[ ! -e $FILE ]]
}

@test "--default says what the policy does, and --oom-policy sets it" {
	contains "$(set_up docker --default)" 'gets oom_policy = report: when the OOM killer takes any one process'
	contains "$(set_up docker --default --oom-policy=kill --dry-run)" 'That ends a service'
	contains "$(quietus setup crio --default --dry-run)" 'pod gets oom_policy = report'
	configure $'# oom_policy = stop\r' $'OOM-Policy=stop # ours\r' $'stop_grace = 1s\r'
	set_up docker --oom-policy=report --dry-run
	grep -q =stop /etc/quietus/quietus.conf
	contains "$(set_up docker --default --oom-policy=report)" 'gets oom_policy = report'
	prints $'# oom_policy = stop\r\noom_policy = report # ours\r\nstop_grace = 1s\r' cat /etc/quietus/quietus.conf
	rm /etc/quietus/quietus.conf
	set_up docker --oom-policy stop
	prints 'oom_policy = stop' cat /etc/quietus/quietus.conf
	rm /etc/quietus/quietus.conf
	run set_up docker --oom-policy=reprot
	contains "$status $output" '2 quietus'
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

@test "with nothing to undo, an engine is asked for nothing but its version" {
	for engine in docker:dockerd:26.1 containerd:containerd:1.7 podman:podman:5.4 crio:crio:1.31; do
		IFS=: read -r name program version <<<"$engine"
		pretend "$program" "$version"
		echo "echo \"\$*\" >>$BATS_TEST_TMPDIR/$name.asked" >>"$BATS_TEST_TMPDIR/$program"
		contains "$(quietus setup "$name" --undo)" 'Nothing to do'
		prints --version cat "$BATS_TEST_TMPDIR/$name.asked"
	done
}
