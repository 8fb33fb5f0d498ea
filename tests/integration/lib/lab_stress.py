#!/usr/bin/env python3
"""lab_stress.py WORK GRANTS PATIENCE: five people's jobs, tickets and containers share GPUs, and are killed at random.

WORK has a bundle "template", and in "witness" a file for each GPU, which whoever is granted that GPU locks.
"""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

WORK, GRANTS, PATIENCE = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
WITNESS = WORK / "witness"
TEMPLATE = (WORK / "bundles/template/config.json").read_text()
KINDS = ("jobs", "tickets", "containers")
tally, numbers, victims = Counter(), itertools.count(), set()
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def gpus():
    return str(random.choice([1, 1, 1, 2, 3]))


def start_job(*command):
    person = 4300 + random.randrange(5)
    return subprocess.Popen(["quietus", "run", f"--gpus={gpus()}", "--", *command],
                            user=person, group=person, extra_groups=[4301], **PIPES)


def finish(kind, process):
    handle = os.pidfd_open(process.pid)
    victims.add(handle)
    output, errors = process.communicate()
    victims.discard(handle)
    tally[kind] += "ready" in output
    tally["doubled"] += "doubled" in output
    tally["refused"] += process.returncode > 0 and "ready" not in output
    if "doubled" in output:
        print(kind, output, errors, file=sys.stderr)
    os.close(handle)


def run_container(kind, *variables):
    name = f"c{next(numbers)}"
    bundle = WORK / "bundles" / name
    spec = json.loads(TEMPLATE)
    spec["process"]["env"] += variables
    spec["linux"]["cgroupsPath"] = f"/tests/{name}"
    bundle.mkdir()
    (bundle / "config.json").write_text(json.dumps(spec))
    finish(kind, subprocess.Popen(["quietus-runc", "run", "--bundle", bundle, name], **PIPES))
    subprocess.run(["quietus-runc", "delete", "--force", name], capture_output=True, check=False)
    shutil.rmtree(bundle)


def job():
    finish("jobs", start_job(WORK / "rootfs/bin/workload", "witness", WITNESS, str(random.randrange(30))))


def ticket():
    process = start_job("sh", "-c", "echo $QUIETUS_TICKET; read -r _")
    secret = process.stdout.readline().strip()
    # The job ends before, while or after its container starts.
    killer = threading.Timer(random.random() * PATIENCE**2 / 2, process.kill)
    killer.start()
    if secret:
        run_container("tickets", f"QUIETUS_TICKET={secret}")
    killer.cancel()
    process.kill()
    process.communicate()


def container():
    run_container("containers", f"QUIETUS_GPUS={gpus()}", "QUIETUS_GPU_WAIT=1m")


def granted():
    return sum(tally[kind] for kind in KINDS)


def is_enough():
    return granted() >= GRANTS and all(tally[kind] for kind in KINDS)


def work():
    while not is_enough():
        random.choice([job, job, job, ticket, container])()


def kill_one():
    """A job or a runtime, or else a watcher or an admitter. All that runs on this host was started here."""
    try:
        if random.random() < 0.7:
            signal.pidfd_send_signal(random.choice(list(victims)), signal.SIGKILL)
        else:
            found = subprocess.run(["pgrep", "-u", "0", "-x", "quietus|quietus-watch"], capture_output=True, check=False)
            os.kill(int(random.choice(found.stdout.split())), signal.SIGKILL)
        tally["kills"] += 1
    except (OSError, IndexError):
        pass


workers = [threading.Thread(target=work, daemon=True) for _ in range(8)]
for worker in workers:
    worker.start()
seen, progress = 0, time.monotonic()
while any(worker.is_alive() for worker in workers):
    time.sleep(random.random() / 4)
    # At most one kill for two grants, or on a slow machine nothing would live to be granted.
    if not is_enough() and 2 * tally["kills"] <= granted():
        kill_one()
        if tally["kills"] % 20 == 0:
            subprocess.run(["quietus", "recover"], capture_output=True, check=False)
    if granted() > seen:
        seen, progress = granted(), time.monotonic()
    if time.monotonic() - progress > 120:
        sys.exit(f"nothing was granted for two minutes: {tally}")
print(f"{granted()} grants:", ", ".join(f"{tally[key]} {key}" for key in (*KINDS, "refused", "kills", "doubled")))
sys.exit(tally["doubled"] > 0 or not is_enough())
