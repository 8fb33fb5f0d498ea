#!/usr/bin/env bats
# hosts: trixie
# The overnight sweep of docs/gpus.md, through a real sshd that each connection starts for itself.

load lib/common
load lib/gpus
load lib/jobs
load lib/recipes

setup() {
	use_integration runc && set_up_lab
	mkdir -p /run/sshd "$WORK/member/.ssh"
	ssh-keygen -q -t ed25519 -N '' -f "$WORK/key"
	cp "$WORK/key.pub" "$WORK/member/.ssh/authorized_keys"
	cat >"$WORK/ssh_config" <<-END
		User member
		IdentityFile $WORK/key
		UserKnownHostsFile $WORK/known_hosts
		StrictHostKeyChecking accept-new
		ProxyCommand /usr/sbin/sshd -i -f /dev/null -h $WORK/key
	END
}
teardown() { tear_down_lab; }

over_ssh() { bash -ec "ssh() { command ssh -nF $WORK/ssh_config \"\$@\"; }; $(recipe 'Run a sweep overnight' "$1")"; }
sweep_is() { prints "$1" query_json quietus ps --all --json -- 'map(select(.name == "train.py").state) | join(" ")'; }

@test "the manual's sweep waits and runs after the connection has ended, and tells how each job went" {
	background quietus run --name=holder --gpus=all -- sleep 600 >/dev/null 2>&1
	eventually state_is holder running
	ids=$(over_ssh 1)
	sweep_is 'waiting waiting waiting'
	quietus kill holder
	eventually sweep_is 'exited exited exited'
	contains "$(<"$WORK/member/project/quietus-${ids##*$'\n'}.log")" --lr=0.001
	said=$(over_ssh 2)
	[[ $said =~ exited\ +exit\ +3\ +member[^$'\n']*--lr=0.01$'\n' ]]
	[[ $said =~ Command\ +python3\ train.py\ --lr=0.01$'\n' ]]
	lacks "$said" holder
}
