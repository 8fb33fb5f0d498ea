#!/usr/bin/env bats
# Survivors in a real NFS client and a real driver. These load modules, so they need a kernel of their own.
# hosts: vm
# bats file_tags=short-vm

load lib/common
load lib/cgroups
load lib/survivors

NFS=$WORK/nfs

setup_file() {
	[[ $THROWAWAY_HOST == vm ]] || skip 'it needs a kernel of its own'
	build_image
	mkdir -p "$WORK/export" "$NFS"
	mount -t tmpfs -o mode=777 export "$WORK/export"
	modprobe --all nfsd st
	modprobe scsi_debug ptype=1 # a tape drive
	mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
	exportfs -o rw,fsid=0,no_root_squash "127.0.0.1:$WORK/export"
	rpc.mountd --foreground --no-nfs-version 3 &>"$WORK/mountd.log" 3>&- &
	echo $! >"$WORK/mountd.pid"
	rpc.nfsd --no-nfs-version 3 --grace-time 10 --lease-time 90 1
	mount -t nfs4 127.0.0.1:/ "$NFS"
	eventually test -c /dev/nst0
}

teardown_file() {
	umount --all --types nfs4
	rpc.nfsd 0
	stop_daemon mountd
}

setup() {
	use_integration runc
	configure 'stuck_timeout = 1s' 'check_interval = 100ms'
}

teardown() {
	resume_nfs
	resume_tape
	clean_up
}

silence_nfs() { iptables -A INPUT -p tcp --dport 2049 -j DROP; }
resume_nfs() { iptables -F INPUT; }

# The drive answers every command with "busy", so the kernel tries it again and again.
stall_tape() { echo '1 1 0xff 0x1055' | tee /sys/kernel/debug/scsi_debug/*/error; }
resume_tape() { echo '- 1 0xff' | tee /sys/kernel/debug/scsi_debug/*/error 2>/dev/null || true; }

# writer NAME [DD-OPTION]: dd has a file on NFS open. On cue it writes to it, and closes it.
writer() {
	launch "$1" --mount "$NFS" -- sh -c "(until [ -e $NFS/$1 ]; do usleep 20000; done; { $ON_CUE; } >&2; echo x) |
		dd of=$NFS/$1 ${2:-}"
}

@test "NFS is named with its mount, in an fsync, in a close and in the exit itself" {
	server="waiting for an NFS server that does not answer, on the mount $NFS (type nfs4, from 127.0.0.1:/)"
	writer syncing conv=fsync
	writer closing
	launch exiting --mount "$NFS" -- sh -c "exec 3>$NFS/exiting; echo ready; exec sleep 600"
	silence_nfs
	for name in syncing closing; do
		proceed $name
		eventually grep -q folio_wait "/proc/$(pgrep -x dd --ns "$(pid_of $name)")/wchan"
	done
	for name in syncing closing exiting; do
		gets_stuck $name
		contains "$(why $name .advice)" 'umount -f'
	done
	equal "$(survivor syncing dd reason)" "in uninterruptible sleep, $server, while using $NFS/syncing"
	equal "$(survivor closing dd reason)" "in uninterruptible sleep, probably $server"
	equal "$(survivor exiting sleep reason)" "in uninterruptible sleep, $server"
	resume_nfs
	for name in syncing closing exiting; do eventually why_is $name .state exited; done
}

@test "at an exit, NFS is found below a bound directory, and not guessed among two exports" {
	mkdir -p "$WORK"/{volumes/data,export/more,more}
	mount --bind "$NFS" "$WORK/volumes/data"
	mount -t nfs4 127.0.0.1:/more "$WORK/more"
	launch below --mount "$WORK/volumes" -- sh -c "exec 3>$WORK/volumes/data/below; echo ready; exec sleep 600"
	launch two --mount "$NFS" --mount "$WORK/more" -- sh -c "exec 3>$WORK/more/two; echo ready; exec sleep 600"
	silence_nfs
	gets_stuck below
	gets_stuck two
	contains "$(survivor below sleep reason)" "on the mount $WORK/volumes/data (type nfs4"
	equal "$(survivor two sleep reason)" 'in uninterruptible sleep, waiting for an NFS server that does not answer'
}

@test "NFS is shut down with --force alone, and not on a guess" {
	umount --all --types nfs4
	mount -t nfs4 127.0.0.1:/ "$NFS"
	writer flushing conv=fsync
	writer guessed
	silence_nfs
	for name in flushing guessed; do
		proceed $name
		eventually grep -q folio_wait "/proc/$(pgrep -x dd --ns "$(pid_of $name)")/wchan"
		gets_stuck $name
	done
	run quietus unstick --force guessed
	equal "$status" 3
	contains "$output" 'umount -f'
	run quietus unstick flushing
	equal "$status" 3
	contains "$output" "whatever uses $NFS on the host"
	quietus unstick --force flushing
	has_step flushing unstick
	eventually why_is guessed .state exited
}

@test "a driver is named in an open and in a write, with the device" {
	for call in open write; do
		before=: after='dd if=/dev/zero of=/dev/nst0 count=1'
		[[ $call == open ]] || before='exec 3>/dev/nst0' after='dd if=/dev/zero count=1 >&3'
		launch $call --device /dev/nst0 -- sh -c "$before; $ON_CUE; $after; sleep 600"
		stall_tape
		proceed $call
		eventually pgrep -r D -x dd
		gets_stuck $call
		equal "$(survivor $call dd reason)" 'in uninterruptible sleep, inside the st driver, while using /dev/nst0'
		contains "$(why $call .advice)" 'reset the device'
		resume_tape
		eventually why_is $call .state exited
	done
}

@test "a driver is named when it hangs in the exit, also if the first diagnosis runs out of time" {
	launch leaving --device /dev/nst0 -- sh -c 'exec 3>/dev/nst0; dd if=/dev/zero count=1 >&3; echo ready; exec sleep 600'
	stall_tape
	mount --bind /dev/urandom /proc/kallsyms
	background quietus kill --grace=0 leaving
	reads_symbols() { contains "$(descriptors_of "$(pgrep -nx quietus-watch)")" /proc/kallsyms; }
	eventually reads_symbols
	umount --lazy /proc/kallsyms
	eventually prints 'in uninterruptible sleep, inside the st driver' survivor leaving sleep reason
	why_is leaving .state stuck
}
