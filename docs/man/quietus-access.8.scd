quietus-access(8)

# NAME

quietus-access - lets members of user_group read what quietus knows, and run jobs

# SYNOPSIS

*/usr/libexec/quietus/quietus-access* [_COMMAND_ [_ARGUMENT_...]]

# DESCRIPTION

The state of quietus is root's alone. When another user runs *quietus ps*, *why*,
*events*, *metrics*, *gpu list* or *gpu usage*, the command starts this setuid program. It
checks that the caller is in *user_group*, and then runs the command with the
right to read, and none to signal. For *quietus run* it starts the process
that leases GPUs to the caller and watches the job. Without a command, it only checks. It is not
run by hand.

Without its setuid bit, those commands need root and all else works as before.

# EXIT STATUS

The command's, or 4 if the caller or the command is refused.

# SEE ALSO

*quietus*(8), *quietus.conf*(5)
