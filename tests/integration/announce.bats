#!/usr/bin/env bats
# The cause of an end reaches the container's own log, and `why` has the autopsy.
# hosts: trixie

load lib/common

export OOM_POLICY=kill

# Fills its buffer by a mebibyte at a time, as a leak would.
LEAK='while head -c 1048576 /dev/zero; do usleep 80000; done | /bin/dd bs=200M count=1 iflag=fullblock of=/dev/null'
HEADLINE="quietus: Out of memory: the kernel's OOM killer took"

setup() { use_integration runc; }

teardown() {
	if mountpoint -q /dev/kmsg && [[ -n ${log_hidden:-} ]]; then umount --lazy /dev/kmsg; fi
	clean_up
}

teardown_file() { stop_engines; }

# Other tests share the kernel's log and its rate limit.
hide_kernel_log() { mount --bind /dev/null /dev/kmsg && log_hidden=yes; }

engines() {
	echo runc crun ctr docker podman
	if [[ $(/usr/bin/docker --version) != *' 20.'* ]]; then echo docker-shim; fi
}

# run_bundle NAME RUNC-OPTION...: with the caller's standard error.
run_bundle() { runc run "${@:2}" --bundle "$WORK/bundles/$1" "$1" </dev/null >/dev/null 3>&-; }

# bundle NAME SCRIPT
bundle() (
	# shellcheck disable=SC2317 # start calls it
	start_bare() { make_bundle "$@"; }
	start "$1" --memory 16 "${@:3}" -- sh -c "$2"
)

# bats test_tags=short-vm
@test "every integration tells the log of a worker's OOM, on a line of its own" {
	for engine in $(engines); do
		[[ $THROWAWAY_HOST != vm || $engine == runc ]] || continue
		use_integration "$engine"
		start "told-$engine" --memory 24 --env QUIETUS_OOM_POLICY=report -- \
			sh -c "exec 3>&2 2>/dev/null; printf unfinished >&3; $LEAK; sleep 600"
		eventually has_printed "told-$engine" 'quietus: Memory: processes'
		said=$(output_of "told-$engine")
		contains "$said" $'\n'"$HEADLINE 'dd' (pid "
		contains "$said" "at the container's memory limit of 24 MiB."
		contains "$said" "quietus: Largest: 'dd' (pid "
		lacks "$said" unfinishedquietus
		lacks "$said" iflag=
	done
}

@test "init's own OOM is told before the stream ends" {
	for engine in runc ctr docker; do
		use_integration "$engine"
		start "init-$engine" --memory 16 -- workload hog
		equal "$(exit_code_of "init-$engine")" 137
		eventually has_printed "init-$engine" "$HEADLINE"
	done
}

@test "a container without a limit is told too" {
	dead_filesystem
	launch unlimited --mount "$DEAD" --env QUIETUS_STUCK_TIMEOUT=1s -- sh -c "workload hang $DEAD/file & exec sleep 600"
	eventually pgrep --runstates D,S -x hung-worker
	run quietus kill --grace=0 unlimited
	eventually has_printed unlimited "quietus: Stuck: 'hung-worker'"
}

@test "a container with a terminal is told there" {
	for engine in $(engines); do
		[[ $engine == docker* || $engine == podman ]] || continue
		use_integration "$engine"
		start "tty-$engine" --memory 16 --option --tty --env QUIETUS_OOM_POLICY=report -- sh -c 'workload hog; sleep 600'
		eventually has_printed "tty-$engine" $'memory limit of 16 MiB.\r\nquietus: '
	done
}

@test "an exit, a kill, and an OOM with announce off add nothing" {
	for engine in runc ctr; do
		use_integration "$engine"
		start "exit-$engine" --memory 16 -- sh -c 'echo ready; exit 3'
		start "quiet-$engine" --memory 16 --env QUIETUS_ANNOUNCE=false -- sh -c 'echo ready; exec workload hog'
		launch "killed-$engine" --memory 16 -- workload hold 1
		engine_kill "killed-$engine"
		for name in {exit,quiet,killed}-"$engine"; do
			eventually why_is "$name" .state exited
			eventually prints ready output_of "$name"
		done
	done
}

@test "an OOM loop adds at most 20 lines a minute, and its end is still told" {
	start loop --memory 16 --env QUIETUS_OOM_POLICY=report -- workload hogs 26
	equal "$(exit_code_of loop)" 137
	why_is loop .oom.kills 26
	contains "$(output_of loop)" "$HEADLINE 26 processes"
	(($(wc -l <"$WORK/loop.log") <= 20 * (SECONDS / 60 + 1)))
}

@test "a file as standard error loses neither the workload's lines nor ours" {
	bundle filed 'echo before >&2; workload hog; until [ -e /dev/shm/go ]; do usleep 10000; done; echo after >&2' \
		--env QUIETUS_OOM_POLICY=report
	run_bundle filed --detach 2>"$WORK/filed.log"
	eventually has_printed filed "$HEADLINE"
	runc exec filed touch /dev/shm/go
	eventually has_printed filed after
	contains "$(output_of filed)" before
	contains "$(output_of filed)" "$HEADLINE"
	runc delete --force filed && : >"$WORK/bundles/filed/status"
}

