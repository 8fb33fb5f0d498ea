quietus-hook(8)

# NAME

quietus-hook - the OCI hooks of quietus

# SYNOPSIS

*/usr/libexec/quietus/quietus-hook* *prestart*|*createRuntime*|*poststop*

# DESCRIPTION

An OCI runtime runs this program with the container's state on standard input.

*prestart*, *createRuntime*
	Claims the GPUs that the spec grants, and starts the container's watcher
	before the workload's first instruction.

*poststop*
	Verifies that the container is gone, and releases what it held.

*quietus-nri*(8) adds *--pod* to both, with which a container is left alone
unless its init is in a cgroup of its own. It also runs *quietus-hook adopt*, for
a container that runs already.

Give the hooks no timeout, since a start may queue for a GPU. They cannot pick a
GPU, and see the engine's SIGKILL only at the next *check_interval*.

# FILES

_/usr/share/quietus/hooks.json_
	The hooks, to merge into a bundle's config.json.

_/usr/share/quietus/hooks.d_
	For the *hooks_dir* of Podman and CRI-O.

# SEE ALSO

*quietus*(8), *quietus.conf*(5), *oci-hooks*(5)
