# shellcheck shell=bash
# For tests that damage, multiply or take away quietus's state.

litter() { "$TOOLS/litter" "$@"; }
record_of() { echo "/run/quietus/containers/$(id_of "$1")"/*.record; }
recovered() { query_json quietus recover --json -- -c 'with_entries(select(.value > 0))'; }

kill_watcher() {
	local watcher
	watcher=$(watcher_of "$1")
	kill -KILL "$watcher"
	eventually not is_alive "$watcher"
}

# within_memory MIB COMMAND...: runs it in a new memory cgroup, and fails if that sees an OOM kill.
within_memory() {
	local group=/sys/fs/cgroup/memory/capped limit=memory.limit_in_bytes status=0
	is_v2 && group=/sys/fs/cgroup/capped limit=memory.max
	mkdir "$group"
	echo "$(($1 << 20))" >"$group/$limit"
	(echo 0 >"$group/cgroup.procs" && "${@:2}") || status=$?
	WAIT=120 eventually not grep -q . "$group/cgroup.procs"
	if grep -qsE '^oom_kill [1-9]' "$group"/memory.{oom_control,events}; then status=137; fi
	eventually rmdir "$group"
	return "$status"
}

# cover DIRECTORY [MOUNT-OPTIONS]: hides it under an empty tmpfs until uncover.
cover() {
	mkdir -p "$1"
	mount -t tmpfs -o "mode=700,${2:-rw}" cover "$1"
	COVERED+=("$1")
}

uncover() {
	((${#COVERED[@]} == 0)) || umount --lazy "${COVERED[@]}"
	COVERED=()
}
