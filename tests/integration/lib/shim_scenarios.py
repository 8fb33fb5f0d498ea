#!/usr/bin/env python3
# SPDX-License-Identifier: Apache-2.0
"""shim_scenarios.py NAME: what only a direct caller can ask of a shim. shim_protocol.bats says what each shows."""

import ctypes
import fcntl
import hashlib
import json
import mmap
import os
import resource
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import containerd_api as api
from protobuf import Type
from shim_client import (CREATED, EXHAUSTED, EXISTS, INVALID, NOT_FOUND, OK, PRECONDITION, RUNNING, STOPPED,
                         UNIMPLEMENTED, UNKNOWN, WORK, Connection, Shim, equal, eventually, frame, is_alive,
                         process_spec, runc_options, runtime_options, shell)

IDLE = "exec sleep 600"
C = {"id": "c"}
IS_V2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()


def share_pids(spec):
    spec["linux"]["namespaces"] = [space for space in spec["linux"]["namespaces"] if space["type"] != "pid"]


def use_bundle_root(spec):
    spec["root"]["path"] = "rootfs"


def bind_rootfs(*options):
    return {"type": "bind", "source": WORK / "rootfs", "options": options}


def use_terminal(spec):
    spec["process"]["terminal"] = True


def run_exec(task, exec_id, script, extra=None, name="c"):
    target = {"id": name, "exec_id": exec_id}
    task.call("Exec", target | {"spec": shell(script)} | (extra or {}))
    task.call("Start", target)
    status = task.call("Wait", target).exit_status
    task.call("Delete", target)
    return status


def open_reader(fifo):
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    return reader


def read_to_end(reader, pause=0):
    data = b""
    while more := os.read(reader, 16384):
        data += more
        time.sleep(pause)
    return data


def numbers(count, newline="\n"):
    return "".join(f"{number}{newline}" for number in range(1, count + 1)).encode()


def runtime_that(shim, verb, does):
    """Create's options for a runc that first runs a shell command when it is given the verb."""
    path = shim.script("runc", f'case " $* " in *" {verb} "*) {does} ;; esac\nexec /usr/sbin/runc "$@"')
    return {"options": runc_options(binary_name=path)}


def transcript(shim):
    """Prints each call's status in each state, and then the events, to be compared between shims."""
    shim.bundle("c", IDLE)
    task = shim.start("c")
    exec_ = {"id": "c", "exec_id": "e"}
    limit = {"resources": {"type_url": "types.containerd.io/opencontainers/runtime-spec/1/LinuxResources",
                           "value": '{"pids":{"limit":99}}'}}
    for method, request in [
        ("State", C), ("Kill", C | {"signal": 9}), ("Delete", C), ("Connect", C), ("Create", shim.create_request("c")),
        ("Pause", C), ("Resume", C), ("Checkpoint", C), ("Update", C | limit), ("Start", C), ("Start", C),
        ("Delete", C), ("Resume", C), ("ResizePty", C | {"width": 80, "height": 24}),
        ("CloseIO", C | {"stdin": True}), ("Stats", C),
        ("Pids", C), ("Shutdown", C), ("State", exec_), ("Exec", exec_ | {"spec": process_spec("sleep", "600")}),
        ("Exec", exec_ | {"spec": shell("true")}), ("Kill", exec_ | {"signal": 15}), ("Start", exec_),
        ("Delete", exec_), ("Pause", C), ("Pause", C), ("Exec", {"id": "c", "exec_id": "f", "spec": shell("true")}),
        ("Delete", C), ("Resume", C), ("Kill", exec_ | {"signal": 15}), ("Kill", exec_ | {"signal": 15}),
        ("Delete", exec_), ("Delete", exec_), ("Kill", C | {"signal": 9}), ("Kill", C | {"signal": 9}),
        ("Kill", C | {"signal": 9, "all": True}), ("Pause", C), ("Update", C | limit), ("Start", C),
        ("Exec", exec_ | {"spec": shell("true")}), ("Delete", C), ("Delete", C),
    ]:
        status = task.code(method, request)
        if method == "Kill" and status == OK:
            task.call("Wait", {"id": "c", "exec_id": request.get("exec_id", "")})
        states = [api.STATE.decode(task.response(task.send("State", target)).payload) for target in (C, exec_)]
        print(method, request.get("exec_id") == "e", status, [(state.status, state.exit_status) for state in states])
    shim.sink.wait_for("delete")
    print(*shim.sink.names())
    print([(event.pid > 1, event.exit_status) for topic, event in shim.sink.events if topic == "exit"])


