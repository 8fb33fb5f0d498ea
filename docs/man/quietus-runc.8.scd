quietus-runc(8)

# NAME

quietus-runc - an OCI runtime wrapper that puts containers under quietus

# SYNOPSIS

*quietus-runc* [_RUNC-OPTION_...] _COMMAND_ [_ARGUMENT_...]

# DESCRIPTION

Docker, Podman and CRI-O run this program in place of *runc*(8), once *quietus
setup* has added it to their config. It takes runc's command line and passes it
to the program that the setting *runtime* names.

Called through a link _DIR_/quietus-runc.d/_PATH_, it runs /_PATH_ instead, or
looks _PATH_ up if that is a bare name. *quietus setup* makes such links under
/etc/quietus, so that each engine keeps the runtime that it had.

When a container is created, it claims the container's GPUs, picks any that were
asked for, and appends *quietus-hook*(8) to the hooks in the spec. The rest of
the spec stays as it was. A SIGKILL or a forced delete reaches the container's
watcher at once.

Its own errors go to standard error, and to the file of runc's *--log* option.

# EXIT STATUS

That of the runtime, or 1 if quietus refuses the container.

# SEE ALSO

*quietus*(8), *quietus.conf*(5)
