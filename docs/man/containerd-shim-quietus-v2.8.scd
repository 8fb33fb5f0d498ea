containerd-shim-quietus-v2(8)

# NAME

containerd-shim-quietus-v2 - a containerd shim that supervises its containers

# SYNOPSIS

*ctr run --runtime io.containerd.quietus.v2* ...

*docker run --runtime quietus* ...

# DESCRIPTION

containerd starts this program in place of containerd-shim-runc-v2. It is not
run by hand. One process serves a container or a pod, and watches it.

It is the only integration that can free the engine from a container that cannot die;
see *stuck_action* in *quietus.conf*(5).

*quietus setup docker* registers it with Docker 24 or later. *quietus setup
containerd* registers it for Kubernetes, as the *runtime_path* of a runtime of
the type io.containerd.runc.v2, so that runc's options still apply.

# SEE ALSO

*quietus*(8), *containerd-config.toml*(5)
