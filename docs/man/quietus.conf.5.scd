quietus.conf(5)

# NAME

quietus.conf - the settings of quietus

# DESCRIPTION

_/etc/quietus/quietus.conf_ holds lines of _key_ = _value_, and comments that
start with #. No file is needed. A container keeps the settings that it started
with, so there is nothing to reload. A job of *quietus run* takes the file's
values alone.

While the file has a bad line, the other lines apply, new containers are only
observed, requests for GPUs are refused, and *user_group* grants nothing.
*quietus doctor* names the line.

A duration is such as *250ms*, *10s* or *1h30m*, and a bare number is seconds.
The sizes *64M*, *64Mi* and *64MB* are all 64 MiB. Each key is shown with its
default, and with any other choices.

# SETTINGS THAT A CONTAINER CAN OVERRIDE

For *oom_policy*, a container sets the variable *QUIETUS_OOM_POLICY* or the
annotation *io.quietus.oom-policy*, which wins; likewise for the others. A bad
value, or a key that *container_settings* does not list, refuses its start.

A container cannot loosen the host's limits. Where this file sets *max_runtime*,
*thrash_timeout* or *stuck_timeout*, a longer value or *off* is cut to that. At
the host's *max_runtime*, *gpu_time_limit* or *thrash_timeout*, SIGKILL comes
when the host's *stop_grace* is over. At the first two, a longer grace begins
that much earlier, but not before half the limit.

*oom_policy* = report (or kill, stop)
	What follows an OOM kill of any process: *report* it and let the container run
	on, *stop* the container gracefully, or *kill* it.

*stop_grace* = 10s
	The time between the stop signal and SIGKILL, for stops that quietus starts.
	A container may ask for up to 10m.

*stuck_timeout* = 5s
	A killed container that makes no progress for this long is stuck. A container
	may ask for 1s to 5m.

*thrash_timeout* = off
	Stop a container that has been stalled on memory for this long. It needs
	cgroup v2.

*oom_signal* = off
	A signal, such as *SIGUSR1* or *SIGTERM*, to send when the container comes
	within *oom_reserve* of its memory limit. Page cache does not count.

*oom_reserve* = 10%
	How far below the limit that is: a size of at least 1M, or a share.

*oom_signal_to* = init (or largest, all)
	Which process gets that signal. *largest* is the one that uses most memory.

*max_runtime* = off
	Stop the container after this long, with its stop signal and *stop_grace*
	first. The cause is *timeout*.

*announce* = true
	Tell the container's standard error of an OOM kill or its warning, thrashing,
	a time limit, a GPU's error or a process that cannot die. Under Kubernetes,
	also fill an empty termination message.

*gpu_wait* = 0s
	How long a start may queue for a GPU. Keep it to seconds, since the engine
	holds its locks meanwhile: *podman ps* hangs for everybody, as does *docker rm*
	of that container. For a longer wait, use *quietus run*. A container gets at
	most 30s, or the host's value if that is longer.

*gpu_mode* = exclusive (or shared)
	Containers that say *shared* may use the same GPU.

The host must add the next three to *container_settings*.

*gpus*
	For containers only, and not under Kubernetes: a count, *all*, or
	*device=*_ID_,... The shim or the wrapper picks free GPUs, adds them to the
	container and sets *QUIETUS_ASSIGNED_GPUS*.

*gpu_exempt* = false
	For containers only: claim no GPU. It is meant for monitors.

*stuck_action* = abandon (or wait); wait under Kubernetes
	Once the engine has sent SIGKILL, the shim reports a stuck container as
	exited (*abandon*) or keeps the engine waiting (*wait*).

# SETTINGS OF THE HOST

*container_settings* = oom_policy stop_grace stuck_timeout thrash_timeout oom_signal oom_reserve oom_signal_to gpu_wait gpu_mode announce max_runtime
	The keys that containers may set. An image's environment counts too.

*mode* = enforce (or observe)
	With *observe*, quietus records what it would do, and neither kills nor
	refuses.

*on_error* = continue (or refuse)
	When quietus cannot supervise a container: *continue* starts it unwatched and
	counts it, and *refuse* fails the start.

*check_interval* = 2s
	How often a watcher looks for what raises no event.

*kill_method* = auto (or freezer, loop)
	Where a kill starts: *auto* with cgroup.kill where the kernel has it,
	*freezer* with a bounded freeze, *loop* with plain sweeps.

*stuck_program* = none
	A program that is run once for a container that stays stuck, with the JSON
	of *quietus why* on its input.

*stuck_program_delay* = 60s
	How long a container is stuck before that program runs.

*unstick* = own (or off)
	Abort a dead FUSE mount that a stuck container waits on, if nothing outside
	the container has it or serves it. With *off*, only *quietus unstick* does.

*history_limit* = 1000
	How many finished containers are remembered, and as many jobs.

*user_group* = docker
	A group, by name or number, or *none*. Its members may run *quietus ps*, *why*,
	*events*, *metrics*, *gpu list* and *gpu usage* without root, and lease GPUs
	with *quietus run*. They may *quietus kill* what is their own.

*runtime* = runc
	The OCI runtime behind the shim and the wrapper, unless the engine names one.
	Where runc is not installed, the default finds crun.

*gpu_runtime* = auto
	The runtime for containers whose GPUs quietus picked. *auto* takes
	nvidia-container-runtime, and *none* is for containers that bring the driver's
	libraries.

*gpu_device* = _NAME_ _PATH_...
	One GPU and its device nodes. Repeat it for each. Without it, NVIDIA and AMD
	compute GPUs are discovered.

*gpu_conflict* = refuse (or report); report under Kubernetes
	What a second claim on a held GPU gets.

*gpu_foreign_holders* = avoid (or report, quarantine)
	A job or a count passes over a GPU that a process without a lease computes
	on, and waits for it. A container that names the GPU gets it, and is told.
	*report* withholds nothing. *quarantine* withholds, from everybody, any GPU
	that such a process may be using.

*gpu_ignore_holder* = _PATH_
	A program that may keep GPUs open. Repeat it for each. The default is the
	vendors' own daemons.

*gpu_user_limit* = off
	The most GPUs that one person holds at once.

*job_memory_per_gpu* = off
	A job's memory limit for each of its GPUs, such as 64G. A job without one
	counts as having one. *quietus run --memory* can only lower it.

*gpu_time_limit* = off
	The longest that a job or container may hold a GPU. It is then stopped as by
	*max_runtime*.

*gpu_idle_limit* = off
	While somebody waits for its GPUs, stop a job or container that has left them
	all idle for this long. It is told at half that time.

*gpu_leak_action* = quarantine (or refuse-all)
	With *refuse-all*, every request for a GPU fails while one is quarantined.

*gpu_docker_count* = first (or any)
	How *docker run --gpus* _N_ is read: as the *first* _N_, which is what Docker
	means, or as *any* _N_ that are free.

# EXAMPLE

```
oom_policy = stop
stop_grace = 30s
```

# SEE ALSO

*quietus*(8)
