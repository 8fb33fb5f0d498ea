#!/usr/bin/env bats
# hosts: native trixie
# What `quietus setup` writes, as the real engines read it.

load lib/common
load lib/walk

teardown() {
	clean_up
	stop_engines
	rm -f /etc/docker/daemon.json /etc/containers/containers.conf.d/* /etc/containerd/config.toml
}

@test "Docker handles a worker's OOM after setup, and gets its config back" { walk_docker; }
@test "containerd handles a worker's OOM after setup, and gets its config back" { walk_containerd; }
@test "Podman handles a worker's OOM after setup, and gets its config back" { walk_podman; }

@test "a reload is enough to make quietus Docker's default" {
	mkdir -p /etc/docker
	echo '{}' >/etc/docker/daemon.json
	start_own_docker
	quietus setup docker --default
	reload_docker
	eventually has_runtime
	STOCK=1 loses_worker plain
}

@test "Podman takes quietus as its default" {
	use_integration podman
	quietus setup podman --default
	equal "$(command podman --root "$WORK/podman" info --format '{{.Host.OCIRuntime.Name}}')" quietus
}

@test "containerd's full default config keeps its meaning, and lends its cgroup driver" {
	mkdir -p /etc/containerd
	containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' >/etc/containerd/config.toml
	before=$(containerd config dump)
	quietus setup containerd
	lacks "$(diff <(echo "$before") <(containerd config dump))" $'\n<'
	equal "$(containerd config dump | grep -c 'SystemdCgroup = true')" 2
	quietus setup containerd --default
	contains "$(containerd config dump)" 'default_runtime_name = "quietus"'
	quietus setup containerd --undo
	equal "$(containerd config dump)" "$before"
}

@test "the shipped containerd config means what setup writes" {
	shipped=/usr/share/quietus/kubernetes/containerd.toml
	mkdir -p /etc/containerd
	sed '/runtimes.quietus]/,$d' "$shipped" >/etc/containerd/config.toml
	quietus setup containerd
	equal "$(containerd config dump | grep -v ^imports)" "$(containerd --config "$shipped" config dump | grep -v ^imports)"
}