def stats(shim):
    """Prints which of the fields that do not depend on chance are filled, and the values that are fixed."""
    def limit(spec):
        spec["linux"]["resources"].update(memory={"limit": 64 << 20}, pids={"limit": 77},
                                          cpu={"quota": 50000, "period": 100000})

    output = shim.directory / "output"
    task = shim.launch("c", "exec workload hold 8", {"stdout": f"file://{output}", "stderr": f"file://{output}"}, limit)
    eventually(output.read_text)
    reply = task.call("Stats", C).stats
    v2 = "v2" in reply.type_url
    metrics = (api.METRICS_V2 if v2 else api.METRICS_V1).decode(reply.value)
    memory = metrics.memory
    if v2:
        steady = {"anon", "pgfault", "usage", "usage_limit"}
        by_chance = {"cpu.user_usec", "cpu.system_usec", "cpu.nr_periods", "cpu.nr_throttled", "cpu.throttled_usec",
                     "cpu.psi"}
    else:
        steady = {"rss", "pgpgin", "pgfault", "hierarchical_memory_limit", "hierarchical_swap_limit", "total_rss",
                  "total_pgpgin", "total_pgfault", "usage", "swap", "kernel", "kernel_tcp"}
        by_chance = {"cpu.usage.kernel", "cpu.usage.user"}
    by_chance |= {f"memory.{name}" for name in memory.definition.fields if name not in steady}
    print(reply.type_url, sorted(metrics.paths() - by_chance))
    equal((metrics.pids.current, metrics.pids.limit), (1, 77))
    equal(memory.usage_limit if v2 else memory.usage.limit, 64 << 20)
    assert 8 << 20 <= (memory.anon if v2 else memory.rss) < 12 << 20
    task.call("Kill", C | {"signal": 9})
    task.call("Wait", C)
    equal(task.code("Stats", C), OK)


def bad_requests(shim):
    task = shim.launch("c", IDLE)
    equal(task.status(task.send_body(b"\xff\xff\xff")), INVALID)
    equal(task.status(task.send_body(b"")), UNIMPLEMENTED)
    equal(task.code("State", b"\x0a\x7f"), INVALID)
    equal(task.code("Nothing", api.CONTAINER.encode(C)), UNIMPLEMENTED)
    equal(task.status(task.send("State", C, service="other.Task")), UNIMPLEMENTED)
    equal(task.status(task.send_body(bytes((4 << 20) + 1))), EXHAUSTED)
    equal(task.status(task.send_body(b"data", kind=3)), INVALID)
    task.send_body(b"from the future", kind=9)
    for stream in 2, 1:
        task.socket.sendall(frame(stream, b""))
        equal(task.status(stream), INVALID)
    equal(task.code("Create", {"id": "../c", "bundle": "/"}), INVALID)
    equal(task.code("Create", {"id": "d", "bundle": "relative"}), INVALID)
    equal(task.code("Create", shim.create_request("c")), EXISTS)
    equal(task.code("Create", {"id": "d", "bundle": shim.directory / "missing"}), UNKNOWN)
    equal(task.code("Create", {"id": "d", "bundle": shim.directory, "stdout": "http://localhost/"}), INVALID)
    equal(task.code("Exec", {"id": "c", "exec_id": "e"}), INVALID)
    equal(task.code("Exec", {"id": "c", "exec_id": "e", "spec": {"value": "{"}}), INVALID)
    equal(task.code("Kill", C | {"signal": 4000}), INVALID)
    equal(task.code("Update", C), INVALID)
    equal(task.error("State", {"id": "c", "exec_id": b"\xff\x1b"}), r"process does not exist \xff\x1b")
    request = {"service": "containerd.task.v3.Task", "method": "State", "payload": api.PROCESS.encode(C)}
    for byte in frame(task.stream + 2, api.REQUEST.encode(request)):
        task.socket.sendall(bytes([byte]))
    equal(task.result(task.stream + 2, "State").status, RUNNING)


def other_user(shim):
    task = shim.launch("c", IDLE)
    equal(os.stat(shim.address).st_mode & 0o777, 0o600)
    # With the file modes out of the way, only the shim's own check is left.
    exposed = shim.directory / "exposed"
    exposed.touch()
    subprocess.run(["mount", "--bind", shim.address, exposed], check=True)
    exposed.chmod(0o666)
    os.seteuid(65534)
    nobody = Connection(str(exposed))
    os.seteuid(0)
    subprocess.run(["umount", exposed], check=True)
    equal(nobody.socket.recv(1), b"")
    equal(task.call("State", C).status, RUNNING)


def unread_replies(shim):
    task = shim.launch("c", IDLE)
    deaf = Connection(shim.address)
    streams = [deaf.send("State", C) for _ in range(1000)]
    equal(task.call("State", C).status, RUNNING)
    equal({deaf.result(stream).status for stream in streams}, {RUNNING})


