#!/usr/bin/env bats
# The manual's recipe for rootless Podman, as it is written there, for a member who has no Docker rights.
# hosts: trixie
# shellcheck disable=SC2016

load lib/common
load lib/gpus
load lib/jobs

MEMBER=(setpriv --reuid=member --regid=member --init-groups env "HOME=$WORK/home" XDG_RUNTIME_DIR=/run/user/4242
	PODMAN_IGNORE_CGROUPSV1_WARNING=1)

setup_file() {
	use_integration runc
	groupadd --gid 4301 gpu
	useradd --uid 4242 --groups gpu --create-home --home-dir "$WORK/home" member
	# With a user manager, Podman's default is to move itself and the container to scopes of that.
	if has_systemd; then systemctl start user@4242; else install -d -m 700 -o member /run/user/4242; fi
	mkdir -p /etc/cdi /etc/containers/containers.conf.d
	printf '%s\n' '[containers]' 'netns = "none"' >/etc/containers/containers.conf.d/no-network.conf
	jq -n --arg nodes "$NODES" '{cdiVersion: "0.5.0", kind: "nvidia.com/gpu", devices: [
		{name: "all", containerEdits: {deviceNodes: [{path: "\($nodes)/gpu\(range(3))"}]}}]}' >/etc/cdi/nvidia.json
	chmod 644 "$WORK/image.tar"
	quietus setup podman --default >/dev/null
	cd / && "${MEMBER[@]}" podman load -q -i "$WORK/image.tar" 3>&-
}

setup() {
	use_integration runc
	node gpu2 4 43
	two_gpus "gpu_device = gpu2 $NODES/gpu2" "$LAB_GROUP" 'job_memory_per_gpu = 64M' 'stop_grace = 1s'
	chmod 666 "$NODES"/gpu? && cd /
	# Without -r, read joins the lines that end in a backslash.
	# shellcheck disable=SC2162
	read -a RECIPE < <(sed -n '/^quietus run .*podman/,/IMAGE$/p' "$BATS_TEST_DIRNAME/../../docs/gpus.md")
	equal "${RECIPE[-1]}" IMAGE
	RECIPE=("${MEMBER[@]}" "${RECIPE[@]/#IMAGE/$IMAGE}")
}

teardown() { clean_up; }

@test "the container can open only the job's GPUs, and ends with the job" {
	submit first games -- sh -c 'echo ready; exec sleep 600'
	eventually has_said first ready
	background "${RECIPE[@]}" sh -c "cd $NODES"'; for gpu in gpu?; do (true <$gpu) 2>/dev/null && echo "has $gpu"; done
		echo ready; exec sleep 601' </dev/null >"$WORK/podman.log" 2>&1
	eventually has_said podman ready
	equal "$(<"$WORK/podman.log")" $'has gpu1\nhas gpu2\nready'
	users_are games,member,member
	pgrep -f '^sleep 601'
	"${MEMBER[@]}" quietus kill podman
	not pgrep -f '^sleep 601'
	gpu_is gpu1 free
}

@test "the container is within the job's memory limit" {
	run "${RECIPE[@]}" workload hog </dev/null 3>&-
	contains "$status $output" '137 '
	contains "$output" 'quietus: Out of memory'
	eventually why_is podman '[.state, .oom.victim, .oom.limit_bytes] | join(" ")' "exited hog $((128 << 20))"
	lacks "$(quietus why podman)" 'left running'
}
