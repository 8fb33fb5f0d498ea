quietus(8)

# NAME

quietus - see and finish the end of a container

# SYNOPSIS

*quietus* _COMMAND_ [_OPTION_...] [_ARGUMENT_...]

*quietus* *--help* | *--version*

# DESCRIPTION

quietus warns a container before it runs out of memory, notices an OOM kill
anywhere in it, finishes kills that would hang, says why a process cannot die,
and hands a GPU on only when it is free. It has no daemon. An engine reaches it
through one of three integrations: *containerd-shim-quietus-v2*(8),
*quietus-runc*(8) or *quietus-hook*(8), which *quietus-nri*(8) adds to pods.

An _ID_ is the id of a container or a job, a unique prefix of it, the name that
it had when it started, its Compose service, or [_NAMESPACE_/]_POD_/_NAME_.
Where two live containers match, both are listed; choose one by adding *@* and
its containerd namespace, runtime root, bundle or pid, as in *web@default*.
A job's name yields to whatever names a container.

Members of *user_group* can run *ps*, *why*, *events*, *metrics*, *run*, *gpu list*
and *gpu usage* without root, through *quietus-access*(8). Their own rootless containers show
beside the host's. Unless they may use Docker, they see command lines and the
paths that tasks wait on only for their own runs.

A _DURATION_ is such as *250ms*, *10s* or
*1h30m*. Every command takes *--help*. Fields and values may be added to the
JSON in later releases.

# COMMANDS

*ps* [*--all*] [*--mine*] [*--json*]
	List the live containers and jobs, and those that wait for GPUs, and with *--all* the finished ones too, each with
	its image and when it ended. It shows the user, the time left, the exit code and,
	to its owner, a job's command. *--mine* lists only the caller's.

*why* [*--json*] [*--steps*] [_ID_]
	Say what happened to a container, what quietus did, and what to do next. It
	works after the container's removal too. For one that was restarted it begins
	with the last run, and for one that hangs it names the tasks that wait in the
	kernel. It gives the peak memory, and any cause that was found, such as a
	crash. *--steps* lists the routine steps too. Without an _ID_ it explains the latest bad end; for a member of
	*user_group*, never another person's.
	In JSON each of *gpu_errors* has *xid*, *fatal*, *gpu*, *at*, *count*, *pid*,
	*comm*.

*events* [*--follow*] [*--since*=_TIME_|_DURATION_] [*--json*] [_ID_]
	Show the latest events since boot. *--follow* waits for more, and *--json*
	prints one object a line. A _TIME_ is in the form of RFC 3339.

*kill* [*--grace*=_DURATION_] _ID_...
	End containers, and return when they are gone or stuck. *--grace* is the time
	between the stop signal and SIGKILL. It says so if Docker's restart policy will
	bring a container back. One that waits for GPUs leaves the queue. A job takes
	the container that has its ticket along. A member of *user_group* can kill
	what is their own.

*unstick* [*--force*] [*--dry-run*] _ID_
	Find the dead FUSE or NFS mount that a killed container provably waits on,
	list who else has it, abort it, and return when the container is gone. A
	mount that others have, and any NFS mount, takes *--force*. *--dry-run* only
	says what would be done.

*recover* [*--json*]
	Give a new watcher to each container that has lost its own, finish orphans
	and release what is no longer held. It succeeds even if an orphan resists.
	quietus-recover.service runs it at boot, and quietus-recover.timer every five
	minutes.

*metrics* [*--output*=_FILE_]
	Print metrics in the text format of Prometheus, or replace _FILE_ with them
	atomically. quietus-metrics.timer does that for node_exporter.

*run* [*--gpus*=_SPEC_] [*--wait*=_DURATION_] [*--time*=_DURATION_] [*--memory*=_SIZE_] [*--name*=_NAME_] [*--detach*] [--] _COMMAND_...
	Wait for GPUs, and run _COMMAND_, which has them until it ends. What it
	leaves running has five seconds to end, then gets SIGTERM, and SIGKILL after
	*stop_grace*. Inside a job it takes some of that job's GPUs. _SPEC_ is a
	count, by default 1, or *all*, or *device=*_GPU_,... Without *--wait* it
	waits for as long as it takes, or until Ctrl-C. *--time* stops the job after
	that long. A container that is started with the job's *QUIETUS_TICKET* in its
	environment takes the GPUs over. *--memory* limits the job's memory. With
	*--detach* it prints the job's id and returns; the job waits and runs by
	itself, and writes to ./quietus-_ID_.log. A job takes the same *QUIETUS_\**
	variables as a container.

*gpu list* [*--json*]
	Show each GPU's memory, utilisation and state, who has it and for how much
	longer, and who is waiting.
	In JSON each GPU has *id*, *state*, *reason*, *since*, *owners*, *owner_names*,
	*owner_time_left_ms*, *users*, *foreign_holders*, *waiting*, *vendor*, *model*,
	*index*, *uuid*, *numa_node*, *devices*, *memory_used_bytes*,
	*memory_total_bytes*, *utilization_percent*.

