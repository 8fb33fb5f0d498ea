#!/usr/bin/env bats
# What only a host with systemd and cgroup v2 can show.
# hosts: vm
# bats file_tags=short-vm

load lib/common
load lib/cgroups

export OOM_POLICY=kill

setup() {
	has_systemd || skip 'it needs systemd'
	build_image
}

teardown() { clean_up; }
teardown_file() { stop_engines; }

@test "doctor warns until the recovery timer is enabled" {
	systemctl daemon-reload
	contains "$(quietus doctor)" 'quietus-recover.timer is not active'
	systemctl enable --now quietus-recover.timer
	contains "$(quietus doctor)" 'quietus-recover.timer is enabled and active'
	systemctl disable --now quietus-recover.timer
}

@test "restarting the engine's services leaves the watchers running" {
	mkdir -p /etc/docker
	echo '{"live-restore": true, "bridge": "none", "iptables": false, "ip6tables": false,
		"runtimes": {"quietus": {"path": "/usr/bin/quietus-runc"}}}' >/etc/docker/daemon.json
	systemctl start docker
	/usr/bin/docker load -q -i "$WORK/image.tar"
	/usr/bin/docker run -d --network=none --name kept --runtime quietus --memory 32m -e QUIETUS_OOM_POLICY=kill "$IMAGE" \
		sh -c "$ON_CUE; workload hog; sleep 600" >"$WORK/kept.id"
	watcher=$(watcher_of kept)
	systemctl restart docker containerd
	equal "$(watcher_of kept)" "$watcher"
	eventually prints 0::/system.slice/quietus-watchers.scope cat "/proc/$watcher/cgroup"
	prints active systemctl is-active quietus-watchers.scope
	equal "$(<"/proc/$watcher/oom_score_adj")" -1000
	touch "/proc/$(why kept .pid)/root/dev/shm/go"
	eventually why_is kept '[.state, .cause] | join(" ")' 'exited oom'
	/usr/bin/docker rm -f kept
	systemctl stop docker docker.socket containerd
}

@test "under crun and systemd, the scope's limit is the container's own" {
	export PODMAN_RUNTIME=/usr/bin/crun
	use_integration podman
	launch scoped --memory 32 -- sh -c "$ON_CUE; workload hog; sleep 600"
	contains "$(<"/proc/$(pid_of scoped)/cgroup")" .scope/container
	proceed scoped
	equal "$(exit_code_of scoped)" 137
	why_is scoped '[.cause, .oom.limit, .oom.limit_bytes] | join(" ")' 'oom container 33554432'
}

@test "rootless Podman gets the OOM policy and a diagnosis" {
	useradd --create-home --uid 4242 rootless
	chmod 644 "$WORK/image.tar"
	systemctl start user@4242
	as_user() {
		systemd-run --quiet --user --machine=rootless@ --pipe --wait --collect --property=KillMode=process \
			--property=Delegate=yes --expand-environment=no -- "$@" </dev/null 3>&-
	}
	user_podman=(as_user podman --hooks-dir /usr/share/quietus/hooks.d)
	"${user_podman[@]}" load -q -i "$WORK/image.tar"

	id=$("${user_podman[@]}" run -d --network=none --memory 32m -e QUIETUS_OOM_POLICY=kill "$IMAGE" sh -c 'workload hog; sleep 600')
	equal "$("${user_podman[@]}" wait "$id")" 137
	equal "$(as_user quietus why --json "$id" | jq -r '[.cause, .oom.limit] | join(" ")')" 'oom container'

	dead_filesystem
	id=$("${user_podman[@]}" run -d --network=none --volume "$DEAD:$DEAD" --env QUIETUS_STUCK_TIMEOUT=1s "$IMAGE" \
		sh -c "workload hang $DEAD/x & wait")
	eventually pgrep -x hung-worker
	run as_user quietus kill --grace=0 "$id"
	contains "$status $output" '3 quietus: '
	contains "$(as_user quietus why "$id")" "'hung-worker'"
	revive_filesystem
	"${user_podman[@]}" rm --force --all
	systemctl stop user@4242
}
