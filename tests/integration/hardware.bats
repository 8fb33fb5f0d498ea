#!/usr/bin/env bats
# tests/hardware/run itself, against stand-ins for the driver. This shows nothing about a real GPU.

load lib/common
load lib/gpus

HARDWARE=$BATS_TEST_DIRNAME/../hardware/run

setup() { use_integration runc; }
teardown() { rm -f /usr/lib/libcuda.so.1 /usr/bin/nvidia-smi && unplug && clean_up; }

install_driver() {
	plug_in nvidia
	private_kernel_log
	node nvidia0 195 2 && node nvidia1 195 3
	configure "gpu_device = gpu0 $NODES/nvidia0" "gpu_device = gpu1 $NODES/nvidia1"
	for bus in 00000000:0F:00.0 00000000:15:00.0; do
		nvml $bus.total-mib 1024 && nvml $bus.used-mib 0
		nvml $bus.list-error 3 # it cannot say who computes, so having the node open counts
	done
	cp "$TOOLS/cuda-stand-in" /usr/lib/libcuda.so.1
	printf '%s\n' '#!/bin/sh' "echo '$UUID0, 0, 1024, 0, NVIDIA A100-SXM4-40GB'" \
		"echo '$UUID1, 1, 1024, 0, NVIDIA A100-SXM4-40GB'" >/usr/bin/nvidia-smi
	chmod +x /usr/bin/nvidia-smi
}

@test "without a GPU it says so, and does not pass" {
	nvml init.error 9
	run "$HARDWARE"
	equal "$status $output" '77 tests/hardware/run: there is no NVIDIA GPU here, so nothing was checked: NVML gave error 9'
}

@test "it passes where all is well, and fails each check that is not" {
	install_driver
	run "$HARDWARE"
	equal "$status ${lines[-1]}" '0 7 passed, 0 failed'

	sed -i 's/, 1, 1024/, 2, 2048/' /usr/bin/nvidia-smi
	echo 'gpu_foreign_holders = report' >>/etc/quietus/quietus.conf
	run "$HARDWARE"
	equal "$status ${lines[-1]}" '1 4 passed, 3 failed'
	for check in discovery nvml 'a foreign process'; do contains "$output" "FAIL  $check"; done
}
