# SPDX-License-Identifier: Apache-2.0
"""Plays the engine's part of NRI on $WORK/nri.sock, for what Debian's containerd never sends."""

import socket
import struct
import subprocess
import sys

from containerd_api import REQUEST, RESPONSE
from protobuf import EMPTY, MAP, Type, entries
from shim_client import PATIENCE, WORK, equal, eventually, frame, read_exactly

PLUGIN, RUNTIME, RUNNING = 1, 2, 3
MIB = 1 << 20

# NRI's own names and field numbers, which are not to be made from the plugin's api.proto.
POD = Type(id=(1, str), annotations=(6, MAP))
CONTAINER = Type(id=(1, str), pod_sandbox_id=(2, str), state=(4, int), annotations=(6, MAP),
                 linux=(11, Type(cgroups_path=(5, str))), pid=(12, int))
CONTAINER_REQUEST = Type(pod=(1, POD), container=(2, CONTAINER))
METHODS = {
    "Configure": (EMPTY, Type(events=(2, int))),
    "Synchronize": (Type(pods=(1, [POD]), containers=(2, [CONTAINER]), more=(3, int)), Type(more=(2, int))),
    "CreateContainer": (CONTAINER_REQUEST, Type(adjust=(1, Type(annotations=(2, MAP))))),
    "PostStartContainer": (CONTAINER_REQUEST, EMPTY),
    "Invented": (EMPTY, EMPTY),
}


def request(stream, method, payload):
    return frame(stream, REQUEST.encode({"service": "nri.pkg.api.v1alpha1.Plugin", "method": method,
                                         "payload": METHODS[method][0].encode(payload)}))


def packet(connection, data):
    return struct.pack(">II", connection, len(data)) + data


class Engine:
    def __init__(self):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.settimeout(PATIENCE)
        (WORK / "nri.sock").unlink(missing_ok=True)
        self.listener.bind(str(WORK / "nri.sock"))
        self.listener.listen()
        self.accept()

    def accept(self):
        self.peer, self.stream = self.listener.accept()[0], 1
        self.peer.settimeout(PATIENCE)
        equal(REQUEST.decode(self.receive(RUNTIME)).method, "RegisterPlugin")
        equal(self.call("Configure", {}).events, 1 << 3 | 1 << 6)

    def receive(self, expected):
        data = b""
        while len(data) < 10 + int.from_bytes(data[:4], "big"):
            connection, size = struct.unpack(">II", read_exactly(self.peer, 8))
            assert connection == expected and size <= 4096
            data += read_exactly(self.peer, size)
        return data[10:]

    def call(self, method, payload):
        self.stream += 2
        data = request(self.stream, method, payload)
        # Cut inside the frame's header, with a packet of the other connection's in the gap.
        self.peer.sendall(packet(PLUGIN, data[:3]) + packet(RUNTIME, frame(1, b"", 2))
                          + b"".join(packet(PLUGIN, data[at:at + MIB]) for at in range(3, len(data), MIB)))
        response = RESPONSE.decode(self.receive(PLUGIN))
        equal(response.status.code, 0)
        return METHODS[method][1].decode(response.payload)

    def create(self, annotations, already=None):
        return self.call("CreateContainer", {"pod": {"id": "pod", "annotations": entries(annotations)},
                                             "container": {"annotations": entries(already or {})}})


def is_ready():
    return subprocess.run(["quietus-nri", "--check"], stdout=subprocess.DEVNULL, check=False).returncode == 0


def bad_input(engine):
    for method, payload in (("CreateContainer", b"\xff\xff"), ("CreateContainer", {}), ("Invented", {}),
                            ("CreateContainer", Type(unknown=(9, bytes)).encode({"unknown": b"x" * 5 * MIB}))):
        equal(engine.call(method, payload).present, {})
    equal(engine.create({f"io.quietus.{number}": "" for number in range(257)}).present, {})
    equal(engine.create({"io.quietus.long": "x" * 256 * 1024}).present, {})
    adjustment = engine.create({"io.quietus.a": "kill\0x", "io.quietus.b": "1"}, already={"io.quietus.b": "2"}).adjust
    equal([(entry.key, entry.value) for entry in adjustment.annotations], [("io.quietus.a", "kill\0x")])
    for header in struct.pack(">II", 7, 1), struct.pack(">II", PLUGIN, 5 * MIB):
        engine.peer.sendall(header)
        equal(engine.peer.recv(1), b"")
        engine.accept()


def split_list(engine, first, first_pid, second, second_pid):
    pod = {"id": "pod", "annotations": entries({"io.quietus.oom-policy": "stop"})}
    container = {"id": first, "pod_sandbox_id": "pod", "state": RUNNING, "pid": int(first_pid)}
    equal(engine.call("Synchronize", {"containers": [container], "more": True}).more, 1)
    assert not is_ready()
    equal(engine.call("Synchronize", {"pods": [pod]}).more, 0)
    eventually(is_ready)
    container = {"id": second, "pod_sandbox_id": "pod", "pid": int(second_pid)}
    engine.call("PostStartContainer", {"pod": pod, "container": container})


def without_pids(engine, *ids_and_cgroups):
    """As CRI-O before 1.36."""
    containers = [{"id": name, "pod_sandbox_id": "pod", "state": RUNNING, "linux": {"cgroups_path": cgroup}}
                  for name, cgroup in zip(ids_and_cgroups[::2], ids_and_cgroups[1::2])]
    engine.call("Synchronize", {"pods": [{"id": "pod"}], "containers": containers})
    eventually(is_ready)


if __name__ == "__main__":
    globals()[sys.argv[1]](Engine(), *sys.argv[2:])
