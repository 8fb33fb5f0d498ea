quietus-nri(8)

# NAME

quietus-nri - puts every pod of a Kubernetes node under quietus

# SYNOPSIS

*quietus-nri* [*--socket*=_PATH_] [*--skip-runtimes*=_LIST_] [*--metrics*=_FILE_]

*quietus-nri* *--check*

*quietus-nri* *--install*=_DIRECTORY_ [*--* _COMMAND_...]

# DESCRIPTION

A plugin for the Node Resource Interface of containerd and CRI-O. It has the
engine add *quietus-hook*(8), and the pod's *io.quietus.\** annotations, to each
new container. It adopts the containers that started without them, and runs
*quietus recover* at its start and every five minutes.

It stays in the foreground, and connects again whenever the engine restarts. No
container depends on it: it can be stopped at any time. One runs on each node.

# OPTIONS

*--socket*=_PATH_
	The engine's NRI socket. The default is _/var/run/nri/nri.sock_.

*--skip-runtimes*=_LIST_
	Leave out a pod whose runtime handler contains one of these words. The
	default is *kata,runsc,gvisor,krun,firecracker,untrusted*.

*--metrics*=_FILE_
	Run *quietus metrics --output*=_FILE_ every 30 seconds.

*--check*
	Say whether the plugin is connected, or why not. The exit status is 0 only if
	it is, and answers within two seconds.

*--install*=_DIRECTORY_
	As the command of a privileged container with the node's PID namespace: join
	the node's other namespaces, copy the image's programs and its
	_/etc/quietus/quietus.conf_ to _DIRECTORY_, and run _COMMAND_. Nothing is
	copied if the config has an error.

# FILES

A program of quietus that has root's _quietus.conf_ beside it reads that, and
looks for the other programs there too.

# SEE ALSO

*quietus*(8), *quietus-hook*(8), *quietus.conf*(5)