@test "a full pipe takes the lines, and one without a reader delays no kill" {
	mkfifo "$WORK/pipe"
	for name in full broken; do
		bundle $name 'yes >&2 & usleep 300000; workload hog; sleep 600'
		exec {reader}<>"$WORK/pipe"
		run_bundle $name --detach 2>"$WORK/pipe" {reader}>&-
		[[ $name == full ]] || exec {reader}>&-
		eventually why_is $name '[.state, .cause] | join(" ")' 'exited oom'
		if [[ $name == full ]]; then
			exec {rest}<"$WORK/pipe" {reader}>&-
			# The end of the file comes only if the watcher has let go.
			contains "$(grep -v '^y$' <&$rest)" "$HEADLINE"
			exec {rest}<&-
		fi
		runc delete $name && : >"$WORK/bundles/$name/status"
	done
}

@test "a name stays text, and cannot forge a line" {
	hide_kernel_log
	# The shell would exec a last command, and so lose the name.
	# shellcheck disable=SC2016
	start forger --memory 16 -- sh -c 'printf "\033[2J\nquietus: x" >/proc/$$/comm; workload hog; sleep 600; exit'
	equal "$(exit_code_of forger)" 137
	contains "$(output_of forger)" "'\\x1b[2J\\x0aquietus: x' (pid 1)"
	lacks "$(output_of forger)" $'\e'
}

@test "a process that cannot die is told of, with its remedy" {
	dead_filesystem
	use_integration ctr
	launch hung --mount "$DEAD" --env QUIETUS_STUCK_TIMEOUT=1s -- sh -c "workload hang $DEAD/file & exec sleep 600"
	eventually pgrep --runstates D,S -x hung-worker
	run quietus kill --grace=0 hung
	eventually has_printed hung "quietus: Stuck: 'hung-worker'"
	contains "$(output_of hung)" 'quietus finishes the clean-up by itself'
}

@test "an empty termination message is filled after an OOM, and no other is touched" {
	local -A scripts=([oom]='exec workload hog' [own]='echo mine >FILE; exec workload hog' [plain]='exit 1')
	for engine in runc ctr; do
		use_integration "$engine"
		for kind in "${!scripts[@]}"; do
			file=$WORK/pods/uid/containers/$kind/$engine
			install -D /dev/null "$file"
			start "$kind-$engine" --memory 16 --mount "$file" -- sh -c "${scripts[$kind]/FILE/$file}"
			eventually why_is "$kind-$engine" .state exited
		done
		eventually grep -q "Out of memory: .* limit of 16 MiB" "$WORK/pods/uid/containers/oom/$engine"
		remove_containers
		eventually nothing_is_left
		prints mine cat "$WORK/pods/uid/containers/own/$engine"
		prints '' cat "$WORK/pods/uid/containers/plain/$engine"
	done
}

@test "the termination message does not wait for a process that outlasts the kill" {
	use_integration runc
	dead_filesystem
	file=$WORK/pods/uid/containers/job/1
	install -D /dev/null "$file"
	launch lasting --memory 16 --mount "$file" --mount "$DEAD" -- \
		sh -c "trap 'workload hog' USR1; workload hang $DEAD/x & while :; do wait; done"
	eventually pgrep -x hung-worker
	eventually request_was_taken "$(pgrep -x hung-worker)" "$DEAD_SERVER"
	kill -USR1 "$(pid_of lasting)"
	eventually grep -q 'Out of memory: .* killed the whole container\.$' "$file"
	why_is lasting '.state != "exited"' true
}

@test "a termination log that was swapped for a link is not followed" {
	mkdir -p "$WORK/swapped" && : >"$WORK/swapped/log" && : >"$WORK/target"
	SPEC_EDIT=".mounts += [{source: \"$WORK/swapped/log\", destination: \"/dev/termination-log\", options: [\"rbind\"]}]" \
		start swapper --memory 16 --mount "$WORK/swapped" -- sh -c "ln -sf $WORK/target $WORK/swapped/log; exec workload hog"
	equal "$(exit_code_of swapper)" 137
	eventually nothing_is_left
	grep -q '^termination-log ' /var/lib/quietus/history/*-swapper
	prints '' cat "$WORK/target"
}

@test "a termination message follows no changed link, though it leads to the same inode number" {
	for side in mounted other; do
		mkdir -p "$WORK/$side" && mount -t tmpfs none "$WORK/$side" && : >"$WORK/$side/log"
	done
	# Since Linux 5.9 each tmpfs numbers its own files.
	equal "$(stat -c %i "$WORK/other/log")" "$(stat -c %i "$WORK/mounted/log")"
	mkdir "$WORK/links" && ln -s ../mounted "$WORK/links/pod"
	SPEC_EDIT=".mounts += [{source: \"$WORK/links/pod/log\", destination: \"/dev/termination-log\", options: [\"rbind\"]}]" \
		start relinker --memory 16 --mount "$WORK/links" -- sh -c "ln -sfn ../other $WORK/links/pod; exec workload hog"
	eventually grep -q 'Out of memory' "$WORK/mounted/log"
	eventually nothing_is_left
	prints '' cat "$WORK/other/log"
	umount "$WORK/mounted" "$WORK/other"
}

@test "a termination message goes to no other file system that has been renamed into its path" {
	for side in mounted other; do
		mkdir -p "$WORK/shared/$side/fs" && mount -t tmpfs none "$WORK/shared/$side/fs" && : >"$WORK/shared/$side/fs/log"
	done
	equal "$(stat -c %i "$WORK/shared/other/fs/log")" "$(stat -c %i "$WORK/shared/mounted/fs/log")"
	SPEC_EDIT=".mounts += [{source: \"$WORK/shared/mounted/fs/log\", destination: \"/dev/termination-log\", options: [\"rbind\"]}]" \
		start renamer --memory 16 --mount "$WORK/shared" -- \
		sh -c "cd $WORK/shared && mv mounted former && mv other mounted && exec workload hog"
	equal "$(exit_code_of renamer)" 137
	eventually nothing_is_left
	grep -q '^termination-log ' /var/lib/quietus/history/*-renamer
	prints '' cat "$WORK/shared/mounted/fs/log"
	umount "$WORK"/shared/*/fs
}

