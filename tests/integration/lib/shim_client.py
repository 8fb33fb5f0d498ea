# SPDX-License-Identifier: Apache-2.0
"""Plays containerd's part for one shim: runs the binary, calls the task service and takes the events.

It encodes protobuf by field number, so it shares nothing with the shim's own definitions.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

WORK = Path(os.environ["WORK"])
PATIENCE = 20 * int(os.environ["PATIENCE"])
TASK_V2 = "containerd.task.v2.Task"
OK, UNKNOWN, INVALID, NOT_FOUND, EXISTS, EXHAUSTED, PRECONDITION, UNIMPLEMENTED = 0, 2, 3, 5, 6, 8, 9, 12
CREATED, RUNNING, STOPPED, PAUSED = 1, 2, 3, 4

Fields = dict[int, Any]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(fields: Fields) -> bytes:
    result = b""
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                result += varint(number << 3) + varint(value)
                continue
            if not isinstance(value, bytes):
                value = encode(value) if isinstance(value, dict) else str(value).encode()
            result += varint(number << 3 | 2) + varint(len(value)) + value
    return result


class Message:
    """A decoded message. A field that is absent reads as its default."""

    def __init__(self, data: bytes) -> None:
        self.fields: dict[int, list[Any]] = {}
        stream = iter(data)
        for first in stream:
            tag = self._varint(first, stream)
            size = 8 if tag & 7 == 1 else self._varint(next(stream), stream)
            value = size if tag & 7 == 0 else bytes(next(stream) for _ in range(size))
            self.fields.setdefault(tag >> 3, []).append(value)

    @classmethod
    def _varint(cls, first: int, rest: Iterator[int]) -> int:
        return first if first < 128 else first & 127 | cls._varint(next(rest), rest) << 7

    def number(self, field: int) -> int:
        return self.fields.get(field, [0])[-1]

    def text(self, field: int) -> str:
        return self.fields.get(field, [b""])[-1].decode()

    def child(self, field: int) -> Message:
        return Message(self.fields.get(field, [b""])[-1])

    def children(self, field: int) -> list[Message]:
        return [Message(value) for value in self.fields.get(field, [])]


def equal(got: object, expected: object) -> None:
    assert got == expected, f"expected {expected!r}, got {got!r}"


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "never true"
        time.sleep(0.01)


def is_alive(pid: int) -> bool:
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def frame(stream: int, body: bytes, kind: int = 1) -> bytes:
    return struct.pack(">IIBB", len(body), stream, kind, 0) + body


def read_exactly(peer: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = peer.recv(size - len(data))
        if not more:
            raise ConnectionError("the peer has closed the connection")
        data += more
    return data


def read_frame(peer: socket.socket) -> tuple[int, Message]:
    length, stream, _, _ = struct.unpack(">IIBB", read_exactly(peer, 10))
    return stream, Message(read_exactly(peer, length))


class Connection:
    def __init__(self, path: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(path)
        self.stream = -1
        self.responses: dict[int, Message] = {}

    def send_body(self, body: bytes, kind: int = 1) -> int:
        self.stream += 2
        self.socket.sendall(frame(self.stream, body, kind))
        return self.stream

    def send(self, method: str, request: Fields | bytes, service: str = TASK_V2, timeout: float = 0) -> int:
        metadata = {1: "containerd-namespace-ttrpc", 2: "tests"}
        return self.send_body(encode({1: service, 2: method, 3: request, 4: int(timeout * 1e9), 5: metadata}))

    def response(self, stream: int) -> Message:
        while stream not in self.responses:
            self.responses.update([read_frame(self.socket)])
        return self.responses.pop(stream)

    def status(self, stream: int) -> int:
        return self.response(stream).child(1).number(1)

    def result(self, stream: int) -> Message:
        response = self.response(stream)
        assert response.child(1).number(1) == OK, response.child(1).text(2)
        return response.child(2)

    def call(self, method: str, request: Fields) -> Message:
        return self.result(self.send(method, request))

    def code(self, method: str, request: Fields | bytes) -> int:
        return self.status(self.send(method, request))

    def error(self, method: str, request: Fields) -> str:
        return self.response(self.send(method, request)).child(1).text(2)


class EventSink:
    """The daemon's event service. It listens once `open` is called, and first refuses `refusals` events."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.events: list[tuple[str, Message]] = []
        self.refusals = 0

    def open(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.path))
        listener.listen()
        threading.Thread(target=self._serve, args=[listener], daemon=True).start()

    def _serve(self, listener: socket.socket) -> None:
        while True:
            with listener.accept()[0] as peer, contextlib.suppress(ConnectionError):
                while True:
                    stream, request = read_frame(peer)
                    peer.sendall(frame(stream, encode({1: {1: self._take(request.child(3).child(1))}}), 2))

    def _take(self, envelope: Message) -> int:
        if self.refusals:
            self.refusals -= 1
            return 14
        self.events.append((envelope.text(3).removeprefix("/tasks/"), envelope.child(4).child(2)))
        return OK

    def names(self) -> list[str]:
        """Such as "start", or "exit:ID" for an event about one process."""
        named = ("exit", "exec-added", "exec-started")
        return [f"{topic}:{event.text(2)}" if topic in named else topic for topic, event in self.events]

    def wait_for(self, name: str) -> None:
        eventually(lambda: name in self.names())


