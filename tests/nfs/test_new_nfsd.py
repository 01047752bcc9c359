"""What only recent kernels and their nfs-utils have."""

import shutil

import pytest

from labkit.host import cached
from labkit.suites import BACKPORTS, archive
from rig import Churn
from sites import exchange, fabric_carries

pytestmark = pytest.mark.long

THREADS = "$(awk '/^th / { print $2 }' /proc/net/rpc/nfsd)"


@pytest.fixture
def recent(rig, kernel):
    if kernel != "latest":
        pytest.skip("needs --kernel=latest, for its nfsdctl")
    yield
    rig.client("! mountpoint -q /mnt || umount /mnt")
    rig.server("nfsdctl threads --min-threads=0 8; lab-nfsd stop;"
               "lab-nfsd start")


def test_nfsdctl_lists_our_listener_and_stops_it(rig, recent):
    assert "rdma_kfi:0.0.0.0:20049" in rig.server("nfsdctl listener")
    rig.mount("3")
    rig.server("nfsdctl threads 0")
    assert rig.server("ss -Htln sport = 20049") == ""
    rig.server("lab-nfsd start")
    with fabric_carries(rig):
        exchange(rig)


@pytest.fixture
def stable_nfsdctl(guests):
    """Testing's nfsdctl can be too new for the kernel to accept."""
    def fetch(folder):
        with archive(BACKPORTS[0]) as packages:
            packages.unpack(["nfs-kernel-server"], folder)

    shutil.copy(cached("nfsdctl", "fetching Debian 13's nfsdctl", fetch)
                / "usr/sbin/nfsdctl", guests.share)
    return "/share/nfsdctl"


@pytest.mark.parametrize("address", ["0.0.0.0", "192.0.2.1"])
def test_ours_joins_the_listeners_that_nfsdctl_sets(
        rig, recent, stable_nfsdctl, address):
    listed = rig.server(f"""
        ctl={stable_nfsdctl}; lab-nfsd stop
        $ctl listener +tcp:{address}:2049; $ctl threads 4
        echo "rdma_kfi 20049" >/proc/fs/nfsd/portlist; $ctl listener""")
    assert f"tcp:{address}:2049" in listed
    assert f"rdma_kfi:{address}:20049" in listed
    rig.mount("3")
    with fabric_carries(rig):
        exchange(rig)


def test_threads_come_and_go_with_the_fabrics_load(rig, recent):
    rig.server("nfsdctl threads --min-threads=1 12")
    rig.mount("3")
    rig.server.until(f"(({THREADS} == 1))")
    churn = Churn(rig)
    rig.server.until(f"(({THREADS} >= 3))")
    churn.finish()
    rig.server.until(f"(({THREADS} == 1))")
    with fabric_carries(rig):
        exchange(rig)


def test_localio_bypasses_the_fabric_only_on_the_server(rig, kernel):
    if kernel != "small":
        pytest.skip("needs --kernel=small: Debian's kernels have no LOCALIO")
    rig.mount("3")
    with fabric_carries(rig):
        written = exchange(rig)

    # The client probes for LOCALIO in the background, and until then sends.
    rig.server("mount -o $MOUNT_OPTS,vers=3 $SERVER:/export /mnt")
    read = "dd if=/mnt/file bs=1M iflag=direct status=none"
    counter = "$(grep rma_write_bytes /proc/fs/rpcrdma_kfi)"
    rig.server.until(f"was={counter}; {read} >/dev/null;"
                     f"[[ $was == {counter} ]]")
    before = rig.server.counters()
    with fabric_carries(rig, 0, 0):
        assert rig.server(f"{read} | tee /mnt/copy | sha256sum") == written
    assert (rig.server.counters() - before)["messages_received"] > 0
    assert rig.server("sha256sum </export/copy") == written
    rig.server("umount /mnt; until rmmod xprtrdma_kfi; do sleep 0.1; done")
