#!/usr/bin/env bats
# What needs no cluster: which node kubectl-quietus asks. kubectl is a stand-in here;
# tests/kubernetes has the real one.
# shellcheck disable=SC2016

load lib/common

# Two nodes. The pod team/web runs on the second, which also remembers team/gone.
kubectl() {
	case $* in
	'config view'*) printf team ;;
	'get pod web --namespace=team'*) printf two ;;
	'get pod '*) ;;
	'get pods'*nodeName=two*) echo 'kube-system quietus-2 two' ;;
	'get pods'*nodeName=*) ;;
	'get pods'*) printf '%s\n' 'kube-system quietus-1 one' 'kube-system quietus-2 two' ;;
	exec*' why '*nowhere* | exec*quietus-1*' why '*) return 1 ;;
	exec*) echo "$3: ${*:6}" ;;
	esac
}

plugin() {
	export -f kubectl
	"$BATS_TEST_DIRNAME/../../contrib/kubernetes/kubectl-quietus" "$@"
}

@test "a container is looked up on its pod's node, however it is named" {
	for name in team/web/job 'web -c job' '-n team web --container=job' 'team/web -c job'; do
		read -ra words <<<"$name"
		prints 'quietus-2: quietus why team/web/job' plugin why "${words[@]}"
	done
	prints 'quietus-2: quietus kill --grace=5s team/web' plugin kill --grace 5s web
	prints 'quietus-2: quietus why 0123456789ab' plugin --node two why 0123456789ab
}

@test "every node is asked about a deleted pod, and for a listing" {
	prints 'quietus-2: quietus why team/gone' plugin why gone
	prints $'quietus-1: quietus ps\nquietus-2: quietus ps' plugin ps
	run plugin events --follow
	equal "$status $output" '2 kubectl quietus: say which node to follow, with --node'
	run plugin why nowhere
	equal "$status $output" '1 kubectl quietus: no node that answers knows team/nowhere'
}

@test "a command that changes something never goes to every node" {
	run plugin kill gone
	equal "$status $output" "2 kubectl quietus: say where to run 'kill', with --node"
	run plugin --node=three ps
	equal "$status $output" '1 kubectl quietus: no pod of the quietus chart runs on the node three'
}
