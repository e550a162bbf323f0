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

# One build serves the sanitized tests and the fuzzers, and turns clang's warnings into errors. It is unoptimized by
# default, because optimizing takes longer than CI runs it. It is not position-independent, because relocating the
# sanitizers' tables would slow each start.
configure_sanitized() {
	local targets
	CC=${SANITIZE_CC-clang-22} CC_LD=lld configure build-sanitize -Dtests=enabled -Dfuzz=true -Dwerror=true \
		-Db_sanitize=address,undefined -Db_lundef=false -Db_pie=false -Dc_link_args=-no-pie \
		"-Doptimization=${SANITIZE_OPTIMIZATION-0}" "-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all -g1"
	# Meson does not notice by itself that a fuzz target has come or gone.
	targets=$(echo tests/fuzz/fuzz_*.c)
	if [[ -f build-sanitize/targets && $(<build-sanitize/targets) != "$targets" ]]; then
		meson setup --reconfigure build-sanitize >/dev/null
	fi
	echo "$targets" >build-sanitize/targets
}

# debian_sources RELEASE: lines of a sources.list for that release, from the mirror that this host has Debian from.
debian_sources() {
	local mirror
	# shellcheck disable=SC2016
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
		awk -v own="$(debian_release)" '$2 == own && $1 ~ /\/debian\/$/ { print $1; exit }')
	: "${mirror:?apt knows no Debian mirror}"
	printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n' "$mirror" "$1"
}

debian_release() {
	sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}
