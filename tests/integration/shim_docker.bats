#!/usr/bin/env bats
# hosts: trixie
# What a user of Docker sees, under the shim and under the stock one.
# shellcheck disable=SC2016

load lib/common
load lib/shim

setup_file() { build_image && start_docker --live-restore; }
setup() { use_integration docker-shim; }
teardown() { clean_up; }
teardown_file() { stop_engines; }

DOCKER="docker --host unix://$WORK/docker.sock"
run_once() { docker run --rm --network=none --runtime "$RUNTIME" "$@"; }
state_is() { equal "$(docker inspect -f "{{.State.$2}}" "$1")" "$3"; }

@test "run: input, output, --init and the codes of failed starts" {
	runs() {
		echo piped | run_once -i --init "$IMAGE" sh -c 'cat; cat /proc/1/comm; exit 5'
		echo $?
		for program in missing /etc; do run_once "$IMAGE" "$program" 2>/dev/null || echo $?; done
	}
	same runs
	equal "$(xargs <<<"$output")" 'piped docker-init 5 127 126'
}

@test "run -it and exec -it have a terminal" {
	terminals() {
		local sized='until [ "$(stty size 2>&-)" = "17 91" ]; do sleep 0.1; done; tty; exit 3'
		in_terminal "$DOCKER run --rm -it --network=none --runtime $RUNTIME $IMAGE sh -c '$sized'" < <(sleep 600 3>&- 2>&-)
		start box -- sleep 600
		in_terminal "$DOCKER exec -it box sh -c '$sized'" < <(sleep 600 3>&- 2>&-)
	}
	same terminals
	equal "$output $status" $'/dev/pts/0\n/dev/pts/0 3'
}

@test "attach and logs" {
	attached() {
		start box --option -i -- sh -c 'echo early; read -r line; echo "got $line"; echo bad >&2; exit 4'
		eventually has_printed box early
		docker attach box 2>/dev/null < <(echo it && sleep 600 3>&- 2>&-)
		echo $?
		docker logs box 2>&1 | sort
	}
	same attached
	equal "$(xargs <<<"$output")" 'got it 4 bad early got it'
}

@test "exec, top, cp, update, stats, pause and restart" {
	operate() {
		start box --memory 64 --option --stop-timeout=0 -- sleep 600
		docker exec box sh -c 'exit 6' || echo $?
		docker exec box missing >/dev/null || echo $?
		docker top box -o pid,args | awk 'NR > 1 { print $2 }'
		echo copied >"$WORK/file" && docker cp -q "$WORK/file" box:/file && docker exec box cat /file
		docker update --memory 128m --memory-swap 128m box >/dev/null
		docker stats --no-stream --format '{{.MemUsage}} {{.PIDs}}' box | cut -d' ' -f3-
		docker pause box && docker inspect -f '{{.State.Status}}' box && docker unpause box
		docker restart box && docker exec box cat /file
	}
	same operate
	equal "$(xargs <<<"$output" | cut -d' ' -f1,3-)" '6 sleep copied 128MiB 1 box paused box box copied'
}

@test "a read-only volume is read-only all the way down, unless that is declined" {
	mkdir -p "$WORK/data/below"
	mount -t tmpfs tmpfs "$WORK/data/below"
	writable() {
		local bind=type=bind,src=$WORK/data,readonly
		run_once -v "$WORK/data:/volume:ro" -v "$WORK/data:/rw" --mount "$bind,dst=/bind" \
			--mount "$bind,dst=/declined/,bind-recursive=writable" "$IMAGE" \
			sh -c 'for top in /volume /rw /bind /declined; do touch $top/x 2>&- && echo $top; touch $top/below/x 2>&- && echo $top/below; done'
	}
	same writable
	umount "$WORK/data/below"
	equal "$(xargs <<<"$output")" '/rw /rw/below /declined/below'
}

# runc itself fails when its threads start after it has joined the cgroup, how often depending on the machine.
@test "execs start as often as under the stock shim in a container with room for three more processes" {
	local -A started=([ours]=0 [stock]=0)
	start ours -- sleep 600
	STOCK=1 start stock -- sleep 600
	docker update --pids-limit=4 ours stock
	for name in $(yes ours stock | head -n 20); do
		if docker exec "$name" true; then started[$name]=$((started[$name] + 1)); fi
	done
	((started[ours] + 12 >= started[stock]))
}

@test "health checks run" {
	checked() {
		start box --option '--health-cmd=test -e /well' --option --health-interval=100ms --option --health-retries=1 -- sleep 600
		eventually state_is box Health.Status unhealthy
		docker exec box touch /well
		eventually state_is box Health.Status healthy
	}
	same checked
	equal "$output $status" ' 0'
}

# The stock shim is no reference here: it now and then misses the OOM of a container that ends at once.
@test "an OOM is reported" {
	start hog --memory 16 -- workload hog
	equal "$(exit_code_of hog)" 137
	state_is hog OOMKilled true
}

@test "live restore keeps containers and their output, and notices an exit" {
	launch kept -- sh -c 'trap "echo meanwhile" USR1; echo ready; while :; do sleep 0.05; done'
	start ended -- sleep 600
	local kept ended
	kept=$(pid_of kept) ended=$(pid_of ended)
	stop_daemon dockerd
	kill -USR1 "$kept"
	kill -KILL "$ended"
	start_docker --live-restore
	equal "$(pid_of kept)" "$kept"
	eventually has_printed kept meanwhile
	eventually not is_running ended
	equal "$(docker exec kept echo alive)" alive
}

@test "docker kill and rm return though a survivor and an exec hold the output" {
	dead_filesystem
	launch box --mount "$DEAD" --env KEEP_OUTPUT=1 --env QUIETUS_STUCK_TIMEOUT=1s -- sh -c "workload hang $DEAD/x & exec sleep 600"
	background docker exec box workload hang "$DEAD/y" >"$WORK/exec.log"
	local exec=$!
	eventually grep -q ready "$WORK/exec.log"
	docker kill box
	equal "$(exit_code_of box)" 137
	eventually not is_alive "$exec"
	docker rm box
	why_is box .state stuck
}
