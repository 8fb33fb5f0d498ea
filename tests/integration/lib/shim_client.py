# SPDX-License-Identifier: Apache-2.0
"""Plays containerd's part for one shim: runs the binary, calls the task service and takes the events."""

import contextlib
import json
import os
import socket
import struct
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import containerd_api as api
from protobuf import EMPTY, entries

WORK = Path(os.environ["WORK"])
PATIENCE = 20 * int(os.environ["PATIENCE"])
TASK_V2 = "containerd.task.v2.Task"
OK, UNKNOWN, INVALID, NOT_FOUND, EXISTS, EXHAUSTED, PRECONDITION, UNIMPLEMENTED = 0, 2, 3, 5, 6, 8, 9, 12
CREATED, RUNNING, STOPPED, PAUSED = 1, 2, 3, 4


def equal(got, expected):
    assert got == expected, f"expected {expected!r}, got {got!r}"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "never true"
        time.sleep(0.01)


def is_alive(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def frame(stream, body, kind=1):
    return struct.pack(">IIBB", len(body), stream, kind, 0) + body


def read_exactly(peer, size):
    data = b""
    while len(data) < size:
        more = peer.recv(size - len(data))
        if not more:
            raise ConnectionError("the peer has closed the connection")
        data += more
    return data


def read_frame(peer, definition):
    length, stream, _, _ = struct.unpack(">IIBB", read_exactly(peer, 10))
    return stream, definition.decode(read_exactly(peer, length))


class Connection:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(path)
        self.stream = -1
        self.responses = {}
        self.methods = {}

    def send_body(self, body, kind=1):
        self.stream += 2
        self.socket.sendall(frame(self.stream, body, kind))
        return self.stream

    def send(self, method, request, service=TASK_V2, timeout=0):
        payload = request if isinstance(request, bytes) else api.TASK[method][0].encode(request)
        stream = self.send_body(api.REQUEST.encode({
            "service": service, "method": method, "payload": payload, "timeout_nano": int(timeout * 1e9),
            "metadata": entries({"containerd-namespace-ttrpc": "tests"})}))
        self.methods[stream] = method
        return stream

    def response(self, stream):
        while stream not in self.responses:
            self.responses.update([read_frame(self.socket, api.RESPONSE)])
        return self.responses.pop(stream)

    def status(self, stream):
        return self.response(stream).status.code

    def result(self, stream, method=None):
        response = self.response(stream)
        assert response.status.code == OK, response.status.message
        return api.TASK[method or self.methods[stream]][1].decode(response.payload)

    def call(self, method, request):
        return self.result(self.send(method, request))

    def code(self, method, request):
        return self.status(self.send(method, request))

    def error(self, method, request):
        return self.response(self.send(method, request)).status.message


class EventSink:
    """The daemon's event service. It listens once `open` is called, and first refuses `refusals` events."""

    def __init__(self, path):
        self.path = path
        self.events = []
        self.refusals = 0

    def open(self):
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.path))
        listener.listen()
        threading.Thread(target=self._serve, args=[listener], daemon=True).start()

    def _serve(self, listener):
        while True:
            with listener.accept()[0] as peer, contextlib.suppress(ConnectionError):
                while True:
                    stream, request = read_frame(peer, api.REQUEST)
                    code = self._take(api.FORWARD_REQUEST.decode(request.payload).envelope)
                    peer.sendall(frame(stream, api.RESPONSE.encode({"status": {"code": code}}), 2))

    def _take(self, envelope):
        if self.refusals:
            self.refusals -= 1
            return 14
        topic = envelope.topic.removeprefix("/tasks/")
        self.events.append((topic, api.EVENTS.get(topic, EMPTY).decode(envelope.event.value)))
        return OK

    def names(self):
        """Such as "start", or "exit:ID" for an event about one process."""
        subjects = {"exit": "id", "exec-added": "exec_id", "exec-started": "exec_id"}
        return [f"{topic}:{getattr(event, subjects[topic])}" if topic in subjects else topic
                for topic, event in self.events]

    def wait_for(self, name):
        eventually(lambda: name in self.names())


