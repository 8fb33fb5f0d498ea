#!/usr/bin/env bats
# With default settings, real services come through an OOM kill as they do on the stock runtime.
# Their programs are this host's, mounted into the container.

load lib/common

setup() {
	use_integration docker
	APP=$(mktemp -d -p /var/tmp) # on tmpfs, its files would count as the container's memory
	chmod 777 "$APP"
	HOST_PROGRAMS=(--mount "$APP" --env PYTHONDONTWRITEBYTECODE=1)
	for folder in /usr /lib*; do HOST_PROGRAMS+=(--mount "$folder"); done
}

teardown() { clean_up; }
teardown_file() { stop_engines; }

exit_status_of() { if "$@" >&2; then echo 0; else echo $?; fi; }

# survives SCENARIO: runs it on the stock runtime and under quietus.
survives() {
	STOCK=1 "$1" stock
	is_running stock
	"$1" watched
	eventually why_is watched '[.state, .oom.kills > 0] | join(" ")' 'running true'
	eventually has_printed watched QUIETUS_OOM_POLICY=kill
	is_running watched
}

redis_loses_an_exec() {
	local redis=(redis-cli -s "$APP/$1")
	start "$1" --memory 64 "${HOST_PROGRAMS[@]}" -- /usr/bin/redis-server --port 0 --unixsocket "$APP/$1" --save ''
	eventually prints OK "${redis[@]}" set key value
	prints 137 exit_status_of docker exec "$1" workload hog
	prints value "${redis[@]}" get key
}

@test "Redis keeps its keys when an exec is too large" {
	command -v redis-server || skip 'it needs redis-server'
	survives redis_loses_an_exec
}

postgres_loses_a_backend() {
	local sql=(psql --host "$APP/$1" --username postgres --tuples-only --no-align --quiet postgres --command)
	cp -a "$APP/template" "$APP/$1"
	start "$1" --memory 96 "${HOST_PROGRAMS[@]}" --mount /etc/passwd --option --user=65534 -- "$POSTGRES/postgres" \
		-D "$APP/$1" -k "$APP/$1" -h '' -c shared_buffers=8MB -c jit=off
	eventually "${sql[@]}" 'create table kept as select 42'
	contains "$("${sql[@]}" "select length(repeat('x', 500000000))" 2>&1)" 'server closed the connection'
	eventually prints 42 "${sql[@]}" 'select * from kept'
}

@test "Postgres recovers when a query is too large" {
	POSTGRES=$(compgen -G '/usr/lib/postgresql/*/bin/initdb' | tail -n 1)
	POSTGRES=${POSTGRES%/*}
	[[ -n $POSTGRES ]] || skip 'it needs postgresql'
	(cd / && setpriv --reuid=65534 --regid=65534 --clear-groups "$POSTGRES/initdb" --no-sync --locale=C -U postgres "$APP/template")
	survives postgres_loses_a_backend
}

gunicorn_loses_a_worker() {
	local get=(curl --silent --fail --unix-socket "$APP/$1")
	start "$1" --memory 96 "${HOST_PROGRAMS[@]}" -- /usr/bin/gunicorn --chdir "$APP" --bind "unix:$APP/$1" app:app
	eventually prints ok "${get[@]}" http://server/1
	prints 52 exit_status_of "${get[@]}" http://server/500 # an empty reply
	eventually prints ok "${get[@]}" http://server/1
}

@test "gunicorn replaces a worker when a request is too large" {
	command -v gunicorn || skip 'it needs gunicorn'
	cat >"$APP/app.py" <<-'PYTHON'
		def app(environ, start_response):
		    b"x" * (int(environ["PATH_INFO"][1:]) << 20)
		    start_response("200 OK", [])
		    return [b"ok"]
	PYTHON
	survives gunicorn_loses_a_worker
}
