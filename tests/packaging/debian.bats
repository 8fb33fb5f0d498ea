#!/usr/bin/env bats
# The Debian package on a fresh host. tests/packaging/run builds it.

load ../integration/lib/common
load ../integration/lib/walk

install_package() { dpkg --install "$PACKAGES"/quietus_*.deb 3>&-; }

setup() { mkdir -p "$WORK" && install_package; }

teardown() {
	clean_up
	stop_engines
	dpkg --purge quietus
	rm -rf /usr/bin/quietus-runc /usr/libexec/quietus /etc/quietus/quietus-runc.d
	# A removal runs `podman info`. Podman's default store cannot work on this host, and it would remember that.
	rm -rf /run/containers
}

# start_both OPTION...: "wrapped" under Docker and "shimmed" under containerd.
start_both() {
	mkdir -p /etc/docker
	echo '{}' >/etc/docker/daemon.json
	quietus setup docker --default
	start_own_docker
	launch wrapped "$@" -- workload hold 1
	use_integration ctr
	launch shimmed "$@" -- workload hold 1
}

@test "installing changes no engine, and purging leaves no file" {
	[[ ! -e /etc/docker/daemon.json && ! -e /etc/containers/containers.conf ]]
	configure 'oom_policy = stop'
	dpkg --purge quietus
	prints '' find /etc /usr/{bin,lib/systemd,libexec,share} /var/lib -iname '*quietus*' ! -name quietus-tests
}

@test "the README's one command installs the package and no other, and enables the timer and the socket" {
	dpkg --purge quietus
	before=$(dpkg-query --show | wc -l)
	contrib/install
	equal "$(dpkg-query --show | wc -l)" $((before + 1))
	[[ -L /etc/systemd/system/timers.target.wants/quietus-recover.timer ]]
	[[ -L /etc/systemd/system/sockets.target.wants/quietus-access.socket ]]
	prints '' find /usr/bin/*quietus* /usr/libexec/quietus -perm /6000
}

@test "after a removal, each link to the wrapper leads to its own runtime" {
	echo '{"default-runtime": "crun", "runtimes": {"crun": {"path": "/usr/bin/crun"}}}' >"$WORK/other.json"
	quietus setup docker --config="$WORK/other.json"
	start_both
	dpkg --remove quietus
	equal "$(readlink /etc/quietus/quietus-runc.d/usr/bin/crun)" /usr/bin/crun
}

@test "the program, the package, the RPM spec and the chart have one version" {
	version=$(dpkg-query --show --showformat='${Version}' quietus)
	contains "$(quietus --version)" "$version"
	grep -x "Version: *$version" contrib/packaging/quietus.spec
	grep -x "appVersion: $version" contrib/kubernetes/chart/Chart.yaml
}

@test "the package has the chart, and makes its image" {
	diff --recursive contrib/kubernetes/chart /usr/share/quietus/kubernetes/chart
	/usr/share/quietus/kubernetes/make-image localhost/quietus:1 /usr/bin/quietus-nri | tar -xO layer.tar | tar -xC "$WORK"
	contains "$(chroot "$WORK" /bin/quietus-nri --version)" quietus-nri
}

@test "the package serves Docker" { walk_docker; }
@test "the package serves containerd" { walk_containerd; }
@test "the package serves Podman" { walk_podman; }

@test "containers stay supervised through an upgrade" {
	start_both --memory 32 --env QUIETUS_OOM_POLICY=kill
	dpkg-deb --raw-extract "$PACKAGES"/quietus_*.deb "$WORK/next"
	sed -i 's/^Version: .*/&+next/' "$WORK/next/DEBIAN/control"
	dpkg-deb -Znone --build "$WORK/next" "$WORK/next.deb"
	dpkg --install "$WORK/next.deb"
	grep -q quietus /etc/docker/daemon.json
	quietus doctor
	run docker exec wrapped workload hog
	run ctr task exec --exec-id hog shimmed workload hog
	for name in wrapped shimmed; do eventually why_is "$name" '"\(.state) \(.cause)"' 'exited oom'; done
}

@test "containers can still be entered and stopped after a purge, and new ones start" {
	start_both
	dpkg --purge quietus
	not command -v /usr/bin/quietus
	equal "$(</etc/docker/daemon.json)" '{}'
	equal "$(ctr task exec --exec-id echo shimmed echo here)" here
	engine_kill shimmed
	equal "$(exit_code_of shimmed)" 137

	use_integration docker
	equal "$(docker exec wrapped echo here)" here
	engine_kill wrapped
	equal "$(exit_code_of wrapped)" 137
	start_own_docker
	STOCK=1 launch later -- workload hold 1

	install_package
	[[ ! -L /usr/bin/quietus-runc && ! -L /usr/libexec/quietus/quietus-hook ]]
}
