#!/usr/bin/env bats
# Each call of the hook, the watcher and the command fails in turn. See tests/faults/sweep.
# long: run by tests/run --all

load lib/common
load lib/sweep

@test "a container with a GPU is admitted by the hook and ended by quietus kill" {
	sweep operator "${ALL_FAULTS[@]}" "${LASTING_FAULTS[@]}"
}

@test "a GPU that is held is never granted" {
	sweep conflict memory io-error descriptors
}

@test "a container without a GPU is watched or counted, and ends with a cause" {
	sweep unwatched no-space fork
}

@test "an OOM kill is followed by a teardown, with no memory, space or process to be had" {
	sweep oom "${LASTING_FAULTS[@]}"
}

@test "a write to the log or the termination message fails, and costs no more than its own text" {
	sweep announce no-space fork
}

@test "recovery itself fails while it ends an orphan" {
	sweep orphan "${ALL_FAULTS[@]}"
}

@test "commands that only look do not crash, or harm a container" {
	sweep commands memory
}
