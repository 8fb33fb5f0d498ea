quietus-nvml(8)

# NAME

quietus-nvml - asks NVIDIA's management library about GPUs for quietus

# SYNOPSIS

*/usr/libexec/quietus/quietus-nvml*

# DESCRIPTION

Where NVML is installed, quietus runs this program to learn which GPUs the
driver has lost and which still hold leftovers. It is a program of its own so
that a call that hangs in the driver can be given up on, and so that the other
programs can be linked statically. It is not run by hand.

# SEE ALSO

*quietus*(8), *quietus.conf*(5)
