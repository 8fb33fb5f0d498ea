#!/usr/bin/env bats
# hosts: native trixie
# Every way of asking an engine for a GPU ends in a lease.

load lib/common
load lib/gpus

setup_file() { install_nvidia_hooks; }
teardown_file() { stop_engines && remove_nvidia_hooks; }

setup() {
	use_integration docker
	plug_in nvidia mig amd
	node nvidia0 195 0
	node nvidia3 195 3
	node nvidiactl 195 255
}

teardown() {
	rm -f /etc/cdi/quietus-tests.json
	unplug
	clean_up
}

@test "docker --gpus claims by count, by id and all, and a second claim is told the holder" {
	contested "$GPU0" --option --gpus=1
	contested "$GPU0 $GPU2" --option "--gpus=\"device=$UUID0,2\""
	contested "$GPU0 $GPU1 $GPU1-gi1-ci0 $GPU1-gi2-ci0 $GPU1-gi2-ci1 $GPU2 $GPU3" --option --gpus=all
	refused "unknown GPU '9'; this host has $GPU0 (0)" --option --gpus=device=9
}

@test "--device claims by device number, and never a control node" {
	node renderD129 226 129
	idle control --device "$NODES/nvidiactl"
	contested "$GPU2" --device "$NODES/nvidia0" --device "$NODES/nvidiactl"
	contested 0000:83:00.0 --device "$NODES/renderD129"
	contested "$GPU3" --option '--device-cgroup-rule=c 195:1 rwm'
}

@test "a MIG slice conflicts with its whole GPU and not with its siblings" {
	node cap426 508 426
	node cap427 508 427
	idle by-name --option --gpus=device=1:0
	idle by-node --device "$NODES/nvidia3" --device "$NODES/cap426" --device "$NODES/cap427"
	gpu_is "$GPU1-gi2-ci1" free
	refused "$GPU1-gi2-ci0 is held: in use by $(id_of by-node | cut -c-12)" --option --gpus=device=1:1
	refused "in use by $(id_of by-name | cut -c-12)" --device "$NODES/nvidia3"
}

@test "an image's NVIDIA_VISIBLE_DEVICES=all and a wildcard rule claim nothing" {
	stand_in nvidia-container-runtime runc
	idle baked --env NVIDIA_VISIBLE_DEVICES=all --option '--device-cgroup-rule=c 195:* rwm'
	prints '' gpus_of baked
	[[ ! -e $WORK/vendor.log ]]
}

@test "the vendors' runtimes make their variables a claim" {
	stand_in nvidia-container-runtime runc
	stand_in amd-container-runtime runc
	configure 'runtime = nvidia-container-runtime'
	contested "$GPU3" --env NVIDIA_VISIBLE_DEVICES=3
	configure 'runtime = amd-container-runtime'
	contested '0000:83:00.0 0000:c6:00.0' --env AMD_VISIBLE_DEVICES=0-1
}

@test "a CDI device is claimed under Podman's hooks" {
	use_integration podman
	mkdir -p /etc/cdi
	jq -n --arg path "$NODES/nvidia0" '{cdiVersion: "0.5.0", kind: "nvidia.com/gpu",
		devices: [{name: "2", containerEdits: {deviceNodes: [{$path}]}}],
		containerEdits: {env: ["NVIDIA_VISIBLE_DEVICES=void"]}}' >/etc/cdi/quietus-tests.json
	contested "$GPU2" --device nvidia.com/gpu=2
}

@test "ctr --gpus is claimed under the shim" {
	use_integration ctr
	contested "$GPU2" --option --gpus=2
}

@test "a Compose service's reservation is claimed" {
	command -v docker-compose || skip 'Compose is not installed'
	cat >"$WORK/compose.yaml" <<-END
		services:
		  job:
		    image: $IMAGE
		    command: sleep 600
		    runtime: quietus
		    network_mode: none
		    deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]}}}
	END
	compose() { DOCKER_HOST=unix://$WORK/docker.sock docker-compose -f "$WORK/compose.yaml" -p "$@" 3>&-; }
	compose one up -d
	docker ps -q --no-trunc >"$WORK/one.id"
	run compose two up -d
	gpus=$(gpus_of one)
	docker ps -aq | xargs /usr/bin/docker --host "unix://$WORK/docker.sock" rm -f
	equal "$gpus" "$GPU0"
	contains "$output" "in use by $(id_of one | cut -c-12)"
}

@test "gpu_docker_count = any makes --gpus N take free GPUs" {
	configure 'gpu_docker_count = any'
	idle first --option --gpus=1
	idle second --option --gpus=2 --env NVIDIA_VISIBLE_DEVICES=all
	equal "$(variable_of first NVIDIA_VISIBLE_DEVICES)" "$UUID0"
	equal "$(variable_of second NVIDIA_VISIBLE_DEVICES)" 2,3
	refused '0 of 3 free' --option --gpus=1
}

@test "picked GPUs go to the vendor's runtime by UUID" {
	stand_in nvidia-container-runtime runc
	configure "$ALLOW_GPUS"
	idle job --env QUIETUS_GPUS=1 --env NVIDIA_VISIBLE_DEVICES=all
	equal "$(variable_of job NVIDIA_VISIBLE_DEVICES)" "$UUID0"
	equal "$(stat -c %Hr:%Lr "/proc/$(pid_of job)/root/dev/nvidia2")" 195:2
	grep -q "^nvidia-container-runtime .* create .*$(id_of job)" "$WORK/vendor.log"
	refused "already given $GPU2" --env QUIETUS_GPUS=1 --device "$NODES/nvidia0"
}

@test "--privileged claims the GPU that it names, and none otherwise" {
	STOCK=1 idle stock --option --privileged || skip 'this Docker asks for capabilities that the machine lacks'
	idle plain --option --privileged
	prints '' gpus_of plain
	contested "$GPU0" --option --privileged --option --gpus=device=0
}

# A runtime that gives every container GPU 2, in a way that quietus cannot foresee.
claims_what_the_runtime_adds() {
	use_integration "$1"
	cat >"$WORK/generous-runtime" <<-'END'
		#!/bin/bash
		if [[ " $* " =~ \ create\ .*--bundle\ ([^ ]+) ]]; then
			spec=${BASH_REMATCH[1]}/config.json
			edited=$(jq '.linux.devices += [{path: "/dev/nvidia0", type: "c", major: 195, minor: 0}]' "$spec")
			echo "$edited" >"$spec"
		fi
		exec runc "$@"
	END
	chmod +x "$WORK/generous-runtime"
	configure "runtime = $WORK/generous-runtime"
	contested "$GPU2"
	contested "$GPU1 $GPU1-gi1-ci0 $GPU1-gi2-ci0 $GPU1-gi2-ci1 $GPU2" --device "$NODES/nvidia3"
}

@test "the shim claims what the runtime adds to the spec" { claims_what_the_runtime_adds ctr; }
@test "the wrapper claims what the runtime adds to the spec" { claims_what_the_runtime_adds docker; }
