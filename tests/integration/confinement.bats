#!/usr/bin/env bats
# What the running programs have given up, and state that other users or links could tamper with.

load lib/common
load lib/state

HOOK=/usr/libexec/quietus/quietus-hook

setup() { use_integration runc; }

teardown() {
	remove_containers
	uncover
	clean_up
}

proc_status() { awk -v key="$2:" '$1 == key { print $2 }' "/proc/$1/status"; }

# is_confined PID CAPABILITY-NUMBER...: it has those of them that this shell has, and no others.
is_confined() {
	local mask=0 bit
	for bit in "${@:2}"; do mask=$((mask | 1 << bit)); done
	mask=$(printf %016x $((mask & 0x$(proc_status $$ CapPrm))))
	equal "$(proc_status "$1" CapEff) $(proc_status "$1" CapPrm)" "$mask $mask" &&
		equal "$(proc_status "$1" CapInh) $(proc_status "$1" CapAmb)" '0000000000000000 0000000000000000' &&
		equal "$(proc_status "$1" NoNewPrivs) $(proc_status "$1" Seccomp)" '1 2' &&
		(($(proc_status "$1" Seccomp_filters) > $(proc_status $$ Seccomp_filters)))
}

DAC_OVERRIDE=1 KILL=5 SYS_PTRACE=19 SYS_NICE=23 SYS_RESOURCE=24 SYSLOG=34 CHECKPOINT_RESTORE=40
WATCHING=("$DAC_OVERRIDE" "$KILL" "$SYS_PTRACE")
ADMITTING=("${WATCHING[@]}" "$SYS_NICE" "$SYS_RESOURCE" "$SYSLOG" "$CHECKPOINT_RESTORE")

@test "the hook is confined before it has read a byte" {
	mkfifo "$BATS_TEST_TMPDIR/state"
	exec {state}<>"$BATS_TEST_TMPDIR/state"
	for stage in prestart poststop; do
		background sh -c "exec $HOOK $stage <$BATS_TEST_TMPDIR/state"
		eventually is_confined $! "${ADMITTING[@]}"
	done
	exec {state}>&-
}

@test "the command is confined while it reads state" {
	background quietus events --follow >/dev/null
	eventually is_confined $! "${ADMITTING[@]}"
}

# bats test_tags=short-vm
@test "a watcher is confined further, whoever started it" {
	for INTEGRATION in runc crun wrapper; do
		launch "watched-$INTEGRATION" -- workload hold 1
		eventually is_confined "$(watcher_of "watched-$INTEGRATION")" "${WATCHING[@]}"
	done
	kill_watcher watched-runc
	quietus recover
	eventually is_confined "$(watcher_of watched-runc)" "${WATCHING[@]}"

	# The wrapper itself is not confined, and here it starts the watcher.
	kill_watcher watched-wrapper
	run quietus-runc delete watched-wrapper
	eventually is_confined "$(watcher_of watched-wrapper)" "${WATCHING[@]}"
}

@test "the container inherits none of it, through any integration" {
	export SPEC_EDIT='.process.noNewPrivileges = false | .process.capabilities[] += ["CAP_CHOWN"] | del(.process.capabilities.ambient)'
	privileges() {
		launch "$1" -- workload hold 1
		grep -E '^(Cap|NoNewPrivs|Seccomp)' "/proc/$(pid_of "$1")/status"
	}
	for integration in runc crun wrapper; do
		expected=$(STOCK=1 INTEGRATION=${integration/wrapper/runc} privileges "stock-$integration")
		contains "$expected" $'NoNewPrivs:\t0'
		equal "$(INTEGRATION=$integration privileges "ours-$integration")" "$expected"
	done
}

@test "no other user can read or write any state, whatever the umask" {
	cover /var/lib/quietus
	configure 'gpu_device = gpu0 /dev/fuse'
	umask 0
	INTEGRATION=wrapper launch private --device /dev/fuse -- workload hold 1
	start over -- true
	eventually compgen -G '/var/lib/quietus/history/*over'
	quietus gpu disable gpu0
	prints '' find /run/quietus /var/lib/quietus -ignore_readdir_race ! -type l \( -perm /077 -o ! -user root \)
}

@test "a state directory that is a link, another user's or open to all is not used" {
	configure 'on_error = refuse'
	elsewhere=$BATS_TEST_TMPDIR/elsewhere
	mkdir -m 700 "$elsewhere"
	for setup in "ln -s $elsewhere" 'install -d -m 700 -o nobody' 'install -d -m 1777'; do
		rm -rf /run/quietus
		$setup /run/quietus
		run start tricked -- true
		equal "$status" 1
		contains "$output" '/run/quietus must be a directory, not a link, that only its user owns and can write'
		prints '' ls -A /run/quietus/
	done
	rmdir /run/quietus
}

@test "links inside the state directories are never written through" {
	cover /run/quietus
	cover /var/lib/quietus
	bait=$BATS_TEST_TMPDIR/bait
	mkdir -p "$bait/directory" /run/quietus/containers
	echo precious >"$bait/file"
	ln -s "$bait/file" /run/quietus/events
	ln -s "$bait/file" /run/quietus/counters
	ln -s "$bait/directory" /run/quietus/containers/linked
	ln -s "$bait/directory" /run/quietus/runtimes
	ln -s "$bait/directory" /var/lib/quietus/history
	for name in linked plain; do
		INTEGRATION=wrapper start "$name" --memory 16 -- workload hog
		equal "$(exit_code_of "$name")" 137
	done
	quietus recover
	eventually why_is plain .cause oom
	prints '' ls -A "$bait/directory"
	equal "$(<"$bait/file")" precious
}
