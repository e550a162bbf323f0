# What the scripts share. They source it from the top of the checkout.
# shellcheck shell=bash

# configure DIRECTORY [MESON OPTION]...
configure() {
	local directory=$1 log
	shift
	if [[ -f $directory/build.ninja ]]; then
		(($#)) || return 0
		log=$(meson configure "$directory" "$@" 2>&1) && return
	else
		log=$(meson setup "$directory" "$@" 2>&1) && return
	fi
	echo "$log" >&2
	return 1
}

# build DIRECTORY [MESON OPTION]...
build() {
	configure "$@" && ninja --quiet -C "$1"
}
