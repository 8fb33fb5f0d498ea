# shellcheck shell=bash
# The recipes at the top of docs/gpus.md, run as that page has them.

# recipe HEADING NUMBER: that block of shell code under the heading.
recipe() {
	awk -v heading="## $1" -v wanted="$2" '/^## / { here = $0 == heading }
		/^```/ { inside = here && /sh$/ && ++seen == wanted; next } inside' "${BASH_SOURCE[0]%/*}/../../../docs/gpus.md" | grep .
}

# The administrator's part, for the new account `member`, whose project has a train.py.
set_up_lab() {
	local commands
	commands=$(recipe 'Share a machine' 1)
	plug_in nvidia
	chmod 755 "$WORK"
	useradd --create-home --home-dir "$WORK/member" --shell /bin/bash --password '*' member
	bash -ec "sudo() { \"\$@\"; }; ${commands//USER/member}"
	serve_members
	as_member 'mkdir project; cat >project/train.py' <<-'PYTHON'
		import os, sys
		print("training on", os.environ["QUIETUS_ASSIGNED_GPUS"], *sys.argv[1:])
		sys.exit(3 if "--lr=0.01" in sys.argv else 0)
	PYTHON
}

# as_member COMMANDS: in their home.
as_member() { env -C "$WORK/member" setpriv --reuid=member --regid=member --init-groups --reset-env bash -ec "$1"; }

tear_down_lab() {
	unplug && clean_up
	quietus setup docker --undo
	userdel --force --remove member && groupdel gpu
}