*gpu usage* [*--since*=_DURATION_] [*--json*]
	Show GPU-hours by person, by default for the last 30 days.
	In JSON each person has *user*, *uid*, *gpu_seconds*, *first*, *last*.

*gpu disable* [*--reason*=_TEXT_] _GPU_..., *gpu enable* _GPU_...
	Withhold a GPU from new containers and jobs, also across reboots, or give it
	back. *enable* also says that a GPU has been reset after a fatal Xid.

*gpu release* [*--force*] _GPU_...
	Drop the leases on a GPU. It takes *--force* if an owner still has processes.

*doctor* [*--json*]
	Check the kernel, the cgroups, the config, the engines, the GPUs and the
	containers, and give the fix for each finding. It asks the engines what is
	in effect, and finds one that needs a reload, a stopped watcher and
	containers that are not supervised. It lists the containers that depend on
	quietus, and changes nothing. A problem makes the exit status 1; a warning
	does not.

*setup* *docker*|*containerd*|*podman*|*crio* [_OPTION_...]
	Add a runtime named quietus to that engine's config, in front of the runtime
	that it has, and say how to reload the engine. If the engine then reports
	any other change, the files are put back.

	*--default*
		Also make it the default runtime, and say what *oom_policy* then does.
		This is refused where the default is a sandbox, such as gVisor or Kata.

	*--oom-policy*=*kill*|*stop*|*report*
		Set *oom_policy* in *quietus.conf*(5), for every engine. *--undo* leaves it.

	*--dry-run*
		Show the change without making it.

	*--undo*
		Remove the runtime, and bring back the former default. For Docker and
		Podman, name the containers that were made with it, and print the commands
		that stop and remove them.

	*--config*=_FILE_
		Edit this file instead of the usual one.

	*--json*
		Print only an object for scripts. *changed* says whether the engine's config
		changed, or would with *--dry-run*. *reload_suffices* is false where Docker
		needs a restart instead of a reload. *runtime* is the program behind quietus.

# EXIT STATUS

*0*
	Success.

*1*
	Failure, or *doctor* found a problem.

*2*
	The command line is wrong.

*3*
	*kill* or *unstick* left a container stuck.

*4*
	The command needs root, or membership of *user_group*.

*125*
	*run* did not run its command. Otherwise it exits as the command does.

# STEPS AND EVENTS

Each step is in a run's record, and is an event too. Later releases may add
more.

*start*, *rearm*
	A watcher began, or replaced a dead one.

*oom-warning*, *cannot-warn*
	The warning before an OOM was sent, or cannot be.

*oom*, *oom-hang*, *thrash*
	It had an OOM kill, hung at its limit, or stalled on memory.

*gpu-error*, *gpu-fault*
	The driver logged an error, or a fatal one.

*timeout*
	It reached a time limit.

*gpu-idle*
	Its GPUs have been idle for half of *gpu_idle_limit*, and somebody waits for
	them.

*would-warn*, *would-stop*, *would-kill*
	*mode = observe* held something back.

*engine-stop*, *cancel*
	The engine or an administrator stopped it.

*leftovers*
	A job's command left processes running.

*move-back*, *left-cgroup*
	A job's process left its cgroup and was moved back, or the job was killed for
	it.

*stop*, *core-dump*
	The stop signal was sent, or a core dump is being awaited.

*kill*, *freeze*, *freeze-timeout*
	SIGKILL was sent, the cgroup was frozen for it, or the freeze was given up on.

*thaw*, *lift-cpu-quota*, *enable-oom-killer*, *release-memory*
	Something that held up the kill was removed.

*unstick*, *stuck*, *quarantine*, *stuck-program*, *abandon*, *orphan*
	What followed when a process would not die: its mount was aborted, its GPUs
	were withheld, *stuck_program* ran, the shim reported an exit anyway, or
	*recover* could not finish it.

*output-unread*
	The engine hangs on a client that does not read.

*fail-exit*
	The shim reported 137 in place of 0 after an OOM.

*exit*, *release*, *cgroup-busy*
	The last process went, the GPUs were released, or the cgroup could not be
	removed.

Recorded findings are events too, as are *refused*, *would-refuse*, *unwatched*,
*bad-config*, *lost*, *gpu-conflict*, *gpu-foreign*, *gpu-unknown*,
*gpu-no-uvm*, *gpu-disable*, *gpu-enable*, *gpu-release* and *gpu-restore*. The
latest 2 to 4 MiB are kept until a reboot, and the journal gets them all.

# ENVIRONMENT

*NO_COLOR*
	Turns off colour, which is otherwise used on a terminal.

*XDG_RUNTIME_DIR*, *XDG_STATE_HOME*
	Hold the state of a user's rootless containers.

# FILES

_/etc/quietus/quietus.conf_
	The settings.

_/run/quietus_
	Live records, counters and GPU leases.

_/var/lib/quietus_
	The history, GPU usage, disabled GPUs, and what *setup* needs to undo an edit.

# SEE ALSO

*quietus.conf*(5), and the manual in _/usr/share/doc/quietus_
