# shellcheck shell=bash
# What every integration test uses. The demo and the benchmark source it too, so it does not need bats.

if [[ -z ${THROWAWAY_HOST:-} ]]; then
	echo 'These tests kill, freeze and mount. Run them through tests/run or tests/host.' >&2
	exit 1
fi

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

# eventually COMMAND...: repeats it until it succeeds, for up to WAIT seconds.
eventually() {
	local deadline=$((SECONDS + ${WAIT:-20} * PATIENCE))
	until "$@" >/dev/null 2>&1; do
		if ((SECONDS > deadline)); then
			echo "never true: $*" >&2
			"$@"
			return $?
		fi
		sleep "0.0$PATIENCE"
	done
}

not() { ! "$@"; }

equal() {
	[[ $1 == "$2" ]] && return 0
	printf 'expected: %s\n     got: %s\n' "$2" "$1" >&2
	return 1
}

contains() {
	[[ $1 == *"$2"* ]] && return 0
	printf 'expected to find: %s\nin: %s\n' "$2" "$1" >&2
	return 1
}

# configure LINE...: replaces the host's config file.
configure() {
	mkdir -p /etc/quietus
	printf '%s\n' "$@" >/etc/quietus/quietus.conf
}

# why NAME JQ-FILTER
why() { quietus why --json "$(id_of "$1")" | jq -r "$2"; }
why_is() { equal "$(why "$1" "$2")" "$3"; }
metric() { quietus metrics | awk -v series="$1" '$1 == series { print $2 }'; }
metric_is() { equal "$(metric "$1")" "$2"; }
gpu_state() { quietus gpu list --json | jq -r --arg id "$1" '.[] | select(.id == $id) | .state'; }
gpu_is() { equal "$(gpu_state "$1")" "$2"; }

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

is_alive() { [[ -e /proc/$1 ]] && ! grep -q '^State:.Z' "/proc/$1/status"; }

# A watcher keeps its run's control FIFO open.
watcher_of() {
	local pid id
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

revive_filesystem() {
	[[ -n ${DEAD_SERVER:-} ]] || return 0
	kill -KILL "$DEAD_SERVER"
	umount -l "$DEAD"
	DEAD_SERVER=''
}

nothing_is_left() {
	equal "$(ps -e -o pid=,stat=,comm= | awk '$2 !~ /Z/ && $3 ~ /^(quietus-|containerd-shim)/')" '' &&
		equal "$(find /run/quietus/{containers,cgroups,runtimes,unwatched} -mindepth 1 2>/dev/null)" '' &&
		equal "$(find /run/quietus/gpus -name '*@*' 2>/dev/null)" '' &&
		equal "$(find /sys/fs/cgroup -type d \( -name 'quietus*' -o -path '*/tests/*' \))" ''
}

# For teardown: ends what the test started, and fails if quietus leaves anything behind.
clean_up() {
	local pid
	revive_filesystem
	if [[ -e $WORK/background ]]; then
		while read -r pid; do
			# Only a pid that is still this shell's child.
			if grep -qx "PPid:.$BASHPID" "/proc/$pid/status"; then kill -KILL "$pid"; fi
		done <"$WORK/background" 2>/dev/null
		rm "$WORK/background"
	fi
	remove_containers
	rm -f /etc/quietus/quietus.conf
	eventually nothing_is_left
}
