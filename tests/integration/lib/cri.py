# SPDX-License-Identifier: Apache-2.0
"""Plays the kubelet's part for the tests' containerd. Each pod has one container, default/NAME/job.

Files in $WORK keep what a later call needs: NAME.pod and NAME.id, with NAME.log and NAME.message.
"""

import argparse
import struct
import subprocess
import sys

from protobuf import EMPTY, MAP, Type
from shim_client import WORK

POD, CONTAINER, NODE = 0, 1, 2

NAMESPACES = Type(network=(1, int), pid=(2, int))
POD_CONFIG = Type(
    metadata=(1, Type(name=(1, str), uid=(2, str), namespace=(3, str))), log_directory=(3, str), annotations=(7, MAP),
    linux=(8, Type(cgroup_parent=(1, str),
                   security_context=(2, Type(namespace_options=(1, NAMESPACES), privileged=(6, int))))))
CONTAINER_CONFIG = Type(
    metadata=(1, Type(name=(1, str))), image=(2, Type(image=(1, str))), command=(3, [str]), envs=(6, MAP),
    mounts=(7, [Type(container_path=(1, str), host_path=(2, str))]), log_path=(11, str),
    linux=(15, Type(resources=(1, Type(memory_limit_in_bytes=(4, int), memory_swap_limit_in_bytes=(10, int))),
                    security_context=(2, Type(privileged=(2, int), namespace_options=(3, NAMESPACES))))))
POD_ID, CONTAINER_ID = Type(pod_sandbox_id=(1, str)), Type(container_id=(1, str))
METHODS = {
    "RunPodSandbox": (Type(config=(1, POD_CONFIG), runtime_handler=(2, str)), POD_ID),
    "StopPodSandbox": (POD_ID, EMPTY),
    "RemovePodSandbox": (POD_ID, EMPTY),
    "CreateContainer": (Type(**POD_ID.fields, config=(2, CONTAINER_CONFIG), sandbox_config=(3, POD_CONFIG)),
                        CONTAINER_ID),
    "StartContainer": (CONTAINER_ID, EMPTY),
    "ListContainers": (EMPTY, EMPTY),
    "ExecSync": (Type(**CONTAINER_ID.fields, cmd=(2, [str])), Type(stdout=(1, str), stderr=(2, str), exit_code=(3, int))),
}

seconds_in_calls = 0.0


def call(method, request):
    global seconds_in_calls
    body = METHODS[method][0].encode(request)
    curl = subprocess.run(
        ["curl", "--silent", "--http2-prior-knowledge", "--unix-socket", WORK / "containerd.sock", "--data-binary", "@-",
         "--header", "content-type: application/grpc", "--dump-header", "/dev/stderr", "--write-out", "%{stderr}%{time_total}",
         f"http://localhost/runtime.v1.RuntimeService/{method}"],
        input=struct.pack(">BI", 0, len(body)) + body, capture_output=True, check=False)
    headers = curl.stderr.decode()
    if "grpc-status: 0" not in headers:
        sys.exit(f"{method} failed: {headers}")
    seconds_in_calls += float(headers.split()[-1])
    return METHODS[method][1].decode(curl.stdout[5:])


def pairs(words, names=("key", "value")):
    return [dict(zip(names, word.split("=", 1))) for word in words]


def create(options):
    name, limit = options.name, options.memory << 20
    namespaces = {"network": NODE, "pid": NODE if options.host_pid else CONTAINER}
    message = WORK / f"{name}.message"
    message.write_text("")
    (WORK / f"{name}.log").write_text("")
    security = {"namespace_options": namespaces, "privileged": options.privileged}
    pod = {"metadata": {"name": name, "uid": name, "namespace": "default"}, "log_directory": WORK,
           "annotations": pairs(options.annotation), "linux": {"cgroup_parent": "/tests", "security_context": security}}
    mounts = pairs([f"/dev/termination-log={message}", *options.mount], ("container_path", "host_path"))
    resources = {"memory_limit_in_bytes": limit, "memory_swap_limit_in_bytes": limit}
    container = {"metadata": {"name": "job"}, "image": {"image": options.image}, "command": options.command,
                 "envs": pairs(options.env), "mounts": mounts, "log_path": f"{name}.log",
                 "linux": {"resources": resources, "security_context": security}}
    pod_id = call("RunPodSandbox", {"config": pod, "runtime_handler": options.handler}).pod_sandbox_id
    (WORK / f"{name}.pod").write_text(pod_id)
    reply = call("CreateContainer", {"pod_sandbox_id": pod_id, "config": container, "sandbox_config": pod})
    (WORK / f"{name}.id").write_text(reply.container_id)


def main():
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
        call("StartContainer", {"container_id": container_id.read_text()})
    if options.verb == "exec":
        reply = call("ExecSync", {"container_id": container_id.read_text(), "cmd": options.command})
        print(reply.stdout + reply.stderr, end="")
        sys.exit(reply.exit_code)
    if options.verb == "remove":
        for method in "StopPodSandbox", "RemovePodSandbox":
            call(method, {"pod_sandbox_id": pod_id.read_text()})
        pod_id.unlink()
    if options.timed:
        print(1000 * seconds_in_calls)


main()
