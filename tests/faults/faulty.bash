# shellcheck shell=bash
# Puts the copies that tests/faults/inject.c is linked into in the place of the installed programs.

declare -gA FAULTY=(
	[cli]=/usr/bin/quietus
	[hook]=/usr/libexec/quietus/quietus-hook
	[shim]=/usr/bin/containerd-shim-quietus-v2
	[wrapper]=/usr/bin/quietus-runc
)

plan() { "$TOOLS/plan" "$@"; }

use_faulty_programs() {
	local name
	plan none 0
	for name in "${!FAULTY[@]}"; do mount --bind "$TOOLS/faulty-$name" "${FAULTY[$name]}"; done
}

use_sound_programs() {
	[[ -e /run/fault-plan ]] || return 0
	umount --lazy "${FAULTY[@]}"
	rm /run/fault-plan
}
