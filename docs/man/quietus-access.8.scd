quietus-access(8)

# NAME

quietus-access - lets members of user_group read what quietus knows, and run jobs

# SYNOPSIS

*/usr/libexec/quietus/quietus-access* [*--listen*]

# DESCRIPTION

The state of quietus is root's alone. For another user, *quietus* connects to
_/run/quietus.sock_, and *quietus-access.socket* starts this program as root for that
connection. It refuses whoever is not in *user_group*. For a member it runs the
command, or leases GPUs to their job and starts its watcher. Root needs no socket.

One person can have 1000 jobs waiting or running.

# OPTIONS

*--listen*
	Listen on the socket in the foreground, on a host without systemd. Start it
	at boot, as root. Jobs that wait or run go on if it is stopped.

# EXIT STATUS

1 if it cannot listen, 2 for bad usage, and 4 if it is not run by root.

# SEE ALSO

*quietus*(8), *quietus.conf*(5)
