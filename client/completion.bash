# Bash completion for profctl and profd. Commands and options come from --help, so they are never out of date.
# shellcheck shell=bash

# Prints the placeholder of OPTION's value in HELP, such as FILE; nothing if it takes none.
_profd_placeholder() {
	local help=$1 option=$2
	[[ $help =~ $'\n'"  $option "([^ ]+) ]] && echo "${BASH_REMATCH[1]}"
}

_profd() {
	local program=${1/#\~/$HOME} current=$2 previous=$3 help commands command='' word words
	help=$("$program" --help 2>/dev/null) || return
	commands=$(sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p' <<<"$help")

	local before=''
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ -z $(_profd_placeholder "$help" "$before") && $before != = && -n $word &&
			$'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]]; then
			command=$word
			help=$("$program" "$command" --help 2>/dev/null)
			break
		fi
		before=$word
	done

	# With no words, bash completes file names.
	if [[ $previous == --* && -n $(_profd_placeholder "$help" "$previous") ]]; then
		words=
	elif [[ $current == -* ]]; then
		words=$(sed -n 's/^  \(--[a-z-]*\).*/\1/p' <<<"$help")
	elif [[ -z $command ]]; then
		words=$commands
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _profd profctl profd