def bootstrap(shim):
    sockets = WORK / "s"
    shim.bundle("c", "exit 3")
    shim.sink.path = shim.directory / "unused"
    params = {"instance_id": "c", "namespace": "tests", "containerd_version": "2.3.0",
              "ttrpc_address": shim.directory / "events.sock", "grpc_address": "/run/tests.sock", "socket_dir": sockets}
    task = shim.start("c", api.BOOTSTRAP_PARAMS.encode(params))
    group = f"/run/tests.sock/tests/{shim.directory.name}"
    equal(Path(shim.address), sockets / hashlib.sha256(group.encode()).hexdigest())
    equal((shim.directory / "c/address").read_text(), f"unix://{shim.address}")
    task.call("Create", shim.create_request("c"))
    shim.sink.wait_for("create")


def odd_start_input(shim):
    shim.bundle("c", IDLE)
    given = api.ANY.encode(runc_options(binary_name="runc"))
    connections = [shim.start("c", stdin) for stdin in (b"\xff\xff", given, b"")]
    equal({connection.call("Connect", C).shim_pid for connection in connections}, {shim.pid})


def info(shim):
    runtime = shim.script("runtime", """[ "$1" = features ] && echo '{"ociVersionMin": "1.0.0"}'""")
    for binary, features in (runtime, '{"ociVersionMin": "1.0.0"}\n'), ("false", ""):
        given = api.ANY.encode(runc_options(binary_name=binary))
        reply = api.RUNTIME_INFO.decode(subprocess.check_output([shim.program, "-info"], input=given))
        equal(reply.name, "io.containerd.quietus.v2")
        equal(api.RUNC_OPTIONS.decode(reply.options.value).binary_name, str(binary))
        equal(reply.features.value.decode(), features)


def options(shim):
    calls = shim.directory / "calls"
    runtime = shim.script("runc", f'echo "$*" >{calls}; exit 1')
    table = f'BinaryName = "{runtime}"\nRoot = "/run/other"\nSystemdCgroup = false\nNoNewKeyring = true\nElse = 1\n'
    shim.bundle("c", IDLE, lambda spec: spec["linux"].update(cgroupsPath="system.slice:tests:c"))
    task = shim.start("c")
    for given, wanted, unwanted in [
        (runc_options(no_pivot_root=True, binary_name=runtime, systemd_cgroup=True),
         ["--no-pivot", "--systemd-cgroup", "/run/containerd/runc/tests"], []),
        (runc_options(binary_name=runtime), [], ["--systemd-cgroup", "--no-pivot"]),
        (runtime_options(table), ["/run/other/tests", "--no-new-keyring"], ["--systemd-cgroup"]),
    ]:
        equal(task.error("Create", shim.create_request("c", {"options": given})),
              "OCI runtime create failed: exit status 1")
        words = calls.read_text().split()
        equal([word for word in wanted + unwanted if word in words], wanted)


def inferred_cgroup_driver(shim):
    """Prints whether a slice path got systemd's driver, without CRI's annotation and with it."""
    calls = shim.directory / "calls"
    runtime = shim.script("runc", f'echo "$*" >{calls}; exit 1')
    given = {"options": runtime_options(f"BinaryName = '{runtime}'")}
    for name, annotations in ("c", {}), ("d", {"io.kubernetes.cri.container-type": "container"}):
        shim.bundle(name, IDLE, lambda spec: (spec["linux"].update(cgroupsPath="system.slice:tests:c"),
                                              spec["annotations"].update(annotations)))
        equal(shim.start(name).code("Create", shim.create_request(name, given)), UNKNOWN)
        print("--systemd-cgroup" in calls.read_text().split())


def pod(shim):
    first = shim.launch("c", IDLE)
    server = shim.pid
    second = shim.launch("d", IDLE)
    equal(shim.pid, server)
    first.call("Kill", C | {"signal": 9})
    first.call("Wait", C)
    first.call("Delete", C)
    first.call("Shutdown", C)
    shim.run_binary("c", "delete")
    subprocess.run(["rm", "-r", shim.directory / "c"], check=True)
    equal(run_exec(Connection(shim.address), "e", "exit 5", name="d"), 5)
    equal(second.call("State", {"id": "d"}).status, RUNNING)


def slow_runtime(shim):
    gate = shim.fifo("gate")
    task = shim.launch("c", IDLE, runtime_that(shim, "update", f"cat {gate}"))
    update = task.send("Update", C | {"resources": {"value": "{}"}})
    shim.launch("d", "exit 4")
    equal(task.call("Wait", {"id": "d"}).exit_status, 4)
    equal(run_exec(task, "e", "exit 5"), 5)
    task.call("Kill", C | {"signal": 9})
    equal(task.call("Wait", C).exit_status, 137)
    assert update not in task.responses
    gate.write_text("")
    task.status(update)


def quick_exits(shim):
    runtime = shim.script("runc", '/usr/sbin/runc "$@" && sleep 0.1')
    task = shim.launch("c", IDLE, {"options": runc_options(binary_name=runtime)})
    targets = [{"id": "c", "exec_id": f"e{code}"} for code in range(12)]
    for code, target in enumerate(targets):
        task.call("Exec", target | {"spec": shell(f"exit {code}")})
    for stream in [task.send("Start", target) for target in targets]:
        task.result(stream)
    equal([task.call("Wait", target).exit_status for target in targets], list(range(12)))
    for code in range(12):
        shim.sink.wait_for(f"exit:e{code}")
        assert shim.sink.names().index(f"exec-started:e{code}") < shim.sink.names().index(f"exit:e{code}")


