#!/usr/bin/env bats
# Jobs on a shared machine as people use it: over ssh, with logind's sessions and systemd-oomd.
# hosts: vm
# shellcheck disable=SC2016
# bats file_tags=short-vm

load lib/common
load lib/cgroups
load lib/gpus
load lib/jobs

setup_file() {
	mkdir -p ~/.ssh /etc/systemd/{logind,oomd}.conf.d
	groupadd --gid 4301 lab
	ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
	for uid in 4401 4402; do
		useradd --create-home --uid $uid --groups lab --password '*' "user${uid: -1}"
		install -D -o $uid ~/.ssh/id_ed25519.pub "/home/user${uid: -1}/.ssh/authorized_keys"
	done
	# The harshest logout. The default key exchange is slow to emulate.
	printf '%s\n' '[Login]' KillUserProcesses=yes UserStopDelaySec=0 >/etc/systemd/logind.conf.d/tests.conf
	printf '%s\n' '[OOM]' DefaultMemoryPressureDurationSec=2s >/etc/systemd/oomd.conf.d/tests.conf
	echo 'KexAlgorithms curve25519-sha256' >/etc/ssh/sshd_config.d/tests.conf
	ip link set lo up
	systemctl restart systemd-logind systemd-user-sessions ssh
}

teardown_file() { systemctl stop ssh systemd-oomd.socket systemd-oomd; }

setup() {
	use_integration runc && two_gpus "$LAB_GROUP" && cd /
	chmod 666 "$NODES"/gpu?
}

teardown() {
	tail -n 20 "$WORK"/*.log 2>/dev/null || true
	rm -f "$WORK"/*.log
	quietus ps --json | jq -r '.[].id' | xargs -r quietus kill --grace=0
	clean_up
}

# over_ssh USER LINE
over_ssh() { ssh -n -o StrictHostKeyChecking=no -o BatchMode=yes -o LogLevel=error "$1@127.0.0.1" "PATH=$TOOLS:\$PATH; $2"; }
has_no_session() { prints '' find "/sys/fs/cgroup/user.slice" -path "*/user-$1.slice/*" \( -name 'session-*' -o -name 'user@*' \); }
cgroup_of_job() { cgroup_of "$(why "$1" .pid)" memory; }

@test "one person's job outgrows its limit and is told, and the other's lives" {
	background over_ssh user2 'quietus run --name=steady workload hold 64' >"$WORK/steady.log" 2>&1
	eventually has_said steady ready
	equal "$(cgroup_of_job steady)" "/sys/fs/cgroup/user.slice/user-4402.slice/quietus-$(why steady .id).scope"
	run over_ssh user1 "quietus run --name=leaky --memory=48M sh -c 'cat $NODES/gpu0; exec workload hog'"
	contains "$output" 'gpu0: Operation not permitted'
	contains "$output" "Out of memory: the kernel's OOM killer took 'hog'"
	contains "$output" "the job's --memory"
	eventually why_is leaky '[.user, .cause, .exit_code, .oom.limit_bytes] | join(" ")' 'user1 oom 137 50331648'
	why_is steady '[.user, .state, .oom.kills] | join(" ")' 'user2 running 0'
}

@test "the limits and device rules of a caller's own unit hold for its jobs together" {
	hub=(systemd-run --quiet --collect --unit=hub-user1 --uid=user1 "--property="{MemoryMax=128M,TasksMax=77,CPUQuota=150%,AllowedCPUs=0}
		"--property="{DevicePolicy=closed,"StandardOutput=file:$WORK/hub.log"})
	: >"$WORK/hub.log"
	"${hub[@]}" sh -c "quietus run --name=first --gpus=device=gpu1 sh -c 'cat $NODES/gpu1; exec $TOOLS/workload hold 80' &
		until [ -e /tmp/go ]; do sleep 0.5; done; quietus run --name=second $TOOLS/workload hold 60"
	eventually has_said hub ready
	has_said hub 'gpu1: Operation not permitted'
	slice=$(dirname "$(cgroup_of_job first)")
	contains "$slice" /sys/fs/cgroup/system.slice/system-quietus_
	systemctl daemon-reload
	prints $'134217728\n77\n150000 100000\n0' cat "$slice"/{memory.max,pids.max,cpu.max,cpuset.cpus}
	touch /tmp/go
	eventually why_is first '[.cause, .oom.limit] | join(" ")' 'oom parent'
	eventually state_is second running
	quietus kill second
	eventually test ! -e "$slice"
}

@test "detached jobs outlive the logout, running or waiting, and keep their limit over a reload" {
	session=$(over_ssh user1 '{ quietus run --detach --name=first --gpus=2 sleep 600 &&
		quietus run --detach --name=second --memory=64M sleep 600; } >&2 && echo "session-$XDG_SESSION_ID.scope"')
	# Their parents stay in the session and ignore its SIGTERM. This is what systemd does to them 90 s later.
	eventually prints deactivating systemctl show --property=ActiveState --value "$session"
	systemctl kill --signal=KILL "$session"
	eventually has_no_session 4401
	state_is first running
	state_is second waiting
	quietus kill first
	eventually state_is second running
	systemctl daemon-reload
	prints 67108864 cat "$(cgroup_of_job second)/memory.max"
}

@test "systemd-oomd chooses the job that causes the pressure, and leaves its login and its neighbour" {
	dd if=/dev/zero of=/var/tmp/data bs=1M count=96 oflag=direct status=none
	background over_ssh user2 'quietus run --name=calm workload hold 8' >"$WORK/calm.log" 2>&1
	eventually has_said calm ready
	systemctl start systemd-oomd
	systemctl set-property --runtime user-4402.slice ManagedOOMMemoryPressure=kill ManagedOOMMemoryPressureLimit=5%
	run over_ssh user2 'quietus run --name=thrasher --memory=16M --time=2m workload reread /var/tmp/data; echo "status $?"'
	systemctl revert user-4402.slice
	contains "$output" 'status 137'
	contains "$(journalctl -u systemd-oomd)" "Killed /user.slice/user-4402.slice/quietus-$(why thrasher .id).scope"
	state_is calm running
}

@test "a command that moves itself to another scope is killed with the reason, and a child is moved back" {
	run over_ssh user1 'quietus run --name=mover systemd-run --quiet --user --scope sh -c "sleep 601; exit"; echo "status $?"'
	contains "$output" 'status 137'
	contains "$output" 'Killed: its command moved to another cgroup'
	eventually why_is mover '.message | test("moved to another cgroup")' true
	not pgrep -fx 'sleep 601'
	background over_ssh user1 'quietus run --name=parent sh -c "systemd-run --quiet --user --scope sleep 602; exit"'
	eventually has_step parent move-back
	eventually pgrep -fx '[a-z/]*sleep 602'
	eventually prints "$(cgroup_of_job parent)" cgroup_of "$(pgrep -fx '[a-z/]*sleep 602')" memory
}

@test "without D-Bus, and so as without systemd, a job still has its own memory within its caller's limit" {
	mkdir /sys/fs/cgroup/login && set_memory_limit /sys/fs/cgroup/login 48
	mount --bind /bin/false /usr/bin/busctl
	run sh -c 'echo $$ >/sys/fs/cgroup/login/cgroup.procs; exec "$@"' - quietus run --name=plain "$TOOLS/workload" hog
	umount /usr/bin/busctl
	rmdir /sys/fs/cgroup/login
	contains "$output" 'the job has no scope of its own'
	eventually why_is plain '[.cause, .oom.limit, .oom.limit_bytes] | join(" ")' 'oom parent 50331648'
}
