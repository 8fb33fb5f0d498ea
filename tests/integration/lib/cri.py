# SPDX-License-Identifier: Apache-2.0
"""Plays the kubelet's part for the tests' containerd. Each pod has one container, default/NAME/job.

Files in $WORK keep what a later call needs: NAME.pod and NAME.id, with NAME.log and NAME.message.
"""

from __future__ import annotations

import argparse
import struct
import subprocess
import sys

from shim_client import WORK, Fields, Message, encode

POD, CONTAINER, NODE = 0, 1, 2
seconds_in_calls = 0.0


def call(method: str, request: Fields) -> Message:
    global seconds_in_calls
    body = encode(request)
    curl = subprocess.run(
        ["curl", "--silent", "--http2-prior-knowledge", "--unix-socket", WORK / "containerd.sock", "--data-binary", "@-",
         "--header", "content-type: application/grpc", "--dump-header", "/dev/stderr", "--write-out", "%{stderr}%{time_total}",
         f"http://localhost/runtime.v1.RuntimeService/{method}"],
        input=struct.pack(">BI", 0, len(body)) + body, capture_output=True, check=False)
    headers = curl.stderr.decode()
    if "grpc-status: 0" not in headers:
        sys.exit(f"{method} failed: {headers}")
    seconds_in_calls += float(headers.split()[-1])
    return Message(curl.stdout[5:])


def pairs(words: list[str]) -> list[Fields]:
    return [dict(enumerate(word.split("=", 1), 1)) for word in words]


def create(options: argparse.Namespace) -> None:
    name, limit = options.name, options.memory << 20
    namespaces = {1: NODE, 2: NODE if options.host_pid else CONTAINER}
    message = WORK / f"{name}.message"
    message.write_text("")
    (WORK / f"{name}.log").write_text("")
    pod = {1: {1: name, 2: name, 3: "default"}, 3: WORK, 7: pairs(options.annotation),
           8: {1: "/tests", 2: {1: namespaces, 6: options.privileged}}}
    mounts = pairs([f"/dev/termination-log={message}", *options.mount])
    container = {1: {1: "job"}, 2: {1: options.image}, 3: options.command, 6: pairs(options.env), 7: mounts,
                 11: f"{name}.log", 15: {1: {4: limit, 10: limit}, 2: {2: options.privileged, 3: namespaces}}}
    pod_id = call("RunPodSandbox", {1: pod, 2: options.handler}).text(1)
    (WORK / f"{name}.pod").write_text(pod_id)
    (WORK / f"{name}.id").write_text(call("CreateContainer", {1: pod_id, 2: container, 3: pod}).text(1))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("verb", choices=["ready", "create", "start", "run", "exec", "remove"])
    parser.add_argument("name")
    parser.add_argument("--image", default="localhost/workload:1")
    parser.add_argument("--handler", default="")
    parser.add_argument("--memory", type=int, default=0, metavar="MIB")
    parser.add_argument("--privileged", action="store_true")
    parser.add_argument("--host-pid", action="store_true")
    parser.add_argument("--timed", action="store_true", help="print the milliseconds spent in containerd")
    for repeated in "--annotation", "--env", "--mount":
        parser.add_argument(repeated, action="append", default=[], metavar="KEY=VALUE")
    words = sys.argv[1:] + ["--"]
    options = parser.parse_args(words[:words.index("--")])
    options.command = words[words.index("--") + 1:-1]
    container_id, pod_id = WORK / f"{options.name}.id", WORK / f"{options.name}.pod"

    if options.verb == "ready":
        call("ListContainers", {})
    if options.verb in ("create", "run"):
        create(options)
    if options.verb in ("start", "run"):
        call("StartContainer", {1: container_id.read_text()})
    if options.verb == "exec":
        reply = call("ExecSync", {1: container_id.read_text(), 2: options.command})
        print(reply.text(1) + reply.text(2), end="")
        sys.exit(reply.number(3))
    if options.verb == "remove":
        for method in "StopPodSandbox", "RemovePodSandbox":
            call(method, {1: pod_id.read_text()})
        pod_id.unlink()
    if options.timed:
        print(1000 * seconds_in_calls)


main()
