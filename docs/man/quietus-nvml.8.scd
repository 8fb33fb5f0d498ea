quietus-nvml(8)

# NAME

quietus-nvml - asks NVIDIA's management library about GPUs for quietus

# SYNOPSIS

*/usr/libexec/quietus/quietus-nvml*

# DESCRIPTION

Where NVIDIA's driver is loaded, quietus runs this program to learn from NVML
and from the kernel's log which GPUs are broken and which are in use. It is a
program of its own so that a call that hangs in the driver can be given up on,
and so that the other programs can be linked statically. It is not run by hand.

# SEE ALSO

*quietus*(8), *quietus.conf*(5)
