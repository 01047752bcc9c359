# shellcheck shell=bash disable=SC2034
# The defaults, and what the site has changed. Sourced by the other scripts.

LISTEN_PORT=20049
MAX_CONNECTIONS=65536
MOUNT_WAIT_MINUTES=5
KFABRIC_DIR=

settings_file=${SLINGSTONE_NFS_CONF:-/etc/slingstone/nfs.conf}

say() {
	echo "slingstone: $*" >&2
}

die() {
	say "$@"
	exit 1
}

# require_number NAME MOST
require_number() {
	[[ ${!1} =~ ^(0|[1-9][0-9]{0,8})$ && ${!1} -le $2 ]] ||
		die "$settings_file: $1 must be a number from 0 to $2, not ${!1@Q}"
}

if [[ -e $settings_file ]]; then
	# As Windows saves it, or with the spaces that /etc/nfs.conf allows.
	assignments=$(LC_ALL=C sed -E '1s/^\xef\xbb\xbf//; s/\r$//
		s/^\s*(LISTEN_PORT|MAX_CONNECTIONS|MOUNT_WAIT_MINUTES|KFABRIC_DIR)\s*=(\s*([^#[:space:]]))?/\1=\3/' \
		"$settings_file") || exit 1
	trap 'die "$settings_file: each line must be NAME=VALUE, or a comment"' ERR
	if [[ $assignments == "$(<"$settings_file")" ]]; then
		# shellcheck source=/dev/null
		. "$settings_file"
	else
		"$BASH" -nc "$assignments" # in eval, bad syntax would skip the trap
		eval "$assignments"
	fi
	trap - ERR
fi
