# shellcheck shell=bash
# For tests of processes that cannot die.

# shellcheck disable=SC2154 # run sets it
gets_stuck() {
	run quietus kill --grace=0 "$1"
	equal "$status" 3
	why_is "$1" .state stuck
}

# survivor NAME COMM FIELD
survivor() { why "$1" ".survivors[] | select(.comm == \"$2\") | .$3"; }
