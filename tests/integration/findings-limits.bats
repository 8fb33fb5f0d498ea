#!/usr/bin/env bats
# Findings about limits and mounts: a full file system, pids, zombies, the CPU limit, a lost FUSE server.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034

load lib/common
load lib/cgroups
load lib/jobs

# Under the hooks, only a container with a memory limit has its log kept open past the death of init.
SMALL_SHM='(.mounts[] | select(.destination == "/dev/shm") | .options) = ["size=2m"]'
FILL='dd if=/dev/zero bs=64k of'
# busybox's shell exits when it cannot fork.
FORK_ON='(while :; do sleep 600 & done)'
# Until init has become `sleep`, it is a shell, which reaps.
AFTER_EXEC='until grep -q sleep /proc/1/comm; do usleep 5000; done'

setup() {
	use_integration runc
	configure 'check_interval = 100ms' "$LAB_GROUP"
	VOLUME=$(mktemp -d "$WORK/volume.XXXXXX")
}

teardown() {
	cd /
	if mountpoint -q "$VOLUME"; then umount --lazy "$VOLUME"; fi
	clean_up
}

teardown_file() { stop_engines; }

kinds_are() { why_is "$1" '[.findings[].kind] | sort | join(" ")' "$2"; }
words_of() { why "$1" ".findings[] | select(.kind == \"$2\") | \"\(.message). \(.advice)\""; }
has_event() { contains "$(quietus events "$(id_of "$1")")" "$2"; }
pids_limit() { echo ".linux.resources.pids.limit = $1"; }

@test "a full /dev/shm and a pids limit are named, though the container ends at once" {
	configure
	SPEC_EDIT="$SMALL_SHM | $(pids_limit 8)" launch both --memory 64 -- sh -c "$ON_CUE; $FILL=/dev/shm/batch; $FORK_ON; exit 1"
	proceed_to_end both
	kinds_are both 'filesystem-full pids-limit'
	equal "$(words_of both filesystem-full)" '/dev/shm is full at its size of 2 MiB. Raise --shm-size.'
	contains "$(words_of both pids-limit)" 'The pids limit of 8 was hit, so it could not start a process or thread. Raise --pids-limit'
	eventually has_printed both 'quietus: /dev/shm is full'
	eventually has_printed both 'quietus: The pids limit of 8'
}

@test "the shim names a full tmpfs and a full volume in the log" {
	configure
	use_integration ctr
	mount -t tmpfs -o size=3m volume "$VOLUME"
	start db --mount "$VOLUME" --option --mount=type=tmpfs,src=tmpfs,dst=/scratch,options=size=1m -- \
		sh -c "$FILL=/scratch/sort; $FILL=$VOLUME/table"
	has_ended db
	eventually has_printed db "A volume is full at its size of 3 MiB, on the mount $VOLUME"
	has_printed db 'A tmpfs is full at its size of 1 MiB, on the mount /scratch'
	contains "$(words_of db filesystem-full)" 'size= in its --tmpfs'
	umount "$VOLUME"
}

@test "a container that runs on is told of its full /dev/shm, and a volume without inodes is found when asked" {
	mount -t tmpfs -o nr_inodes=4 volume "$VOLUME"
	SPEC_EDIT=$SMALL_SHM launch db --mount "$VOLUME" -- sh -c "$ON_CUE; $FILL=/dev/shm/x; touch $VOLUME/a $VOLUME/b $VOLUME/c; exec sleep 600"
	kinds_are db ''
	lacks "$(descriptors_of "$(watcher_of db)")" "$VOLUME"
	proceed db
	eventually has_printed db 'quietus: /dev/shm is full'
	has_event db filesystem-full
	eventually kinds_are db 'filesystem-full filesystem-full'
	contains "$(words_of db filesystem-full)" "A volume is full at its limit of 4 inodes, on the mount $VOLUME"
}

@test "room to spare, a full volume that is read-only, and pids below the limit get no finding" {
	mount -t tmpfs -o size=1m volume "$VOLUME"
	not sh -c "$FILL=$VOLUME/data"
	SPEC_EDIT="$SMALL_SHM | $(pids_limit 16) | .mounts[-1].options += [\"ro\"]" launch fine --mount "$VOLUME" -- \
		sh -c "$FILL=/dev/shm/x count=30; for i in 1 2 3 4 5 6 7 8; do sleep 600 & done; $ON_CUE; exit 1"
	kinds_are fine ''
	proceed fine
	has_ended fine
	kinds_are fine ''
	lacks "$(output_of fine)" quietus:
}

@test "a container that may unmount its /dev/shm still can" {
	SPEC_EDIT='.process.capabilities[] += ["CAP_SYS_ADMIN"] | del(.process.capabilities.ambient)' \
		start admin -- umount /dev/shm
	equal "$(exit_code_of admin)" 0
}

