# shellcheck shell=bash
# What every integration test uses. The demo and the benchmark source it too, so it does not need bats.

if [[ -z ${THROWAWAY_HOST:-} ]]; then
	echo 'These tests kill, freeze and mount. Run them through tests/run or tests/host.' >&2
	exit 1
fi

shopt -s extglob

WORK=/run/quietus-tests
TOOLS=/usr/libexec/quietus-tests
IMAGE=localhost/workload:1
# Every wait is this many times longer under emulation. Waits end early, so they can be generous.
PATIENCE=1
[[ $THROWAWAY_HOST == vm ]] && PATIENCE=8

# shellcheck source=tests/integration/lib/image.bash
source "${BASH_SOURCE[0]%/*}/image.bash"
# shellcheck source=tests/integration/lib/engines.bash
source "${BASH_SOURCE[0]%/*}/engines.bash"

# Bats runs a trap before every command, which costs more than most commands do. The helpers that every test uses
# spare what they call, with `local - && set +T`.

# eventually COMMAND...: repeats it until it succeeds, for up to WAIT seconds.
eventually() {
	local - && set +T
	local deadline=$((SECONDS + ${WAIT:-20} * PATIENCE)) probe_began probe_pause
	until probe_began=${EPOCHREALTIME/[.,]/} && "$@" >/dev/null 2>&1; do
		if ((SECONDS > deadline)); then
			echo "never true: $*" >&2
			"$@"
			return $?
		fi
		# A slow probe must leave the processor to what it waits for.
		probe_pause=$((10000 + 2 * (${EPOCHREALTIME/[.,]/} - probe_began)))
		printf -v probe_pause 0.%06d $((probe_pause > 0 && probe_pause < 50000 * PATIENCE ? probe_pause : 50000 * PATIENCE))
		sleep "$probe_pause"
	done
}

# A check returns 0 for true, 1 for false, and more if it could not find out, as grep does. A probe that fails
# prints nothing, so no check takes an empty string for an answer unless it saw the probe succeed.
no_answer() { echo "$*" >&2 && return 2; }

not() {
	local status=0
	"$@" || status=$?
	((status == 1)) && return 0
	((status == 0)) || no_answer "neither true nor false, with status $status: $*" || return 2
	return 1
}

differs() { printf 'expected: %s\n     got: %s\n' "$2" "$1" >&2 && return 1; }

# equal GOT EXPECTED
equal() {
	[[ -n $2 ]] || no_answer "nothing to compare '$1' with; for no output, use: prints '' COMMAND" || return 2
	[[ $1 == "$2" ]] || differs "$1" "$2"
}

# prints EXPECTED COMMAND...: it succeeds, and prints exactly that.
prints() {
	local - printed && set +T
	printed=$("${@:2}") || no_answer "failed: ${*:2}" || return 2
	[[ $printed == "$1" ]] || differs "$printed" "$1"
}

# contains TEXT PART, lacks TEXT PART
contains() {
	[[ -n $1 && -n $2 ]] || no_answer "cannot look for '$2' in '$1'" || return 2
	[[ $1 == *"$2"* ]] && return 0
	printf 'expected to find: %s\nin: %s\n' "$2" "$1" >&2
	return 1
}

lacks() {
	[[ -n $1 && -n $2 ]] || no_answer "cannot look for '$2' in '$1'" || return 2
	[[ $1 != *"$2"* ]] && return 0
	printf 'expected not to find: %s\nin: %s\n' "$2" "$1" >&2
	return 1
}

# query_json COMMAND... -- JQ-ARGUMENT...: unlike a pipe, it fails if the command does.
query_json() {
	local json words=()
	while [[ $1 != -- ]]; do words+=("$1") && shift; done
	json=$("${words[@]}") && [[ -n $json ]] || return 2
	jq -r "${@:2}" <<<"$json"
}

# configure LINE...: replaces the host's config file.
configure() {
	mkdir -p /etc/quietus
	printf '%s\n' "$@" >/etc/quietus/quietus.conf
	if [[ $* == *user_group* ]]; then serve_members; fi
}

# As a host does at boot, until clean_up.
serve_members() {
	[[ ! -e /run/quietus.sock ]] || return 0
	if has_systemd; then
		systemctl cat quietus-access.socket &>/dev/null || systemctl daemon-reload
		systemctl start quietus-access.socket
	else
		mkdir -p "$WORK"
		(/usr/libexec/quietus/quietus-access --listen </dev/null &>/dev/null 3>&- & echo $! >"$WORK/listener")
		eventually grep -q ' 00010000 .* /run/quietus.sock$' /proc/net/unix
	fi
}

