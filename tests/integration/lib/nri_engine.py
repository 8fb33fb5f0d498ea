# SPDX-License-Identifier: Apache-2.0
"""Plays the engine's part of NRI on $WORK/nri.sock, for what Debian's containerd never sends."""

from __future__ import annotations

import socket
import struct
import subprocess
import sys

from shim_client import PATIENCE, WORK, Fields, Message, encode, equal, eventually, frame, read_exactly

PLUGIN, RUNTIME, RUNNING = 1, 2, 3
MIB = 1 << 20


def request(stream: int, method: str, payload: Fields | bytes) -> bytes:
    return frame(stream, encode({1: "nri.pkg.api.v1alpha1.Plugin", 2: method, 3: payload}))


def packet(connection: int, data: bytes) -> bytes:
    return struct.pack(">II", connection, len(data)) + data


class Engine:
    def __init__(self) -> None:
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.settimeout(PATIENCE)
        (WORK / "nri.sock").unlink(missing_ok=True)
        self.listener.bind(str(WORK / "nri.sock"))
        self.listener.listen()
        self.accept()

    def accept(self) -> None:
        self.peer, self.stream = self.listener.accept()[0], 1
        self.peer.settimeout(PATIENCE)
        equal(self.receive(RUNTIME).text(2), "RegisterPlugin")
        equal(self.call("Configure", {}).number(2), 1 << 3 | 1 << 6)

    def receive(self, expected: int) -> Message:
        data = b""
        while len(data) < 10 + int.from_bytes(data[:4], "big"):
            connection, size = struct.unpack(">II", read_exactly(self.peer, 8))
            assert connection == expected and size <= 4096
            data += read_exactly(self.peer, size)
        return Message(data[10:])

    def call(self, method: str, payload: Fields | bytes) -> Message:
        self.stream += 2
        data = request(self.stream, method, payload)
        # Cut inside the frame's header, with a packet of the other connection's in the gap.
        self.peer.sendall(packet(PLUGIN, data[:3]) + packet(RUNTIME, frame(1, b"", 2))
                          + b"".join(packet(PLUGIN, data[at:at + MIB]) for at in range(3, len(data), MIB)))
        response = self.receive(PLUGIN)
        equal(response.child(1).number(1), 0)
        return response.child(2)

    def create(self, annotations: dict[str, str], already: dict[str, str] | None = None) -> Message:
        return self.call("CreateContainer", {1: {1: "pod", 6: entries(annotations)}, 2: {6: entries(already or {})}})


def entries(annotations: dict[str, str]) -> list[Fields]:
    return [{1: key, 2: value} for key, value in annotations.items()]


def is_ready() -> bool:
    return subprocess.run(["quietus-nri", "--check"], stdout=subprocess.DEVNULL, check=False).returncode == 0


def bad_input(engine: Engine) -> None:
    for method, payload in (("CreateContainer", b"\xff\xff"), ("CreateContainer", {}), ("Invented", {}),
                            ("CreateContainer", {9: b"x" * 5 * MIB})):
        equal(engine.call(method, payload).fields, {})
    equal(engine.create({f"io.quietus.{number}": "" for number in range(257)}).fields, {})
    equal(engine.create({"io.quietus.long": "x" * 256 * 1024}).fields, {})
    adjustment = engine.create({"io.quietus.a": "kill\0x", "io.quietus.b": "1"}, already={"io.quietus.b": "2"}).child(1)
    equal([(entry.text(1), entry.text(2)) for entry in adjustment.children(2)], [("io.quietus.a", "kill\0x")])
    for header in struct.pack(">II", 7, 1), struct.pack(">II", PLUGIN, 5 * MIB):
        engine.peer.sendall(header)
        equal(engine.peer.recv(1), b"")
        engine.accept()


def split_list(engine: Engine, first: str, first_pid: str, second: str, second_pid: str) -> None:
    pod = {1: "pod", 6: entries({"io.quietus.oom-policy": "stop"})}
    equal(engine.call("Synchronize", {2: {1: first, 2: "pod", 4: RUNNING, 12: int(first_pid)}, 3: 1}).number(2), 1)
    assert not is_ready()
    equal(engine.call("Synchronize", {1: pod}).number(2), 0)
    eventually(is_ready)
    engine.call("PostStartContainer", {1: pod, 2: {1: second, 2: "pod", 12: int(second_pid)}})


def without_pids(engine: Engine, *ids_and_cgroups: str) -> None:
    """As CRI-O before 1.36."""
    containers = [{1: name, 2: "pod", 4: RUNNING, 11: {5: cgroup}}
                  for name, cgroup in zip(ids_and_cgroups[::2], ids_and_cgroups[1::2])]
    engine.call("Synchronize", {1: {1: "pod"}, 2: containers})
    eventually(is_ready)


if __name__ == "__main__":
    globals()[sys.argv[1]](Engine(), *sys.argv[2:])