@test "a pod is advised in the terms of Kubernetes" {
	SPEC_EDIT="$SMALL_SHM | $(pids_limit 8)"' | .annotations = {"io.kubernetes.cri.container-type": "container",
		"io.kubernetes.cri.container-name": "app", "io.kubernetes.cri.sandbox-name": "web",
		"io.kubernetes.cri.sandbox-namespace": "shop"}' launch app -- sh -c "$ON_CUE; $FILL=/dev/shm/batch; $FORK_ON; exit 1"
	proceed_to_end app
	contains "$(words_of app filesystem-full)" 'emptyDir with medium: Memory'
	contains "$(words_of app pids-limit)" podPidsLimit
}

@test "a parent's pids limit is named for the container that hit it, and not for its neighbour" {
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/quiet"' launch quiet -- workload hold 1
	echo 12 >"$(cgroup_of "$(pid_of quiet)" pids)/../pids.max"
	SPEC_EDIT='.linux.cgroupsPath = "/tests/pod/greedy"' launch greedy -- sh -c "$ON_CUE; $FORK_ON; exec sleep 600"
	proceed greedy
	eventually has_printed greedy "The pids limit of 12, which is a parent cgroup's, was hit"
	kinds_are quiet ''
	remove quiet && remove greedy && eventually remove_test_cgroups
}

@test "zombies are named with their parent, and go to the log once they use up the pids" {
	SPEC_EDIT=$(pids_limit 40) launch old -- sh -c "orphans() { for i in \$(seq \$1); do (true &); usleep 5000; done; }
		($AFTER_EXEC; orphans 12; $ON_CUE; orphans 40) & exec sleep 600"
	eventually has_event old 'zombie processes were holding pids'
	contains "$(words_of old zombies)" "'sleep' (pid 1) had not reaped 12 of them"
	contains "$(words_of old zombies)" --init
	lacks "$(output_of old)" quietus:
	proceed old
	eventually has_printed old 'zombie processes were holding pids'
	kinds_are old 'pids-limit zombies'
}

@test "many live processes, a few zombies and a neighbour's zombies get no finding" {
	launch neighbour -- sh -c "($AFTER_EXEC; for i in \$(seq 30); do (true &); done; echo ready) & exec sleep 600"
	launch busy -- sh -c "for i in \$(seq 30); do sleep 600 & done; ($AFTER_EXEC; (true &); echo ready) & exec sleep 600"
	eventually kinds_are neighbour zombies
	kinds_are busy ''
}

@test "a CPU limit that holds a container back is named, but not in its log, and one with room is not" {
	quota() { echo ".linux.resources.cpu = {quota: $1, period: 10000}"; }
	SPEC_EDIT=$(quota 20000) launch roomy -- sh -c 'echo ready; while :; do usleep 5000; done'
	SPEC_EDIT=$(quota 1000) launch tight -- sh -c 'echo ready; while :; do :; done'
	eventually has_event tight 'The CPU limit of 0.1 throttled it'
	contains "$(words_of tight cpu-throttled)" 'raise --cpus'
	lacks "$(output_of tight)" quietus:
	kinds_are roomy ''
}

@test "a mount is named once it has lost its server, and a server that only hangs is never asked" {
	dead_filesystem
	launch runs --mount "$DEAD" -- sh -c 'echo ready; while :; do usleep 20000; done'
	launch fails --memory 64 --mount "$DEAD" -- sh -c "$ON_CUE; ls $DEAD/file"
	launch unrelated --mount "$DEAD" -- sh -c "$ON_CUE; exit 1"
	launch neighbour -- workload hold 1
	kill -STOP "$DEAD_SERVER"
	kinds_are runs ''
	proceed unrelated
	has_ended unrelated
	kinds_are unrelated ''
	kill -KILL "$DEAD_SERVER"
	eventually not is_alive "$DEAD_SERVER"
	proceed fails
	eventually has_printed fails "\"Transport endpoint is not connected\", on the mount $DEAD (type fuse.deadfs, from deadfs)"
	eventually has_event runs mount-disconnected
	kinds_are neighbour ''
	DEAD_SERVER='' && umount "$DEAD"
}

@test "a job is told that the file system of its directory is full" {
	mount -t tmpfs -o size=1m,mode=777 volume "$VOLUME"
	cd "$VOLUME"
	run quietus run --name=writer --gpus=none -- dd if=/dev/zero of=result
	has_ended writer
	equal "$(words_of writer filesystem-full)" \
		"A file system is full at its size of 1 MiB, on the mount $VOLUME. Free space in it, or write somewhere else."
}

@test "a job is told of its caller's pids limit" {
	login=$(cgroup_of $$ pids)/tests/login
	if is_v2; then
		login=/sys/fs/cgroup/tests/login
		mkdir -p "$login" && echo +pids +memory >"$login/../cgroup.subtree_control"
	fi
	mkdir -p "$login" && echo 24 >"$login/pids.max"
	run sh -c 'echo 0 >"$0/cgroup.procs" && exec "$@"' "$login" quietus run --name=forks --gpus=none -- python3 -c '
import threading, time
while True: threading.Thread(target=time.sleep, args=(600,), daemon=True).start()'
	has_ended forks
	contains "$(words_of forks pids-limit)" 'The pids limit of 24'
	contains "$(words_of forks pids-limit)" TasksMax=
	eventually remove_test_cgroups
}