def execs_end_first(shim):
    task = shim.launch("c", IDLE, edit=share_pids)
    pids = []
    for name in "e", "f", "late":
        task.call("Exec", {"id": "c", "exec_id": name, "spec": shell(IDLE)})
    for name in "e", "f":
        pids.append(task.call("Start", {"id": "c", "exec_id": name}).pid)
    details = {entry.pid: api.PROCESS_DETAILS.decode(entry.info.value).exec_id
               for entry in task.call("Pids", C).processes}
    equal([details[pid] for pid in pids], ["e", "f"])
    os.kill(task.call("State", C).pid, signal.SIGTERM)
    equal(task.call("Wait", C).exit_status, 143)
    shim.sink.wait_for("exit:c")
    equal(sorted(shim.sink.names()[-3:-1]) + shim.sink.names()[-1:], ["exit:e", "exit:f", "exit:c"])
    assert not any(map(is_alive, pids))
    waiter = task.send("Wait", {"id": "c", "exec_id": "late"})
    equal(task.code("Start", {"id": "c", "exec_id": "late"}), PRECONDITION)
    task.result(waiter)


def leftovers(shim):
    output = shim.directory / "output"
    task = shim.launch("c", "sleep 600 & echo $!", {"stdout": f"file://{output}"}, share_pids)
    equal(task.call("Wait", C).exit_status, 0)
    eventually(lambda: output.read_text() and not is_alive(int(output.read_text())))


def failed_exec(shim):
    task = shim.launch("c", IDLE)
    target = {"id": "c", "exec_id": "e"}
    task.call("Exec", target | {"spec": process_spec("missing")})
    waiter = task.send("Wait", target)
    error = task.error("Start", target)
    assert error.startswith("OCI runtime exec failed: ") and "executable file not found" in error, error
    task.result(waiter)
    equal(task.call("State", target).status, CREATED)
    task.call("Delete", target)


def exec_started_twice(shim):
    """Not in the transcript, since the stock shim of containerd 1.7.24 later panics over it."""
    task = shim.launch("c", IDLE)
    target = {"id": "c", "exec_id": "e"}
    task.call("Exec", target | {"spec": process_spec("sleep", "600")})
    task.call("Start", target)
    equal(task.error("Start", target), "cannot start a running process")
    equal(task.call("State", target).status, RUNNING)


def oom_at_once(shim):
    task = shim.launch("c", "exec workload hog",
                       edit=lambda spec: spec["linux"]["resources"].update(memory={"limit": 16 << 20, "swap": 16 << 20}))
    equal(task.call("Wait", C).exit_status, 137)
    assert "oom" in shim.sink.names(), "Wait was answered before the OOM event was delivered"
    shim.sink.wait_for("exit:c")
    equal(shim.sink.names()[-1], "exit:c")


def events_retried(shim):
    shim.sink = type(shim.sink)(shim.directory / "late.sock")
    task = shim.launch("c", "exit 6")
    task.call("Wait", C)
    task.socket.close()
    shim.sink.refusals = 8
    shim.sink.open()
    shim.sink.wait_for("exit:c")
    equal(shim.sink.names(), ["create", "start", "exit:c"])


def abandoned_create(shim):
    reached = shim.directory / "reached"
    mounts = {"rootfs": [bind_rootfs("rbind")]}
    shim.bundle("c", IDLE, use_bundle_root)
    task = shim.start("c")
    task.send("Create", shim.create_request("c", mounts | runtime_that(shim, "create", f"touch {reached}; sleep 0.5")))
    eventually(reached.exists)
    task.socket.close()
    eventually(lambda: not is_alive(shim.pid))
    assert not Path("/run/containerd/runc/tests/c").exists()


def hung_create(shim):
    logger = shim.script("logger", "exec /bin/sleep 600")
    shim.bundle("c", IDLE)
    task = shim.start("c")
    create = task.send("Create", shim.create_request("c", {"stdout": f"binary://{logger}"}))
    equal(task.code("Delete", C), NOT_FOUND)
    equal(task.status(create), UNKNOWN)


def kill_runtime_in_hook(shim):
    reached = shim.directory / "reached"
    hook = shim.script("hook", f": >{reached}; exec /bin/sleep 600")
    shim.bundle("c", IDLE, lambda spec: spec.update(hooks={"createRuntime": [{"path": str(hook)}]}))
    task = shim.start("c")
    create = task.send("Create", shim.create_request("c"))
    eventually(reached.exists)
    equal(task.code("Delete", C), NOT_FOUND)
    equal(task.status(create), UNKNOWN)