def shell(script):
    """An Any with a process spec."""
    return process_spec("sh", "-c", script)


def process_spec(*args):
    spec = {"args": args, "cwd": "/", "env": ["PATH=/bin"], "user": {"uid": 0, "gid": 0}}
    return {"type_url": "types.containerd.io/opencontainers/runtime-spec/1/Process", "value": json.dumps(spec)}


def runc_options(**fields):
    return {"type_url": "containerd.runc.v1.Options", "value": api.RUNC_OPTIONS.encode(fields)}


def runtime_options(table):
    """What CRI sends to a shim that it does not know: the runtime's options as TOML."""
    return {"type_url": "runtimeoptions.v1.Options", "value": api.RUNTIME_OPTIONS.encode({"config_body": table})}


class Shim:
    """One server, and the bundles of its containers. STOCK=1 picks the stock shim."""

    def __init__(self):
        self.program = "containerd-shim-runc-v2" if os.environ.get("STOCK") else "containerd-shim-quietus-v2"
        self.directory = Path(tempfile.mkdtemp(dir=WORK))
        self.directory.chmod(0o755)
        self.sink = EventSink(self.directory / "events.sock")
        self.address = ""
        self.pid = 0
        self.ids = []

    def bundle(self, name, script, edit=None):
        bundle = self.directory / name
        (bundle / "work").mkdir(parents=True)
        (bundle / "log").touch()
        spec = json.loads((WORK / "config.json").read_text())
        spec["root"] = {"path": str(WORK / "rootfs"), "readonly": False}
        spec["process"].update(terminal=False, args=["sh", "-c", script], env=["PATH=/bin"])
        spec["linux"]["cgroupsPath"] = f"/tests/{name}"
        spec["annotations"] = {"io.containerd.runc.v2.group": self.directory.name}
        if edit:
            edit(spec)
        (bundle / "config.json").write_text(json.dumps(spec))
        self.ids.append(name)
        return bundle

    def run_binary(self, name, verb, stdin=b""):
        flags = ["-namespace", "tests", "-address", "/run/tests.sock", "-publish-binary", "none", "-id", name]
        environment = os.environ | {"TTRPC_ADDRESS": str(self.sink.path)}
        return subprocess.run([self.program, *flags, verb], cwd=self.directory / name, env=environment,
                              input=stdin, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout

    def start(self, name, stdin=b""):
        self.address = self.run_binary(name, "start", stdin).decode().strip().removeprefix("unix://")
        connection = Connection(self.address)
        self.pid = connection.call("Connect", {"id": name}).shim_pid
        return connection

    def create_request(self, name, extra=None):
        return {"id": name, "bundle": self.directory / name} | (extra or {})

    def launch(self, name, script, extra=None, edit=None):
        self.bundle(name, script, edit)
        connection = self.start(name)
        connection.call("Create", self.create_request(name, extra))
        connection.call("Start", {"id": name})
        return connection

    def fifo(self, name):
        os.mkfifo(self.directory / name)
        return self.directory / name

    def script(self, name, text):
        path = self.directory / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def memory_kib(self):
        lines = Path(f"/proc/{self.pid}/smaps_rollup").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("Anonymous:"))

    def close(self):
        """Ends whatever is left, as containerd would, and expects the shim to go and leave nothing."""
        if is_alive(self.pid) and os.path.exists(self.address):
            connection = Connection(self.address)
            for name in self.ids:
                connection.code("Kill", {"id": name, "signal": 9})
                connection.code("Wait", {"id": name})
                connection.code("Delete", {"id": name})
            # The stock shim can exit before it has answered.
            with contextlib.suppress(*[ConnectionError] if os.environ.get("STOCK") else []):
                connection.code("Shutdown", {})
            connection.socket.close()
        eventually(lambda: not is_alive(self.pid))
        assert not os.path.exists(self.address), "the socket is left"
        assert str(self.directory) not in Path("/proc/self/mountinfo").read_text(), "a mount is left"