# bats test_tags=short-vm
@test "without the kernel's log, the autopsy names a leaking worker, its neighbours and the trend" {
	hide_kernel_log
	# Nothing else allocates at the limit, or the kernel could kill a second process before the first is freed.
	start pool --memory 48 -- sh -c 'workload hold 8 first & workload hold 6 second & workload leak 80; sleep 600'
	equal "$(exit_code_of pool)" 137
	eventually why_is pool .state exited
	why_is pool '[.oom.processes[:3][].command] | join("; ")' \
		'workload leak 80; workload hold 8 first; workload hold 6 second'
	why_is pool '[.oom.processes[] | select(.killed) | .comm] + [.oom.victim] | join(" ")' 'leaker leaker'
	why_is pool '.oom.processes[1] | .pid < 20 and .host_pid > .pid and .rss_bytes > 8388608' true
	why_is pool '.oom.memory | .anon_bytes > 40000000 and .shmem_bytes < 2000000' true
	why_is pool '.oom.history.bytes | length > 10 and .[length / 2 | floor] < .[-1]' true
	contains "$(quietus why pool)" '48 MiB │'
}

# Has the container "pool" grow, and stops the helper that then lists its processes, and the watcher. Sets $survey.
stop_at_survey() {
	rm -f "$WORK/tracer"
	background "$TOOLS/workload" stop-at-fork "$watcher" >"$WORK/tracer"
	eventually grep -q ready "$WORK/tracer"
	runc exec --detach pool workload hold 12 </dev/null &>/dev/null 3>&-
	eventually not is_alive $!
	survey=$(tail -n 1 "$WORK/tracer")
}

finish_survey() { kill -CONT "$survey" && eventually not is_alive "$survey" && kill -CONT "$watcher"; }

@test "without the kernel's log, the victim is named although the last survey came after its death" {
	hide_kernel_log
	configure 'check_interval = 100ms'
	launch pool --memory 96 -- sh -c 'workload hold 56 victim; echo gone; sleep 600'
	watcher=$(watcher_of pool)
	stop_at_survey
	finish_survey
	stop_at_survey
	runc exec --detach pool workload hold 24 </dev/null &>/dev/null 3>&-
	eventually has_printed pool gone
	finish_survey
	equal "$(exit_code_of pool)" 137
	eventually why_is pool '.oom.processes[] | select(.killed) | .command' 'workload hold 56 victim'
}

@test "files in /dev/shm are blamed, and a larger limit is not advised" {
	hide_kernel_log
	start shared --memory 32 -- sh -c 'dd if=/dev/zero of=/dev/shm/batch bs=1M count=26; workload hog; sleep 600'
	equal "$(exit_code_of shared)" 137
	why_is shared '.oom.memory.shmem_bytes >= 25 * 1048576' true
	contains "$(why shared .message)" 'while files in /dev/shm or other shared memory held 2'
	contains "$(output_of shared)" 'quietus: Remove what the workload no longer needs from /dev/shm'
	lacks "$(output_of shared)" Raise
}

# For a long series, set SERIES=200 and SERIES_ENGINES='ctr wrapper docker podman'.
@test "every OOM in a series leaves its line" {
	local -A scripts=([init]='exec workload hog' [worker]='workload hog; sleep 600')
	local missed=0
	for engine in ${SERIES_ENGINES:-wrapper}; do
		use_integration "$engine"
		for victim in init worker; do
			told=0
			for ((i = 0; i < ${SERIES:-3}; i++)); do
				name=$engine-$victim-$i
				start "$name" --memory 16 -- sh -c "${scripts[$victim]}"
				eventually not is_running "$name"
				if WAIT=1 eventually has_printed "$name" 'quietus: Out of memory: ' 2>/dev/null; then told=$((told + 1)); fi
				remove_containers
			done
			echo "# note: $engine, $victim: $told of $i" >&3
			[[ $engine == podman ]] || missed=$((missed + i - told))
		done
	done
	equal "$missed" 0
}