def hung_hook(shim):
    kill_runtime_in_hook(shim)
    equal(list(Path("/sys/fs/cgroup").glob("**/tests/c")), [])


def prepared_cgroup(shim):
    prepared = Path("/sys/fs/cgroup", "" if IS_V2 else "pids", "tests/c")
    prepared.mkdir(parents=True)
    kill_runtime_in_hook(shim)
    assert prepared.exists()
    # cgroup.procs can be empty while the last threads of the runtime's init still keep the cgroup busy.
    for cgroup in list(Path("/sys/fs/cgroup").glob("**/tests/c")):
        eventually(lambda: subprocess.run(["rmdir", cgroup], stderr=subprocess.DEVNULL).returncode == 0)


def late_pause(shim):
    """The runtime has found the container running, and freezes it only after the last process has gone."""
    gate = shim.fifo("gate")
    freeze = "1 >/sys/fs/cgroup/tests/c/cgroup.freeze" if IS_V2 else "FROZEN >/sys/fs/cgroup/freezer/tests/c/freezer.state"
    task = shim.launch("c", IDLE, runtime_that(shim, "pause", f"cat {gate}; echo {freeze}; exit"))
    pause = task.send("Pause", C)
    task.call("Kill", C | {"signal": 9})
    task.call("Wait", C)
    delete = task.send("Delete", C)
    gate.write_text("")
    task.result(pause)
    equal(task.result(delete).exit_status, 137)


def long_runtime_error(shim):
    task = shim.launch("c", IDLE)
    task.call("Exec", {"id": "c", "exec_id": "e", "spec": process_spec("\u00e9\t" * 2000)})
    error = task.error("Start", {"id": "c", "exec_id": "e"})
    assert error.startswith("OCI runtime exec failed: ") and " [...] " in error, error
    assert "executable file not found in $PATH" in error, error


def repeated_delete(shim):
    task = shim.launch("c", "exit 7", runtime_that(shim, "delete", "sleep 0.3"))
    task.call("Wait", C)
    task.send("Delete", C, timeout=0.01)
    equal(task.call("Delete", C).exit_status, 7)


def delete_created(shim):
    shim.bundle("c", IDLE)
    task = shim.start("c")
    pid = task.call("Create", shim.create_request("c")).pid
    equal(task.call("State", C).status, CREATED)
    equal(task.call("Delete", C).pid, pid)
    assert not is_alive(pid)


def kill_shim_and_delete(shim):
    task = shim.launch("c", IDLE, {"rootfs": [bind_rootfs("rbind")]}, use_bundle_root)
    pid = task.call("State", C).pid
    os.kill(shim.pid, signal.SIGKILL)
    eventually(lambda: not is_alive(shim.pid))
    for _ in range(2):
        reply = api.DELETE_RESPONSE.decode(shim.run_binary("c", "delete"))
        equal((reply.pid, reply.exit_status, is_alive(pid)), (pid, 137, False))


def killed_shim(shim):
    kill_shim_and_delete(shim)
    equal(json.loads(subprocess.check_output(["quietus", "why", "--json", "c"]))["cause"], "lost")


