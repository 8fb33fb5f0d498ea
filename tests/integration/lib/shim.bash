# shellcheck shell=bash
# For the tests that hold the shim beside containerd-shim-runc-v2.

# scenario NAME: runs that function of shim_scenarios.py, which plays containerd's part.
scenario() {
	build_image
	[[ -e $WORK/config.json ]] || runc spec --bundle "$WORK"
	WORK=$WORK PATIENCE=$PATIENCE python3 -B "${BASH_SOURCE[0]%/*}/shim_scenarios.py" "$1" 3>&-
}

# same COMMAND...: runs it under each shim, which it finds in $RUNTIME, and fails unless the output and the
# exit status are the same. It leaves them in $output and $status.
same() {
	local expected
	STOCK=1 RUNTIME=io.containerd.runc.v2 run "$@"
	# shellcheck disable=SC2154
	expected="$output (status $status)"
	remove_containers
	RUNTIME=io.containerd.quietus.v2 run "$@"
	equal "$output (status $status)" "$expected"
}

# in_terminal COMMAND: runs a shell command line on a terminal of 17 rows and 91 columns.
in_terminal() {
	script -qec "stty rows 17 cols 91; $1" /dev/null | tr -d '\r\0'
	return "${PIPESTATUS[0]}"
}

shim_pids() { pgrep -f '^[^ ]*containerd-shim-quietus-v2 '; }
