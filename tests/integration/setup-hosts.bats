#!/usr/bin/env bats
# hosts: native trixie
# `quietus setup` on the configs that real hosts have, judged by the engines themselves.

load lib/common
load lib/walk

MAIN=/etc/containerd/config.toml
CRI='plugins."io.containerd.grpc.v1.cri"'
RUNTIMES=$CRI.containerd.runtimes
DROP_INS=/etc/containers/containers.conf.d
RELEASED=$BATS_TEST_DIRNAME/../fixtures/setup-1

setup() {
	build_image
	mkdir -p /etc/docker /etc/containerd/conf.d "$DROP_INS"
	printf '[storage]\ndriver = "vfs"\nrunroot = "%s"\ngraphroot = "%s"\n' "$WORK"/own-podman{-run,} >/etc/containers/storage.conf
	export PODMAN_IGNORE_CGROUPSV1_WARNING=1
}

teardown() {
	clean_up
	stop_engines
	rm -rf /etc/{docker,containerd}/* /etc/crio "$DROP_INS" /etc/containers/{containers,storage}.conf /var/lib/quietus/setup
}

write() { mkdir -p "${1%/*}" && printf '%s\n' "${@:2}" >"$1"; }
runtime() { printf '[%s.%s]\nruntime_type = "io.containerd.%s"\n[%s.%s.options]\n%s\n' "$RUNTIMES" "$1" "$2" "$RUNTIMES" "$1" "${3:-}"; }
# stand_in NAME [VERSION]: a runtime that notes its calls and runs runc.
stand_in() {
	write "$WORK/$1" '#!/bin/sh' "echo \"\$*\" >>$WORK/$1.calls" "${2:+[ \$1 = --version ] && exec echo $2}" 'exec runc "$@"'
	chmod +x "$WORK/$1"
}
files() { find /etc/{docker,containerd,containers} -type f -exec md5sum {} + | sort; }
drop_comments() { sed -i 's/ *#.*//' "$@"; }

dump() {
	local file=$MAIN
	[[ -e $file ]] || file=/dev/null
	containerd --config "$file" config dump 2>/dev/null |
		python3 -c 'import json, sys, tomllib; json.dump(tomllib.load(sys.stdin.buffer), sys.stdout)'
}

cri() { query_json dump -- -cS ".$CRI | $1"; }

# takes_over FORMER [JQ-PATH]: --default changes nothing else, quietus has FORMER's options, and --undo takes it all back.
takes_over() {
	local before saved
	before=$(cri .)
	saved=$(files)
	quietus setup containerd --default
	after=$(cri .)
	prints 'quietus /usr/bin/containerd-shim-quietus-v2' jq -r '.containerd | "\(.default_runtime_name) \(.runtimes.quietus.runtime_path)"' <<<"$after"
	prints "$(jq -c "{SystemdCgroup: false} + .containerd.$1.options" <<<"$before")" jq -c '{SystemdCgroup: false} + .containerd.runtimes.quietus.options' <<<"$after"
	prints "$(jq -c '.containerd |= del(.default_runtime_name, .default_runtime.runtime_type)' <<<"$before")" \
		jq -c '.containerd |= del(.default_runtime_name, .default_runtime.runtime_type, .runtimes.quietus)' <<<"$after"
	quietus setup containerd --undo
	prints "$saved" files
}

# refused ENGINE CAUSE
refused() {
	local saved
	saved=$(files)
	run quietus setup "$1" --default
	equal "$status ${#lines[@]}" '1 1'
	contains "$output" "$2"
	prints "$saved" files
}

@test "containerd without a config keeps its built-in runc, and quietus is told the cgroup driver" {
	takes_over runtimes.runc
	prints false jq .containerd.runtimes.quietus.options.SystemdCgroup <<<"$after"
}

@test "containerd 1 is edited in the last import that has CRI's table" {
	write "$MAIN" 'version = 2' 'imports = ["/etc/containerd/conf.d/*.toml"]' "[$CRI]" 'sandbox_image = "hidden"'
	write /etc/containerd/conf.d/99-nvidia.toml 'version = 2' "[$CRI.containerd]" 'default_runtime_name = "nvidia"' \
		"$(runtime nvidia runc.v2 'BinaryName = "/usr/bin/nvidia-container-runtime"')"
	write /etc/containerd/conf.d/z-debug.toml '[debug]' 'level = "info"'
	takes_over runtimes.nvidia
}

@test "a default of type runc.v1, or with SystemdCgroup = false, keeps its options" {
	write "$MAIN" 'version = 2' "$(runtime runc runc.v1 $'SystemdCgroup = true\nRoot = "/run/r"')"
	takes_over runtimes.runc
	write "$MAIN" 'version = 2' "$(runtime runc runc.v2 'SystemdCgroup = false')"
	takes_over runtimes.runc
	prints false jq .containerd.runtimes.quietus.options.SystemdCgroup <<<"$after"
}

@test "a default_runtime table gives way, CRI still loads, and doctor sees when containerd must restart" {
	write "$MAIN" '[plugins.cri.containerd.default_runtime]' 'runtime_type = "io.containerd.runc.v2"' 'options = { NoNewKeyring = true }'
	takes_over default_runtime
	prints '""' jq .containerd.default_runtime.runtime_type <<<"$after"
	quietus setup containerd --default
	containerd --address "$WORK/containerd.sock" --root "$WORK/containerd" --state "$WORK/containerd-state" \
		</dev/null >>"$WORK/engine.log" 2>&1 3>&- &
	echo $! >"$WORK/containerd.pid"
	WAIT=60 eventually ctr version
	equal "$(ctr plugins ls | awk '$2 == "cri" { print $NF }')" ok
	lacks "$(quietus doctor)" 'needs a restart'
	echo >>"$MAIN"
	contains "$(quietus doctor)" 'needs a restart'
}

@test "what CRI could not load, or would read in two ways, is refused" {
	write "$MAIN" 'version = 2' "[$CRI]" 'systemd_cgroup = true' "$(runtime runc runtime.v1.linux)"
	refused containerd systemd_cgroup
	write "$MAIN" "$(runtime runc runc.v2)"
	refused containerd 'version = 2'
	write "$MAIN" 'version = 2' 'oom_score = "high"'
	refused containerd 'containerd cannot use'
}

@test "an edit after which the engine reports another change is rolled back" {
	write "$MAIN" 'version = 2'
	write "$WORK/bin/containerd" '#!/bin/sh' "grep -q quietus $MAIN && change='s/^oom_score = 0/oom_score = 1/'" \
		"$(command -v containerd) \"\$@\" | sed \"\$change\""
	chmod +x "$WORK/bin/containerd"
	PATH=$WORK/bin:$PATH refused containerd 'oom_score would change too'
}

@test "an answer of containerd's that is no TOML stops a set-up, and not its undoing" {
	write "$MAIN" 'version = 2'
	saved=$(files)
	write "$WORK/bin/containerd" '#!/bin/sh' "$(command -v containerd) \"\$@\"" 'echo "[unclosed"'
	chmod +x "$WORK/bin/containerd"
	PATH=$WORK/bin:$PATH refused containerd 'expected ] after'
	quietus setup containerd --default
	PATH=$WORK/bin:$PATH quietus setup containerd --undo
	prints "$saved" files
}

@test "no engine's default is taken out of its sandbox" {
	stand_in renamed 'runsc version 1'
	write "$MAIN" 'version = 2' "[$CRI.containerd]" 'default_runtime_name = "vm"' "$(runtime vm kata.v2)"
	refused containerd kata
	write "$MAIN" 'version = 2' "[$CRI.containerd]" 'default_runtime_name = "untrusted"' "$(runtime untrusted runc.v2)"
	refused containerd sandbox
	write "$MAIN" 'version = 2' "$(runtime runc runc.v2 "BinaryName = '$WORK/renamed'")"
	refused containerd sandbox
	write /etc/docker/daemon.json '{"default-runtime": "io.containerd.kata.v2"}'
	refused docker kata
	write /etc/docker/daemon.json '{"default-runtime": "safe", "runtimes": {"safe": {"path": "/opt/runsc"}}}'
	refused docker runsc
	contains "$(quietus setup docker)" 'do not get the default runtime safe'
	lacks "$(jq -c .runtimes.quietus /etc/docker/daemon.json)" runsc
	write "$DROP_INS/50-safe.conf" '[engine]' 'runtime = "safe"' "runtimes.safe = ['$WORK/renamed']"
	refused podman sandbox
	write /etc/crio/crio.conf '[crio.runtime]' 'default_runtime = "x"' 'runtimes.x.runtime_type = "vm"'
	refused crio 'runtime_type is vm'
}

@test "after another tool has dropped the comments, --undo names the former default" {
	write "$MAIN" 'version = 2' "[$CRI.containerd]" 'default_runtime_name = "twin"' "$(runtime first runc.v2)" "$(runtime twin runc.v2)"
	before=$(cri .)
	quietus setup containerd --default
	drop_comments "$MAIN"
	quietus setup containerd --undo
	prints "$before" cri .
}

@test "--undo leaves runc to a file that has gained another runtime" {
	quietus setup containerd --default
	runtime nvidia runc.v2 >>"$MAIN"
	quietus setup containerd --undo
	prints '["runc",["nvidia","runc"],"io.containerd.runc.v2"]' cri '.containerd | [.default_runtime_name, (.runtimes | keys), .runtimes.runc.runtime_type]'
}

@test "--undo takes back what release 0.1.0 wrote, with or without its comments" {
	install -D -m 600 -t /var/lib/quietus/setup "$RELEASED"/docker-*.json
	install -D -t /etc/crio/crio.conf.d "$RELEASED/90-quietus.conf"
	for pair in docker:docker/daemon.json containerd:containerd/config.toml podman:containers/containers.conf; do
		cp "$RELEASED/${pair#*/}" "/etc/${pair#*:}"
		quietus setup "${pair%:*}" --undo
		cmp "/etc/${pair#*:}" "$RELEASED/${pair#*/}.before"
	done
	quietus setup crio --undo
	prints '' ls -A /etc/crio/crio.conf.d

	before=$(cri .)
	cp "$RELEASED/config.toml" "$MAIN"
	drop_comments "$MAIN"
	quietus setup containerd --undo
	prints "$before" cri .
}

@test "the k3s template adds to a base that has runc's tables, and the generated file is refused" {
	base=$'# File generated by k3s. DO NOT EDIT. Use config.toml.tmpl instead.\nversion = 2\n'$(runtime runc runc.v2 'SystemdCgroup = true')
	write "$MAIN" "$base"
	refused containerd template
	sed '/template "base"/d; s/{{ .SystemdCgroup }}/true/' /usr/share/quietus/kubernetes/config.toml.tmpl >>"$MAIN"
	prints '[true,true]' cri '[.containerd.runtimes[].options.SystemdCgroup]'
}

@test "Docker keeps its default runtime behind quietus, doctor follows the daemon, and leaving is explained" {
	stand_in nvidia
	write /etc/docker/daemon.json "{\"default-runtime\": \"nvidia\", \"runtimes\": {\"nvidia\": {\"path\": \"$WORK/nvidia\", \"runtimeArgs\": []}}}"
	start_own_docker
	STOCK=1 launch early -- workload hold 1
	quietus setup docker --default
	contains "$(quietus doctor)" 'needs a reload'
	reload_docker
	eventually has_runtime
	STOCK=1 launch running -- workload hold 1
	grep -q "create.*$(id_of running)" "$WORK/nvidia.calls"
	why_is running .state running
	stopped=$(docker create --name stopped --network=none "$IMAGE" true)
	said=$(quietus doctor)
	lacks "$said" reload
	contains "$said" DOCKER_BUILDKIT_RUNC_COMMAND
	contains "$said" "1 container is not supervised by quietus: $(id_of early | head -c 12)"

	said=$(quietus setup docker --undo)
	contains "$said" "${stopped:0:12}  stopped"
	lacks "$said" early
	reload_docker
	eventually not has_runtime
	engine_kill running
	eval "$(grep '^  docker ' <<<"$said")"
	prints early docker ps --all --format '{{.Names}}'
}

# crun refuses a host that has both versions of cgroups.
own_podman() { (cd "$WORK" && unshare --mount sh -c "umount /sys/fs/cgroup/unified 2>/dev/null; $*" 3>&-); }

@test "Podman keeps crun and what it can do, whatever a drop-in says, and can remove its containers after --undo" {
	run_it='podman run --network=none --ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024 --stop-timeout=0'
	write "$DROP_INS/zzz-last.conf" '[engine]' 'runtime = "crun"'
	saved=$(files)
	own_podman podman load -q -i "$WORK/image.tar"
	run own_podman "${run_it/podman/podman --hooks-dir /usr/share/quietus/hooks.d} --rm -e QUIETUS_OOM_POLICY=bad $IMAGE true"
	contains "$output" "quietus: QUIETUS_OOM_POLICY cannot be 'bad'"
	quietus setup podman --default
	[[ ! -e /etc/containers/containers.conf ]]
	contains "$(own_podman "setpriv --groups 77 $run_it --name stopped --group-add keep-groups $IMAGE id")" groups=77
	run own_podman "$run_it --rm --cgroups=disabled -e QUIETUS_OOM_POLICY=bad $IMAGE true"
	contains "$output" "quietus: QUIETUS_OOM_POLICY cannot be 'bad'"
	lacks "$output" '"msg"'
	id=$(own_podman "$run_it -d --name running $IMAGE sleep 999")
	why_is "$id" .state running

	write "$DROP_INS/zzzz-later.conf" '[engine]' 'runtime = "runc"'
	contains "$(quietus doctor)" 'its default runtime is runc'
	rm "$DROP_INS/zzzz-later.conf"

	said=$(quietus setup podman --undo)
	prints "$saved" files
	contains "$said" '  stopped'
	contains "$said" "${id:0:12}  running"
	contains "$(quietus setup podman --undo)" "${id:0:12}  running"
	own_podman "$(grep '^  CONTAINERS_CONF' <<<"$said")"
	prints '' own_podman podman ps --all --quiet
	lacks "$(quietus setup podman --undo)" running
	[[ ! -e /var/lib/quietus/setup/podman-leftovers ]]
}
