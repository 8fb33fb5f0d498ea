#!/usr/bin/env bats
# The man pages and the completions must keep up with the programs. tests/unit/test_manual.c checks the settings.

load lib/common

TOP=$BATS_TEST_DIRNAME/../..

commands() { quietus --help | sed -n 's/^  \([a-z]\+\)  .*/\1/p'; }
options_of() { quietus "$1" --help | grep -oP '(?<![\w-])--[a-z][a-z-]+' | sort -u; }

# offered_by_SHELL WORD...: what the shell completes the last word to.
offered_by_bash() {
	# shellcheck source=/dev/null
	source /usr/share/bash-completion/completions/quietus
	COMP_WORDS=(quietus "$@") COMP_CWORD=$#
	_quietus quietus "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
	echo "${COMPREPLY[*]}"
}

# shellcheck disable=SC2016
offered_by_fish() {
	fish --no-config -c 'source /usr/share/fish/vendor_completions.d/quietus.fish; complete -C "quietus $argv"' -- "$*"
}

# zsh completes only on a terminal. Its matches are caught on their way into compadd.
offered_by_zsh() {
	LINE="quietus $*" MATCHES=$BATS_TEST_TMPDIR/matches zsh -f 3>&- <<-'ZSH'
		zmodload zsh/zpty
		: >$MATCHES
		zpty shell zsh -fi
		zpty -w shell 'fpath+=/usr/share/zsh/site-functions; autoload compinit; compinit -uD'
		zpty -w shell 'compadd() { local -a m; builtin compadd -O m "$@"; print -- $m >>$MATCHES; builtin compadd "$@" }'
		zpty -w shell 'try() { BUFFER=$LINE CURSOR=$#LINE; zle complete-word; echo FIN""ISHED }; zle -N zle-line-init try'
		zpty -r shell screen '*FINISHED*'
		zpty -d shell
		cat $MATCHES
	ZSH
}

@test "every program has a man page" {
	for program in /usr/bin/*quietus* /usr/libexec/quietus/quietus-*; do
		[[ -s /usr/share/man/man8/${program##*/}.8 ]]
	done
}

@test "every command and option is in the man page" {
	(($(commands | wc -l) >= 9))
	contains "$(options_of why)" --json
	for command in $(commands); do
		section=$(sed -n '/^# COMMANDS/,/^# EXIT/p' "$TOP/docs/man/quietus.8.scd" |
			awk -v name="$command" '/^\*/ { inside = $0 ~ "^\\*" name "[* ]" } inside')
		contains "$section" "*$command"
		for option in $(options_of "$command"); do contains "$section *--help*" "*$option*"; done
	done
}

@test "bash, zsh and fish offer every command and option" {
	contains "$(commands)" why
	contains "$(options_of why)" --json
	for shell in bash zsh fish; do
		offered=$("offered_by_$shell" '')
		for command in $(commands); do
			contains "$offered" "$command"
			actions=('')
			[[ $command == gpu ]] && actions=(list usage disable release)
			flags=$(for action in "${actions[@]}"; do "offered_by_$shell" "$command" ${action:+"$action"} --; done)
			for option in $(options_of "$command"); do contains "$shell $command: $flags" "$option"; done
		done
	done
}

@test "bash, zsh and fish offer containers and engines" {
	use_integration runc
	launch candidate -- workload hold 1
	for shell in bash zsh fish; do
		contains "$("offered_by_$shell" why '')" candidate
		contains "$("offered_by_$shell" setup '')" podman
	done
	clean_up
}
