# shellcheck shell=bash
# shellcheck disable=SC2034 # the tests use these

ALL_FAULTS=(memory no-space io-error descriptors fork sigkill)
# These also go on failing once they have begun, as they do on a real host.
LASTING_FAULTS=({memory,no-space,fork}' lasting')

# sweep SCENARIO FAULT...: runs tests/faults/sweep for each fault, side by side, and reports the totals.
sweep() {
	local fault count pids=() pid status=0 total=0 parts=''
	for fault in "${@:2}"; do
		# shellcheck disable=SC2086
		"$BATS_TEST_DIRNAME/../faults/sweep" "$1" $fault >"$BATS_TEST_TMPDIR/$fault" 2>&1 3>&- &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait "$pid" || status=1; done
	((status == 0)) || { tail -n +1 "$BATS_TEST_TMPDIR"/* && return 1; }
	for fault in "${@:2}"; do
		read -r count <"$BATS_TEST_TMPDIR/$fault"
		((count > 0)) || { echo "no call met the fault $fault" >&2 && return 1; }
		total=$((total + count)) parts+=", $fault $count"
	done
	echo "# note: $1: $total points (${parts#, })" >&3
}
