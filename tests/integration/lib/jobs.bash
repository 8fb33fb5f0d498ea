# shellcheck shell=bash
# shellcheck disable=SC2034
# People without root, and their jobs.

LAB_GROUP='user_group = 4301'

# as USER COMMAND...: as a member of that group. It takes the place of a shell in the background.
as() {
	local command=(setpriv "--reuid=$1" --regid=65534 --groups=4301 "${@:2}")
	if [[ -n ${REPLACE:-} ]]; then exec "${command[@]}"; else "${command[@]}"; fi
}

# submit NAME USER OPTION... -- COMMAND...: a job in the background, whose pid is then $!.
submit() {
	REPLACE=yes background as "$2" quietus run "--name=$1" "${@:3}" </dev/null >"$WORK/$1.log" 2>&1
}

# command_of PID: the job's own process, which is the first child of that `quietus run`.
command_of() { pgrep --oldest -P "$1"; }

has_said() { contains "$(<"$WORK/$1.log")" "$2"; }
state_is() { why_is "$1" .state "$2"; }
users_are() { prints "$1" query_json quietus gpu list --json -- 'map(.users | join("+")) | join(",")'; }

# status_of PID: waits for a job of this shell's, and sets $status.
status_of() {
	eventually not is_alive "$1"
	status=0
	wait "$1" || status=$?
}
