# SPDX-License-Identifier: Apache-2.0
"""The messages of ttrpc and of containerd's task service, with containerd's names and field numbers.

Never make these from the shim's .proto files, or a wrong number there would pass the tests.
"""

from protobuf import EMPTY, MAP, Type

REQUEST = Type(service=(1, str), method=(2, str), payload=(3, bytes), timeout_nano=(4, int), metadata=(5, MAP))
RESPONSE = Type(status=(1, Type(code=(1, int), message=(2, str))), payload=(2, bytes))

ANY = Type(type_url=(1, str), value=(2, bytes))
MOUNT = Type(type=(1, str), source=(2, str), target=(3, str), options=(4, [str]))
CONTAINER = Type(id=(1, str))
PROCESS = Type(id=(1, str), exec_id=(2, str))
PID = Type(pid=(1, int))
STATE = Type(pid=(3, int), status=(4, int), exit_status=(9, int))
DELETE_RESPONSE = Type(pid=(1, int), exit_status=(2, int))

# Each method's request and response.
TASK = {
    "Create": (Type(id=(1, str), bundle=(2, str), rootfs=(3, [MOUNT]), terminal=(4, int), stdin=(5, str),
                    stdout=(6, str), stderr=(7, str), checkpoint=(8, str), options=(10, ANY)), PID),
    "Start": (PROCESS, PID),
    "Exec": (Type(**PROCESS.fields, terminal=(3, int), stdin=(4, str), stdout=(5, str), spec=(7, ANY)), EMPTY),
    "State": (PROCESS, STATE),
    "Wait": (PROCESS, Type(exit_status=(1, int))),
    "Kill": (Type(**PROCESS.fields, signal=(3, int), all=(4, int)), EMPTY),
    "Delete": (PROCESS, DELETE_RESPONSE),
    "Pids": (CONTAINER, Type(processes=(1, [Type(pid=(1, int), info=(2, ANY))]))),
    "Pause": (CONTAINER, EMPTY),
    "Resume": (CONTAINER, EMPTY),
    "ResizePty": (Type(**PROCESS.fields, width=(3, int), height=(4, int)), EMPTY),
    "CloseIO": (Type(**PROCESS.fields, stdin=(3, int)), EMPTY),
    "Update": (Type(id=(1, str), resources=(2, ANY)), EMPTY),
    "Stats": (CONTAINER, Type(stats=(1, ANY))),
    "Checkpoint": (Type(id=(1, str), path=(2, str), options=(3, ANY)), EMPTY),
    "Connect": (CONTAINER, Type(shim_pid=(1, int))),
    "Shutdown": (CONTAINER, EMPTY),
}

FORWARD_REQUEST = Type(envelope=(1, Type(topic=(3, str), event=(4, ANY))))
EVENTS = {
    "exit": Type(id=(2, str), pid=(3, int), exit_status=(4, int)),
    "exec-added": Type(exec_id=(2, str)),
    "exec-started": Type(exec_id=(2, str)),
}

BOOTSTRAP_PARAMS = Type(instance_id=(1, str), namespace=(2, str), containerd_version=(4, str), ttrpc_address=(5, str),
                        grpc_address=(6, str), socket_dir=(9, str))
RUNTIME_INFO = Type(name=(1, str), options=(3, ANY), features=(4, ANY))
RUNC_OPTIONS = Type(no_pivot_root=(1, int), binary_name=(6, str), systemd_cgroup=(9, int))
RUNTIME_OPTIONS = Type(config_body=(3, bytes))
CHECKPOINT_OPTIONS = Type(open_tcp=(2, int), work_path=(9, str))
PROCESS_DETAILS = Type(exec_id=(1, str))


def counters(names):
    """Integer fields that are numbered from 1."""
    return {name: (number, int) for number, name in enumerate(names.split(), 1)}


# A part of the metrics that the tests do not look into is given as bytes.
PIDS = Type(**counters("current limit"))
METRICS_V2 = Type(
    pids=(1, PIDS),
    cpu=(2, Type(**counters("usage_usec user_usec system_usec nr_periods nr_throttled throttled_usec"), psi=(7, bytes))),
    memory=(4, Type(**counters("""
        anon file kernel_stack slab sock shmem file_mapped file_dirty file_writeback anon_thp inactive_anon
        active_anon inactive_file active_file unevictable slab_reclaimable slab_unreclaimable pgfault pgmajfault
        workingset_refault workingset_activate workingset_nodereclaim pgrefill pgscan pgsteal pgactivate
        pgdeactivate pglazyfree pglazyfreed thp_fault_alloc thp_collapse_alloc usage usage_limit swap_usage
        swap_limit max_usage swap_max_usage"""), psi=(38, bytes))),
    rdma=(5, bytes), io=(6, bytes), hugetlb=(7, [bytes]), memory_events=(8, bytes))

MEMORY_ENTRY = Type(**counters("limit usage max failcnt"))
MEMORY_STAT = """cache rss rss_huge mapped_file dirty writeback pgpgin pgpgout pgfault pgmajfault inactive_anon
    active_anon inactive_file active_file unevictable"""
MEMORY_TOTALS = " ".join(f"total_{name}" for name in MEMORY_STAT.split())
METRICS_V1 = Type(
    hugetlb=(1, [Type(**counters("usage max failcnt"), pagesize=(4, str))]),
    pids=(2, PIDS),
    cpu=(3, Type(usage=(1, Type(**counters("total kernel user"), per_cpu=(4, bytes))), throttling=(2, bytes))),
    memory=(4, Type(**counters(f"{MEMORY_STAT} hierarchical_memory_limit hierarchical_swap_limit {MEMORY_TOTALS}"),
                    usage=(33, MEMORY_ENTRY), swap=(34, MEMORY_ENTRY), kernel=(35, bytes),
                    kernel_tcp=(36, MEMORY_ENTRY))),
    blkio=(5, bytes), rdma=(6, bytes), memory_oom_control=(9, Type(**counters("oom_kill_disable under_oom oom_kill"))))
