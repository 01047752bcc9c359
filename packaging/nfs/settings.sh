# shellcheck shell=bash disable=SC2034
# The defaults, and what the site has changed. Sourced by the other scripts.

LISTEN_PORT=20049
MAX_CONNECTIONS=65536
MOUNT_WAIT_MINUTES=5
KFABRIC_DIR=

settings_file=${SLINGSTONE_NFS_CONF:-/etc/slingstone/nfs.conf}
# shellcheck source=/dev/null
[[ ! -e $settings_file ]] || . "$settings_file"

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