stop_serving_members() {
	[[ -e /run/quietus.sock ]] || return 0
	if has_systemd; then systemctl stop quietus-access.socket; else kill "$(<"$WORK/listener")"; fi
	rm -f /run/quietus.sock
}

# why NAME JQ-FILTER
why() { query_json quietus why --json "$(id_of "$1")" -- "$2"; }
why_is() { prints "$3" why "$1" "$2"; }
has_ended() { eventually why_is "$1" .state exited; }

metric() {
	local all
	all=$(quietus metrics) && [[ $all =~ $'\n'"$1 "([^$'\n']+) ]] && echo "${BASH_REMATCH[1]}"
}

metric_is() { prints "$2" metric "$1"; }
# shellcheck disable=SC2016
gpu_state() { query_json quietus gpu list --json -- -e --arg id "$1" 'map(select(.id == $id))[0].state'; }
gpu_is() { prints "$2" gpu_state "$1"; }

is_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }
has_systemd() { [[ -d /run/systemd/system ]]; }

# cgroup_of PID CONTROLLER: the directory. On v2 the controller makes no difference.
cgroup_of() {
	local controllers path
	while IFS=: read -r _ controllers path; do
		if is_v2; then echo "/sys/fs/cgroup$path"; fi
		if [[ ,$controllers, == *,$2,* ]]; then echo "/sys/fs/cgroup/$controllers$path"; fi
	done <"/proc/$1/cgroup"
}

is_alive() {
	local stat=''
	[[ $1 =~ ^[1-9][0-9]*$ ]] || no_answer "'$1' is no pid" || return 2
	read -r -d '' stat 2>/dev/null <"/proc/$1/stat" || true
	[[ -n $stat && ${stat##*) } != [ZX]* ]]
}

is_asleep() { grep -q '^State:.S' "/proc/$1/status"; }

# descriptors_of PID: what each one leads to.
descriptors_of() { find "/proc/$1/fd" -type l -printf '%l\n'; }

# A watcher keeps its run's control FIFO open.
watcher_of() {
	local - pid id && set +T
	id=$(id_of "$1")
	for pid in $(pgrep -x quietus-watch); do
		if [[ -n $(find "/proc/$pid/fd" -lname "*/containers/$id/*.control" 2>/dev/null) ]]; then
			echo "$pid"
			return 0
		fi
	done
	return 1
}

# background COMMAND...: starts it, sets $! and has clean_up end it. Bats waits for whoever holds descriptor 3.
background() {
	"$@" 3>&- &
	echo $! >>"$WORK/background"
}

# Mounts $DEAD. A process that looks up a name in it cannot die until revive_filesystem.
dead_filesystem() {
	DEAD=$(mktemp -d "$WORK/dead.XXXXXX")
	background "$TOOLS/workload" deadfs "$DEAD" >"$DEAD.log"
	DEAD_SERVER=$!
	eventually grep -q ready "$DEAD.log"
}

# request_was_taken WORKER SERVER: until the server has read it and sleeps again, the worker can still be killed.
request_was_taken() { grep -q 'request_wait\|fuse_' "/proc/$1/wchan" && is_asleep "$2"; }

revive_filesystem() {
	[[ -n ${DEAD_SERVER:-} ]] || return 0
	kill -KILL "$DEAD_SERVER"
	umount -l "$DEAD"
	DEAD_SERVER=''
}

# But for the listener of quietus-access.
nothing_is_left() {
	not compgen -G '/run/quietus/gpus/*@*' &&
		not compgen -G '/run/quietus/@(containers|cgroups|runtimes|unwatched)/@(*|.[^.]*)' &&
		not pgrep --list-name --runstates R,S,D,T,t,I '^(quietus-[^a]|containerd-shim)' &&
		prints '' find /sys/fs/cgroup -type d \( -name 'quietus*' -o -path '*/tests/*' \)
}

# For teardown: ends what the test started, and fails if quietus leaves anything behind.
clean_up() {
	local - pid && set +T
	revive_filesystem
	if [[ -e $WORK/background ]]; then
		while read -r pid; do
			# Only a pid that is still this shell's child.
			if grep -qx "PPid:.$BASHPID" "/proc/$pid/status"; then kill -KILL "$pid"; fi
		done <"$WORK/background" 2>/dev/null
		rm "$WORK/background"
	fi
	remove_containers
	stop_serving_members
	rm -f /etc/quietus/quietus.conf
	eventually nothing_is_left
}
