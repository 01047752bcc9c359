"""Cold boots and shutdowns of nodes that were installed from packages."""

import hashlib

import pytest

from labkit.nodes import RETRY_HANDLER, disk_image, make_bootable, nodes

pytestmark = pytest.mark.long

# Later than systemd (90 s) and mount.nfs (120 s) would wait by themselves.
LATE = 135
IN_GOOD_ORDER = "fabric stops under 0 mounts and 0 listeners"
PATTERN = "head -c 4M <(yes slingstone)"
CHECKSUM = hashlib.md5((b"slingstone\n" * 400000)[:4 << 20]).hexdigest()


def fabric_node(trial_node, root, name):
    """Its only NIC is the one that the retry handler's stand-in brings up."""
    node = trial_node.copy(root)
    make_bootable(node, name)
    node.write("/etc/modprobe.d/site.conf",
               "options rpcrdma_kfi nics=cxi1 vni=77\n")
    if name == "client":
        node.run("systemctl disable nfs-server")
    return node


@pytest.fixture(scope="module")
def diskless_root(trial_node, roots):
    node = fabric_node(trial_node, roots / "diskless", "client")
    node.run("systemctl disable systemd-networkd{,.socket} autofs")
    return node


@pytest.fixture(scope="module")
def cluster(trial_node, diskless_root, roots, tmp_path_factory):
    node = fabric_node(trial_node, roots / "server", "server")
    node.write("/etc/fstab",
               "/dev/vdb /diskless ext4 x-systemd.device-timeout=0\n")
    node.write("/etc/exports", "".join(
        f"{path} *(rw,no_root_squash,no_subtree_check)\n"
        for path in ["/export", "/diskless"]))
    node.write("/etc/nfs.conf.d/quick.conf", "[nfsd]\ngrace-time=10\n")
    node.run("mkdir /export /diskless\nsystemctl disable autofs\n"
             f"systemctl add-wants multi-user.target {RETRY_HANDLER}")
    with nodes(node.kernel, tmp_path_factory.mktemp("consoles")) as cluster:
        cluster.await_boot(cluster.switch_on(
            "server", disk_image(node), [disk_image(diskless_root)]))
        yield cluster


def test_listener_returns_with_every_start(cluster):
    cluster.run(cluster.server, """
        cd /proc/fs/nfsd
        listens() { grep 'rdma_kfi 20049' portlist; grep tcp portlist; }
        again() { systemctl reset-failed; systemctl "$1" nfs-server; }

        listens
        [[ $(<max_connections) == 65536 ]]
        again restart
        listens
        before=$(<portlist)
        again reload
        [[ $(<portlist) == "$before" ]]

        again stop
        ! /usr/lib/slingstone/listen || exit 1
        mkdir -p /etc/slingstone
        echo LISTEN_PORT=wrong >/etc/slingstone/nfs.conf
        again start
        grep -x 'tcp 2049' portlist
        ! grep rdma portlist || exit 1
        journalctl --sync
        journalctl -b | grep 'LISTEN_PORT must be a number'

        echo 100000 >max_connections
        rm /etc/slingstone/nfs.conf
        again reload
        listens
        [[ $(<max_connections) == 100000 ]]""")


