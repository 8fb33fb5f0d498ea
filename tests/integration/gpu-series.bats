#!/usr/bin/env bats
# The registry under random kills, for longer than gpu-queue.bats has it.
# long: run by tests/run --all

load lib/common

@test "a long series of claims gives no GPU twice and loses none" {
	build_image
	"$TOOLS/gpu-stress" "$WORK/stress" "${GPU_CLAIMS:-$((800 / PATIENCE))}" "${SEED:-10119}" >&3
}