def shell(script: str) -> Fields:
    """An Any with a process spec."""
    return process_spec("sh", "-c", script)


def process_spec(*args: str) -> Fields:
    spec = {"args": args, "cwd": "/", "env": ["PATH=/bin"], "user": {"uid": 0, "gid": 0}}
    return {1: "types.containerd.io/opencontainers/runtime-spec/1/Process", 2: json.dumps(spec)}


def runc_options(fields: Fields) -> Fields:
    return {1: "containerd.runc.v1.Options", 2: fields}


class Shim:
    """One server, and the bundles of its containers. STOCK=1 picks the stock shim."""

    def __init__(self) -> None:
        self.program = "containerd-shim-runc-v2" if os.environ.get("STOCK") else "containerd-shim-quietus-v2"
        self.directory = Path(tempfile.mkdtemp(dir=WORK))
        self.directory.chmod(0o755)
        self.sink = EventSink(self.directory / "events.sock")
        self.address = ""
        self.pid = 0
        self.ids: list[str] = []

    def bundle(self, name: str, script: str, edit: Callable[[dict[str, Any]], object] | None = None) -> Path:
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

    def run_binary(self, name: str, verb: str, stdin: bytes = b"") -> bytes:
        flags = ["-namespace", "tests", "-address", "/run/tests.sock", "-publish-binary", "none", "-id", name]
        environment = os.environ | {"TTRPC_ADDRESS": str(self.sink.path)}
        return subprocess.run([self.program, *flags, verb], cwd=self.directory / name, env=environment,
                              input=stdin, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout

    def start(self, name: str, stdin: bytes = b"") -> Connection:
        self.address = self.run_binary(name, "start", stdin).decode().strip().removeprefix("unix://")
        connection = Connection(self.address)
        self.pid = connection.call("Connect", {1: name}).number(1)
        return connection

    def create_request(self, name: str, extra: Fields | None = None) -> Fields:
        return {1: name, 2: self.directory / name} | (extra or {})

    def launch(self, name: str, script: str, extra: Fields | None = None,
               edit: Callable[[dict[str, Any]], object] | None = None) -> Connection:
        self.bundle(name, script, edit)
        connection = self.start(name)
        connection.call("Create", self.create_request(name, extra))
        connection.call("Start", {1: name})
        return connection

    def fifo(self, name: str) -> Path:
        os.mkfifo(self.directory / name)
        return self.directory / name

    def script(self, name: str, text: str) -> Path:
        path = self.directory / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def memory_kib(self) -> int:
        lines = Path(f"/proc/{self.pid}/smaps_rollup").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("Anonymous:"))

    def close(self) -> None:
        """Ends whatever is left, as containerd would, and expects the shim to go and leave nothing."""
        if is_alive(self.pid) and os.path.exists(self.address):
            connection = Connection(self.address)
            for name in self.ids:
                connection.code("Kill", {1: name, 3: 9})
                connection.code("Wait", {1: name})
                connection.code("Delete", {1: name})
            # The stock shim can exit before it has answered.
            with contextlib.suppress(*[ConnectionError] if os.environ.get("STOCK") else []):
                connection.code("Shutdown", {})
            connection.socket.close()
        eventually(lambda: not is_alive(self.pid))
        assert not os.path.exists(self.address), "the socket is left"
        assert str(self.directory) not in Path("/proc/self/mountinfo").read_text(), "a mount is left"
