#!/usr/bin/env bats
# The recipes of docs/oom-warning.md, with this host's Python and gunicorn mounted into the container.

load lib/common

setup() {
	command -v gunicorn || skip 'it needs gunicorn'
	use_integration docker
	APP=$(mktemp -d -p "$WORK")
	PYTHON=(--mount "$APP" --env PYTHONDONTWRITEBYTECODE=1)
	for folder in /usr /lib*; do PYTHON+=(--mount "$folder"); done
}

teardown() { clean_up; }
teardown_file() { stop_engines; }

@test "the manual's job saves and resumes until it has finished" {
	sed -n '/^# job.py/,/^print("finished")/p' "$BATS_TEST_DIRNAME/../../docs/oom-warning.md" >"$APP/job.py"
	start job --memory 128 "${PYTHON[@]}" --option --restart=on-failure --env QUIETUS_OOM_SIGNAL=SIGUSR1 \
		--env QUIETUS_OOM_RESERVE=24M -- /usr/bin/python3 "$APP/job.py" "$APP/checkpoint"
	WAIT=60 eventually has_printed job finished
	output_of job
	saved=$(output_of job | sed -n 's/^saved at step //p')
	equal "$(output_of job | sed -n 's/^starting at step //p')" "0"$'\n'"$saved"
}

@test "gunicorn goes through ten warnings without a failed request" {
	cat >"$APP/app.py" <<-'PYTHON'
		import fcntl, time
		lock, leak = open(__file__), []
		def app(environ, start_response):
		    try:  # the one worker that has the lock leaks
		        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
		        leak.append(b"x" * 2**21)
		    except BlockingIOError:
		        pass
		    time.sleep(0.01)
		    start_response("200 OK", [("Content-Length", "3")])
		    return [b"ok\n"]
	PYTHON
	start server --memory 128 "${PYTHON[@]}" --env QUIETUS_OOM_SIGNAL=SIGTERM --env QUIETUS_OOM_SIGNAL_TO=largest \
		--env QUIETUS_OOM_RESERVE=32M -- /usr/bin/gunicorn --workers 3 --chdir "$APP" --bind "unix:$APP/socket" app:app
	eventually test -S "$APP/socket"
	for ((batch = 0; batch < 100 && $(why server .oom.warnings) < 10; batch++)); do
		curl --no-progress-meter --fail --parallel --parallel-immediate --parallel-max 3 \
			--unix-socket "$APP/socket" 'http://server/[1-150]' >"$APP/answers"
		prints 150 grep -cx ok "$APP/answers"
	done
	echo "$((batch * 150)) requests"
	why_is server '[.state, .oom.warnings >= 10, .oom.kills] | join(" ")' 'running true 0'
}
