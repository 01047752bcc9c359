#!/bin/bash
# shellcheck disable=SC2154 # dracut sets the variables
# NFS over kfabric in the initramfs: root=nfs4:SERVER:/PATH:proto=rdma

# It goes wherever nfs does, since dracut copies our aliases into every image.
check() {
	if modinfo -b "${dracutsysrootdir:-/}" -k "$kernel" xprtrdma_kfi &>/dev/null; then
		dracut_module_included nfs || return 255
		return 0
	fi
	return 1
}

depends() {
	echo nfs
}

# HPE's own dracut packages add the NIC's drivers, kfi_cxi and the retry handler.
installkernel() {
	hostonly='' instmods xprtrdma_kfi
}

install() {
	local file minutes

	# Unless the image is for this host, dracut would leave out the site's VNI.
	for file in "$dracutsysrootdir"/{usr/lib,etc}/modprobe.d/*.conf; do
		if [[ $file == */slingstone.conf ]] || grep -qsE 'rdma[_-]kfi|kfi[_-]soft' "$file"; then
			[[ ! -e $file ]] || inst_simple "${file#"$dracutsysrootdir"}"
		fi
	done

	# dracut tries the root once, for as long as mount.nfs keeps trying.
	minutes=$(
		SLINGSTONE_NFS_CONF=$dracutsysrootdir/etc/slingstone/nfs.conf
		# shellcheck source=packaging/nfs/settings.sh
		. "$dracutsysrootdir/usr/lib/slingstone/settings.sh"
		require_number MOUNT_WAIT_MINUTES 10000
		echo "$MOUNT_WAIT_MINUTES"
	)
	# To fail here would leave a new kernel with no initramfs.
	[[ $minutes ]] || dwarn "slingstone: this image ignores MOUNT_WAIT_MINUTES"
	((!minutes)) ||
		printf '%s\n' '[ NFSMount_Global_Options ]' "retry=$minutes" >>"$initdir/etc/nfsmount.conf"
}