def no_memory(shim):
    task = shim.launch("c", IDLE)
    waiter = task.send("Wait", C)
    task.call("State", C)
    status = Path(f"/proc/{shim.pid}/status").read_text()
    data_kib = int(status.split("VmData:")[1].split()[0])
    resource.prlimit(shim.pid, resource.RLIMIT_DATA, (data_kib * 1024, resource.RLIM_INFINITY))
    equal(task.code("Exec", {"id": "c", "exec_id": "e", "spec": shell("true" + " " * 100000)}), EXHAUSTED)
    equal(task.code("Update", C | {"resources": {"value": "{}"}}), EXHAUSTED)
    unknown_field = Type(**api.CONTAINER.fields, padding=(15, bytes))
    while True:  # until the heap is used up too
        waits = [task.send("Wait", unknown_field.encode(C | {"padding": bytes(size)}))
                 for size in (900, 200, 0) for _ in range(20)]
        task.call("State", C)
        if waits[-1] in task.responses:
            break
    equal(task.status(waits[-1]), EXHAUSTED)
    task.call("Kill", C | {"signal": 9})
    equal(task.result(waiter).exit_status, 137)
    shim.sink.wait_for("exit:c")
    resource.prlimit(shim.pid, resource.RLIMIT_DATA, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def late_reader(shim):
    fifo = shim.fifo("out")
    task = shim.launch("c", "echo last words", {"stdout": fifo})
    task.call("Wait", C)
    equal(fifo.read_bytes(), b"last words\n")


def output_precedes_exit(shim):
    task = shim.launch("c", IDLE)
    target = {"id": "c", "exec_id": "e"}
    for attempt in range(30):
        reader = os.open(shim.fifo(f"out{attempt}"), os.O_RDONLY | os.O_NONBLOCK)
        task.call("Exec", target | {"stdout": shim.directory / f"out{attempt}", "spec": shell("echo last words")})
        wait = task.send("Wait", target)
        task.call("Start", target)
        task.result(wait)
        equal(os.read(reader, 99), b"last words\n")
        task.call("Delete", target)


def little_is_buffered(shim):
    """ctr drops what it has not read when the exit is reported."""
    reader = open_reader(shim.fifo("out"))
    task = shim.launch("c", "exec dd if=/dev/zero bs=4096", {"stdout": shim.directory / "out"})
    counters = Path(f"/proc/{task.call('State', C).pid}/io")
    readings = [0]

    def is_held_back():
        readings.append(int(counters.read_text().split("wchar:")[1].split()[0]) // 1024)
        return readings[-1] >= 128 and readings[-20:] == readings[-1:] * 20

    eventually(is_held_back)
    assert readings[-1] <= 132, f"{readings[-1]} KiB, where the stock shim takes two pipes and a page"
    task.call("Kill", C | {"signal": 9})
    read_to_end(reader)


def queued(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def open_stream(task, stream, flags):
    """The container's own end of it."""
    return os.open(f"/proc/{task.call('State', C).pid}/fd/{stream}", flags)


def short_lines_are_buffered(shim):
    """Each is passed on alone. Two pipes take 64 each, and the stock shim has one more in hand."""
    reader, _ = open_reader(shim.fifo("out")), open_reader(shim.fifo("err"))
    task = shim.launch("c", IDLE, {"stdout": shim.directory / "out", "stderr": shim.directory / "err"})
    writer = open_stream(task, 1, os.O_WRONLY | os.O_NONBLOCK)
    lines = [b"%999d\n" % number for number in range(129)]
    for line in lines[:65]:
        os.write(writer, line)
        eventually(lambda: queued(writer) == 0)
    for line in lines[65:]:
        os.write(writer, line)
    equal((queued(reader), queued(writer)), (64000, 64000))
    os.close(writer)
    task.call("Kill", C | {"signal": 9})
    equal(read_to_end(reader), b"".join(lines))


def reused_pages(shim):
    def reuse_page(writer, reader):
        page = mmap.mmap(-1, 4096)
        page.write(b"a" * 4096)
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(ctypes.c_char.from_buffer(page)), 4096)
        equal(ctypes.CDLL(None).vmsplice(writer, vector, ctypes.c_size_t(1), 0), 4096)
        eventually(lambda: queued(reader) == 4096)
        page[:] = b"b" * 4096
        equal(set(os.read(reader, 4096).decode()), {"a"})
        os.close(writer)

    stdin, out, err = shim.fifo("in"), open_reader(shim.fifo("out")), open_reader(shim.fifo("err"))
    task = shim.launch("c", IDLE, {"stdin": stdin, "stdout": shim.directory / "out", "stderr": shim.directory / "err"})
    reuse_page(os.open(stdin, os.O_WRONLY), open_stream(task, 0, os.O_RDONLY))
    reuse_page(open_stream(task, 1, os.O_WRONLY), out)
    # With no descriptor to spare, it starts no child and copies by itself.
    writer = open_stream(task, 2, os.O_WRONLY)
    limits = resource.prlimit(shim.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(shim.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        reuse_page(os.dup(writer), err)
        data = numbers(30000)[:132 * 1024]
        equal(os.write(writer, data), len(data))
    finally:
        resource.prlimit(shim.pid, resource.RLIMIT_NOFILE, limits)
    # A child takes over, after the page that the shim has in hand.
    os.close(writer)
    task.call("Kill", C | {"signal": 9})
    equal(read_to_end(err)[:len(data)], data)


def slow_reader(shim):
    reader = open_reader(shim.fifo("out"))
    task = shim.launch("c", "seq 300000", {"stdout": shim.directory / "out"})
    before = shim.memory_kib()
    time.sleep(0.5)
    equal(task.call("State", C).status, RUNNING)
    assert shim.memory_kib() <= before + 32
    os.close(reader)  # a client that restarts
    reader = open_reader(shim.directory / "out")
    data = b""
    while task.call("State", C).status != STOPPED:
        data += os.read(reader, 16384)
    delete = task.send("Delete", C)
    equal(data + read_to_end(reader, 0.005), numbers(300000))
    task.result(delete)


def held_pipe(shim):
    reader = open_reader(shim.fifo("out"))
    task = shim.launch("c", IDLE)
    target = {"id": "c", "exec_id": "e"}
    task.call("Exec", target | {"stdout": shim.directory / "out", "spec": shell("sleep 600 & echo parent")})
    task.call("Start", target)
    task.call("Wait", target)
    delete = task.send("Delete", target)
    equal(run_exec(task, "f", "exit 2"), 2)
    equal(read_to_end(reader), b"parent\n")
    task.result(delete)


def stdin_outlasts_client(shim):
    stdin, reader = shim.fifo("in"), open_reader(shim.fifo("out"))
    task = shim.launch("c", "cat", {"stdin": stdin, "stdout": shim.directory / "out"})
    for word in b"one", b"two":
        stdin.write_bytes(word)
        equal(os.read(reader, 3), word)
    equal(task.call("State", C).status, RUNNING)
    task.call("CloseIO", C | {"stdin": True})
    equal(task.call("Wait", C).exit_status, 0)


def terminal(shim):
    stdin, reader = shim.fifo("in"), open_reader(shim.fifo("out"))
    task = shim.launch("c", "read -r line; stty size; seq 20000",
                       {"terminal": True, "stdin": stdin, "stdout": shim.directory / "out"}, use_terminal)
    task.call("ResizePty", C | {"width": 91, "height": 17})
    stdin.write_text("go\n")
    equal(read_to_end(reader), b"go\r\n17 91\r\n" + numbers(20000, "\r\n"))


def expect_idle(shim):
    def cpu_ticks():
        return sum(map(int, Path(f"/proc/{shim.pid}/stat").read_text().split()[13:15]))

    before = cpu_ticks()
    time.sleep(0.5)
    assert cpu_ticks() - before < 10, "the shim spins on a terminal that nobody has open"


def terminal_reopened(shim):
    stdin, reader = shim.fifo("in"), open_reader(shim.fifo("out"))
    script = ("stty -echo; exec </dev/null >/dev/null 2>&1; touch /dev/shm/closed; until [ -e /dev/shm/go ]; "
              "do sleep 0.05; done; head -n 20000 </dev/console | tail -n 1 >/dev/console; seq 20000 >/dev/console")
    task = shim.launch("c", script, {"terminal": True, "stdin": stdin, "stdout": shim.directory / "out"}, use_terminal)
    flags = Path(f"/proc/{task.call('State', C).pid}/root/dev/shm")
    eventually((flags / "closed").exists)
    writer = subprocess.Popen(["sh", "-c", f"exec seq 20000 >{stdin}"])
    expect_idle(shim)
    (flags / "go").touch()
    equal(read_to_end(reader), b"20000\r\n" + numbers(20000, "\r\n"))
    equal(writer.wait(), 0)


def terminal_redirected(shim):
    reader = open_reader(shim.fifo("out"))
    task = shim.launch("c", IDLE)
    script = "exec </dev/null >/dev/null 2>&1; sleep 0.3; exit 5"
    equal(run_exec(task, "e", script, {"terminal": True, "stdout": shim.directory / "out"}), 5)
    equal(read_to_end(reader), b"")
    target = {"id": "c", "exec_id": "unread"}
    task.call("Exec", target | {"terminal": True, "spec": shell(f"{IDLE} </dev/null >/dev/null 2>&1")})
    task.call("Start", target)
    expect_idle(shim)
    equal(task.call("State", target).status, RUNNING)


def terminal_hang_up(shim):
    stdin, reader = shim.fifo("in"), open_reader(shim.fifo("out"))
    task = shim.launch("c", IDLE)
    target = {"id": "c", "exec_id": "e"}
    task.call("Exec", target | {"terminal": True, "stdin": stdin, "stdout": shim.directory / "out",
                                "spec": shell("read -r x; echo got $x; sleep 600")})
    task.call("Start", target)
    stdin.write_text("it\n")
    task.call("CloseIO", target | {"stdin": True})
    equal(read_to_end(reader), b"it\r\ngot it\r\n")
    equal(task.call("Wait", target).exit_status, 128 + signal.SIGHUP)


def binary_logger(shim):
    log = shim.directory / "log"
    logger = shim.script("logger", f'exec 5>&- >{log}; echo "$CONTAINER_NAMESPACE $CONTAINER_ID $*"; /bin/cat <&3; /bin/cat <&4')
    uri = f"binary://{logger}?key=a%2Fb+c"
    task = shim.launch("c", "seq 50000; echo bad >&2", {"stdout": uri, "stderr": uri})
    task.call("Wait", C)
    task.call("Delete", C)
    equal(log.read_bytes(), b"tests c key a/b c\n" + numbers(50000) + b"bad\n")


def broken_logs(shim):
    quitter = shim.script("logger", "exit 1")
    for name, uri in ("c", f"binary://{quitter}"), ("d", "file:///dev/full"):
        task = shim.launch(name, "seq 300000 && seq 300000 >&2", {"stdout": uri, "stderr": uri})
        equal(task.call("Wait", {"id": name}).exit_status, 0)
    shim.bundle("e", IDLE)
    assert "before it was ready" in task.error("Create", shim.create_request("e", {"stdout": f"binary-v2://{quitter}"}))
    assert "No such file" in task.error("Create", shim.create_request("e", {"stdout": "binary:///missing"}))


def hung_log_path(shim):
    task = shim.launch("c", IDLE)
    target = {"id": "c", "exec_id": "e"}
    task.call("Exec", target | {"stdout": os.environ["DEAD"] + "/log", "spec": shell("true")})
    start = task.send("Start", target)
    equal(run_exec(task, "f", "exit 5"), 5)
    assert start not in task.responses
    os.kill(int(os.environ["DEAD_SERVER"]), signal.SIGKILL)
    assert "cannot open" in task.response(start).status.message


def output_with_mounts(shim, script, mounts):
    output = shim.directory / "output"
    task = shim.launch("c", script, {"rootfs": mounts, "stdout": f"file://{output}"}, use_bundle_root)
    task.call("Wait", C)
    task.call("Delete", C)
    return output.read_text()


def overlay(shim, layers, *more):
    for name in "upper", "scratch":
        (shim.directory / name).mkdir()
    return {"type": "overlay", "source": "overlay",
            "options": [f"workdir={shim.directory}/scratch", f"upperdir={shim.directory}/upper",
                        "lowerdir=" + ":".join(map(str, layers)), *more]}


def make_layers(shim, count):
    layers = [shim.directory / "snapshots-with-a-long-name" / str(number) / "fs" for number in range(count)]
    for number, layer in enumerate(layers):
        (layer / "layers").mkdir(parents=True)
        (layer / "layers" / str(number)).touch()
    subprocess.run(["cp", "-a", f"{WORK}/rootfs/.", layers[-1]], check=True)
    return layers


def many_layers(shim):
    equal(output_with_mounts(shim, "ls /layers | wc -l", [overlay(shim, make_layers(shim, 127))]), "127\n")


def read_only_bind(shim):
    mounts = [bind_rootfs("ro", "rbind"), {"type": "tmpfs", "source": "tmpfs", "target": "tmp", "options": ["size=1m"]}]
    equal(output_with_mounts(shim, "touch /tmp/x && touch /x", mounts), "touch: /x: Read-only file system\n")


def idmapped_bind(shim):
    mounts = [bind_rootfs("rbind", "uidmap=0:1000:10", "gidmap=0:2000:10")]
    equal(output_with_mounts(shim, "stat -c %u:%g /bin/busybox", mounts), "1000:2000\n")


def idmapped_overlay(shim):
    mount = overlay(shim, make_layers(shim, 2), "uidmap=0:1000:10", "gidmap=0:2000:10")
    equal(output_with_mounts(shim, "stat -c %u:%g /layers/0 /layers/1", [mount]), "1000:2000\n" * 2)


def checkpoint(shim):
    """The runtime here stands in for CRIU: it notes its arguments, and restores by starting afresh."""
    calls = shim.directory / "calls"
    runtime = shim.script("runc", f"""echo "$*" >>{calls}
case " $* " in
*" checkpoint "*) exit 0 ;;
*" restore "*) exec /usr/sbin/runc --root "$2" run --detach --pid-file init.pid c ;;
esac
exec /usr/sbin/runc "$@\"""")
    shim.bundle("c", IDLE)
    task = shim.start("c")
    restore = {"checkpoint": "/image", "options": runc_options(binary_name=runtime)}
    equal(task.call("Create", shim.create_request("c", restore)).pid, 0)
    pid = task.call("Start", C).pid
    assert is_alive(pid) and f"restore --image-path /image --work-path {shim.directory}/c/work " in calls.read_text()
    given = {"type_url": "containerd.runc.v1.CheckpointOptions",
             "value": api.CHECKPOINT_OPTIONS.encode({"open_tcp": True, "work_path": "/w"})}
    task.call("Checkpoint", C | {"path": "/next", "options": given})
    assert calls.read_text().endswith("--image-path /next --work-path /w --leave-running --tcp-established c\n")
    equal(json.loads(subprocess.check_output(["quietus", "why", "--json", "c"]))["state"], "running")


def many_execs(shim):
    task = shim.launch("c", IDLE)
    fifo = shim.fifo("out")

    def run(count):
        for number in range(count):
            reader = open_reader(fifo)
            equal(run_exec(task, f"e{number}", f"echo {number}; exit {number % 256}", {"stdout": fifo}), number % 256)
            equal(read_to_end(reader), f"{number}\n".encode())
            os.close(reader)
        time.sleep(0.5)  # the shim gives memory back once it is idle
        return shim.descriptors(), shim.memory_kib()

    before, after = run(10), run(int(os.environ["EXECS"]))
    print(f"descriptors and KiB: {before} before, {after} after")
    assert after[0] == before[0] and after[1] <= before[1] + 16
    equal(len(task.call("Pids", C).processes), 1)
    equal([name for name in os.listdir(shim.directory / "c") if name.startswith(("exec", "log."))], [])


def main():
    shim = Shim()
    shim.sink.open()
    try:
        globals()[sys.argv[1]](shim)
    except BaseException:
        for log in shim.directory.glob("*/log"):
            sys.stderr.write(log.read_text())
        raise
    finally:
        shim.close()


if __name__ == "__main__":
    main()
