#!/usr/bin/env bats
# Each call of the wrapper and the shim fails in turn. See tests/faults/sweep.
# long: run by tests/run --all

load lib/common
load lib/sweep

@test "the wrapper picks a GPU, and passes on the engine's kill" {
	sweep wrapper "${ALL_FAULTS[@]}"
}

@test "the shim picks a GPU, and delivers the engine's kill" {
	sweep shim "${ALL_FAULTS[@]}"
}