def test_mounts_await_a_late_fabric_and_end_before_it(cluster, trial_node,
                                                      roots):
    node = fabric_node(trial_node, roots / "client", "client")
    node.write("/etc/fstab", "server:/export /mnt nfs proto=rdma 0 0\n")
    node.write("/etc/auto.master", "/auto /etc/auto.fabric\n")
    node.write("/etc/auto.fabric",
               "export -proto=rdma,vers=3,nolock server:/export\n")
    # Or it would wait for fstab's mount, and never see the fabric missing.
    node.run("sed '/^After=/s/ remote-fs.target//' /lib/systemd/system/"
             "autofs.service >/etc/systemd/system/autofs.service")
    client = cluster.switch_on("client", disk_image(node))

    cluster.run(client, f"""
        until journalctl -kb | grep 'no kfabric provider'; do sleep 10; done
        sleep {LATE - 20}
        ls /auto/export/. & access=$!
        sleep 20
        kill -0 $access
        [[ $(systemctl is-active mnt.mount) == activating ]]
        systemctl start {RETRY_HANDLER}
        wait $access""")
    cluster.await_boot(client)

    # Left open and unflushed: only unmounting can write these back.
    cluster.run(client, f"""
        mkdir /by-hand
        mount -o proto=rdma,vers=4.1 server:/export /by-hand
        [[ $(grep -c proto=rdma /proc/mounts) == 3 ]]
        {PATTERN} >/tmp/pattern
        for folder in /mnt /auto/export /by-hand; do
            cp /tmp/pattern $folder/closed
            dd if=$folder/closed iflag=direct bs=1M | cmp - /tmp/pattern
        done
        systemd-run -p RequiresMountsFor=/mnt python3 -c "if 1:
            import time
            file = open('/mnt/open', 'wb', 0)
            file.write(open('/tmp/pattern', 'rb').read())
            open('/tmp/written', 'w')
            time.sleep(3600)"
        until [[ -e /tmp/written ]]; do sleep 1; done
        grep '^segment_bytes_read [0-9]\\{{8\\}}' /proc/fs/rpcrdma_kfi""")
    cluster.shut_down(client)
    assert IN_GOOD_ORDER in client.log
    assert CHECKSUM in cluster.run(cluster.server, "md5sum /export/open")


def test_diskless_root_awaits_a_late_fabric(cluster, diskless_root, roots):
    node = diskless_root
    node.write("/tmp/late/etc/systemd/system/cxi_rh@.service.d/late.conf",
               "[Service]\nExecStartPre=/usr/bin/sh -c 'until dmesg | grep -q"
               f" \"no kfabric\"; do sleep 5; done; sleep {LATE}'\n")
    node.write("/tmp/late/etc/systemd/network/00-keep-names.link",
               "[Match]\nOriginalName=*\n")
    # No option names our module. The last two add the retry handler.
    said = node.run(f"""
        mkdir /tmp/late/etc/systemd/system/initrd.target.wants
        ln -s ../cxi_rh@.service \
            /tmp/late/etc/systemd/system/initrd.target.wants/{RETRY_HANDLER}
        mount -t sysfs -o ro none /sys
        dracut --kver {node.kernel.release} --no-hostonly --no-compress \
            --no-early-microcode --nostrip --add network-legacy \
            --add-drivers virtio_console --kernel-cmdline \
            'root=nfs4:192.0.2.1:/diskless:proto=rdma rw
             ip=192.0.2.2:::24:client:eth0:none' \
            --include /tmp/late / \
            --install '/etc/systemd/system/cxi_rh@.service
                /usr/local/lib/fabric-nic bash' /initramfs""")
    assert "Including module: slingstone" in said
    no_disk = roots / "empty.img"
    no_disk.write_bytes(bytes(1 << 20))

    client = cluster.switch_on("client", no_disk,
                               own_initramfs=node.root / "initramfs")
    cluster.await_boot(client)
    cluster.run(client, f"""
        grep ' / nfs4 .*proto=rdma' /proc/mounts
        grep -x 77 /sys/module/rpcrdma_kfi/parameters/vni
        grep '^segment_bytes_written [0-9]\\{{7\\}}' /proc/fs/rpcrdma_kfi
        {PATTERN} >/run/pattern
        systemctl is-active {RETRY_HANDLER}""")
    client.start(f"""python3 -c "if 1:
        import subprocess
        file = open('/open', 'wb', 0)
        file.write(open('/run/pattern', 'rb').read())
        subprocess.run(['systemctl', 'stop', '{RETRY_HANDLER}'])
        " """.encode())
    cluster.wait(lambda: "fabric stops" in client.log, 300, "the handler")
    cluster.cut_power("client")
    assert CHECKSUM in cluster.run(cluster.server, "md5sum /diskless/open")


def test_listener_ends_before_the_fabric(cluster):
    """The last, as it takes the server away."""
    server = cluster.server
    cluster.run(server, "grep rdma_kfi /proc/fs/nfsd/portlist")
    cluster.shut_down(server)
    assert IN_GOOD_ORDER in server.log
