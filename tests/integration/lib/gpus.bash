# shellcheck shell=bash
# shellcheck disable=SC2034
# GPUs for a machine that has none: the drivers' files, real character devices, and the vendors' programs.

# The ids and UUIDs of tests/fixtures/gpu-host, by index.
GPU0=0000:0f:00.0 GPU1=0000:15:00.0 GPU2=0000:51:00.0 GPU3=10000:01:00.0
UUID0=GPU-aaaaaaaa-0000-4000-8000-00000000000a UUID1=GPU-bbbbbbbb-0000-4000-8000-00000000000b
NODES=$WORK/dev

# node NAME MAJOR MINOR
node() {
	mkdir -p "$NODES"
	[[ -e $NODES/$1 ]] || mknod "$NODES/$1" c "$2" "$3"
}

# plug_in PART...: shows those parts of tests/fixtures/gpu-host in /proc and /sys, until unplug. NVIDIA's
# driver comes with its toolkit.
plug_in() {
	local root=$WORK/drivers place
	"${BASH_SOURCE[0]%/*}/../../fixtures/gpu-host" "$root" "$@"
	for place in proc/driver proc/devices sys/class/{drm,kfd} sys/bus/pci/devices; do
		[[ -e $root/$place ]] || continue
		# Nothing can be created in sysfs, so a missing directory takes its parent with it.
		until [[ -e /$place ]]; do place=${place%/*}; done
		mount --bind "$root/$place" "/$place"
		echo "/$place" >>"$WORK/plugged"
	done
	[[ " $* " != *' nvidia '* ]] || stand_in nvidia-container-runtime runc
}

unplug() {
	# The vendor's runtime must outlast the containers that it runs.
	revive_filesystem
	remove_containers
	if [[ -e $WORK/plugged ]]; then tac "$WORK/plugged" | xargs umount -l; fi
	rm -rf "$WORK"/{plugged,drivers,nvml,kmsg,vendor.log} /run/quietus/gpu-faults /usr/lib/libnvidia-ml.so.1 /var/lib/quietus/disabled-gpus \
		/usr/bin/{nvidia-container-runtime,nvidia-modprobe,amd-container-runtime}
}

# two_gpus [LINE...]: virtual consoles, which can really be opened, as gpu0 and gpu1.
two_gpus() {
	node gpu0 4 41
	node gpu1 4 42
	configure "gpu_device = gpu0 $NODES/gpu0" "gpu_device = gpu1 $NODES/gpu1" "$@"
}

ALLOW_GPUS='container_settings = gpus gpu_wait gpu_mode gpu_exempt stuck_timeout stop_grace'

# stand_in NAME [COMMAND]: a vendor's program that logs its name, and then runs COMMAND with its arguments.
stand_in() {
	printf '%s\n' '#!/bin/sh' "echo \"$1 \$*\" >>$WORK/vendor.log" "exec ${2:-true} \"\$@\"" >"/usr/bin/$1"
	chmod +x "/usr/bin/$1"
}

# Docker offers --gpus only if it finds the hook when it starts.
install_nvidia_hooks() {
	stand_in nvidia-container-runtime-hook
	stand_in nvidia-container-cli
}

remove_nvidia_hooks() { rm -f /usr/bin/nvidia-container-{runtime-hook,cli}; }

# nvml FACT VALUE: see tests/tools/nvml-stand-in.c.
nvml() {
	[[ -e /usr/lib/libnvidia-ml.so.1 ]] || cp "$TOOLS/nvml-stand-in" /usr/lib/libnvidia-ml.so.1
	mkdir -p "$WORK/nvml"
	echo "$2" >"$WORK/nvml/$1"
}

# A file takes the place of the kernel's log, which the whole machine shares, until unplug.
private_kernel_log() {
	: >"$WORK/kmsg"
	mount --bind "$WORK/kmsg" /dev/kmsg
	echo /dev/kmsg >>"$WORK/plugged"
}

# xid GPU TEXT [PRIORITY]: a priority above 7 marks a line that a program wrote.
xid() { echo "${3:-4},$(($(wc -l <"$WORK/kmsg") + 1)),5000,-;NVRM: Xid (PCI:${1%.0}): $2" >>"$WORK/kmsg"; }

# gpu_field GPU JQ-FILTER
gpu_field() { query_json quietus gpu list --json -- --arg id "$1" "map(select(.id == \$id))[0] // error(\"no such GPU\") | $2"; }
gpu_field_is() { prints "$3" gpu_field "$1" "$2"; }
# shellcheck disable=SC2016
gpus_of() { query_json quietus gpu list --json -- --arg id "$(id_of "$1")" 'map(select(.owners | index($id)).id) | join(" ")'; }
variable_of() { tr '\0' '\n' <"/proc/$(pid_of "$1")/environ" | sed -n "s/^$2=//p"; }
lease_count() { [[ -d /run/quietus/gpus ]] && find /run/quietus/gpus -name '*@*' | wc -l; }

# idle NAME OPTION...: a container that only runs.
idle() { start "$@" -- sleep 600; }

# refused MESSAGE OPTION...: a container with those options does not start, and the engine shows the message.
refused() {
	local said name=refused-$RANDOM
	if said=$(idle "$name" "${@:2}" 2>&1); then
		echo "not refused: ${*:2}" >&2
		return 1
	fi
	contains "$said" "$1"
}

# contested GPUS OPTION...: those options claim exactly GPUS, until the container is gone.
contested() {
	local name=holder-$RANDOM id
	idle "$name" "${@:2}"
	id=$(id_of "$name")
	equal "$(gpus_of "$name")" "$1"
	refused "in use by ${id:0:12}" "${@:2}"
	remove "$name"
	eventually gpu_is "${1%% *}" free
}
