# shellcheck shell=bash
# Setting up cgroups by hand, on either version. Each takes the directory that cgroup_of gives.

set_memory_limit() {
	if is_v2; then
		echo "$(($2 << 20))" >"$1/memory.max"
		[[ ! -e $1/memory.swap.max ]] || echo 0 >"$1/memory.swap.max"
	else
		echo "$(($2 << 20))" >"$1/memory.limit_in_bytes"
		echo 0 >"$1/memory.swappiness"
	fi
}

# One hundredth of a CPU.
throttle() { if is_v2; then echo '1000 100000' >"$1/cpu.max"; else echo 1000 >"$1/cpu.cfs_quota_us"; fi; }
unthrottle() { if is_v2; then echo max >"$1/cpu.max"; else echo -1 >"$1/cpu.cfs_quota_us"; fi; }
freeze() { if is_v2; then echo 1 >"$1/cgroup.freeze"; else echo FROZEN >"$1/freezer.state"; fi; }
thaw() { if is_v2; then echo 0 >"$1/cgroup.freeze"; else echo THAWED >"$1/freezer.state"; fi; }
is_frozen() { if is_v2; then grep -q 'frozen 1' "$1/cgroup.events"; else grep -q FROZEN "$1/freezer.state"; fi; }
is_thawed() { if is_v2; then grep -q 0 "$1/cgroup.freeze"; else grep -q THAWED "$1/freezer.state"; fi; }

# For teardown, where a test has made cgroups that no runtime knows of.
remove_test_cgroups() {
	find /sys/fs/cgroup -depth -type d -path '*/tests/*' -delete 2>/dev/null
	prints '' find /sys/fs/cgroup -type d -path '*/tests/*'
}

# A workload that waits for `proceed NAME`, so that a test can first arrange things around it.
# shellcheck disable=SC2034
ON_CUE='echo ready; until [ -e /dev/shm/go ]; do usleep 20000; done'
proceed() { touch "/proc/$(pid_of "$1")/root/dev/shm/go"; }
proceed_to_end() { end_on_record "$1" proceed "$1"; }

steps_of() { why "$1" '[.steps[].step] | join(" ")'; }
has_step() {
	local steps
	steps=$(steps_of "$1") && [[ -n $steps ]] || return 2
	contains " $steps " " $2 "
}
