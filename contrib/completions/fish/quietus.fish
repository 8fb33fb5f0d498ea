# Completion of quietus(8) for fish.

function __quietus_names
    quietus $argv 2>/dev/null |
        awk 'NR > 1 && NF > 3 && $1 != "ID" { print $1; if ($2 ~ "^[a-zA-Z0-9][a-zA-Z0-9_./-]*$") print $2 }'
end

function __quietus_after --argument-names commands
    complete -c quietus -n "__fish_seen_subcommand_from $commands" $argv[2..]
end

complete -c quietus -f
complete -c quietus -l help -d 'Show the usage'
complete -c quietus -n __fish_use_subcommand -l version -d 'Show the version'
complete -c quietus -n __fish_use_subcommand -a ps -d 'List containers'
complete -c quietus -n __fish_use_subcommand -a why -d 'Say what happened to a container'
complete -c quietus -n __fish_use_subcommand -a events -d 'Show what quietus has seen and done'
complete -c quietus -n __fish_use_subcommand -a kill -d 'End containers and verify it'
complete -c quietus -n __fish_use_subcommand -a unstick -d 'Abort the dead mount of a stuck container'
complete -c quietus -n __fish_use_subcommand -a recover -d 'Finish what was left behind'
complete -c quietus -n __fish_use_subcommand -a metrics -d 'Print metrics for Prometheus'
complete -c quietus -n __fish_use_subcommand -a run -d 'Wait for GPUs, and run a command'
complete -c quietus -n __fish_use_subcommand -a gpu -d 'List or withhold GPUs'
complete -c quietus -n __fish_use_subcommand -a doctor -d 'Check this host'
complete -c quietus -n __fish_use_subcommand -a setup -d 'Edit the config of an engine'

__quietus_after 'ps why events recover doctor setup list usage' -l json -d 'Print JSON'
__quietus_after ps -l all -d 'Include finished containers'
__quietus_after ps -l mine -d 'Only your own'
__quietus_after why -l steps -d 'List the routine steps too'
__quietus_after 'why events' -a '(__quietus_names ps --all)'
__quietus_after events -l follow -d 'Wait for more'
__quietus_after events -l since -x -d 'Start at this time, or this long ago'
__quietus_after 'kill unstick' -a '(__quietus_names ps)'
__quietus_after kill -l grace -x -d 'Time before SIGKILL'
__quietus_after unstick -l force -d 'Abort a mount that others have'
__quietus_after unstick -l dry-run -d 'Only say what would be done'
__quietus_after metrics -l output -rF -d 'Replace this file'
__quietus_after run -l gpus -x -d 'A count, all, or device=ID'
__quietus_after run -l wait -x -d 'How long to wait for them'
__quietus_after run -l memory -x -d 'Limit its memory'
__quietus_after run -l detach -d 'Print its id and return'
__quietus_after run -l time -x -d 'Stop the job after this long'
__quietus_after run -l name -x -d 'What others see it as'
__quietus_after run -a '(__fish_complete_subcommand --fcs-skip=2)'
__quietus_after usage -l since -x -d 'How far back to count'
__quietus_after 'gpu; and not __fish_seen_subcommand_from list usage disable enable release' -a 'list usage disable enable release'
__quietus_after 'disable enable release' -a '(__quietus_names gpu list)'
__quietus_after disable -l reason -x -d 'Why it is disabled'
__quietus_after release -l force -d 'Release a GPU that may be in use'
__quietus_after 'setup; and not __fish_seen_subcommand_from docker containerd podman crio' -a 'docker containerd podman crio'
__quietus_after setup -l config -rF -d 'Edit this file'
__quietus_after setup -l default -d 'Make it the default runtime'
__quietus_after setup -l dry-run -d 'Only show the change'
__quietus_after setup -l oom-policy -x -a 'kill stop report' -d 'Set the policy of the host'
__quietus_after setup -l undo -d 'Remove the runtime'
