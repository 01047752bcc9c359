"""What only an RDMA device shows, on Soft-RoCE in the lab."""

import shutil
import subprocess

import pytest

from peers.nvme import NQN
from programs import REPO, released
from test_guests import SOFT_ROCE, Pair

pytestmark = pytest.mark.long
BROADCOM, MELLANOX = 0x14e4, 0x02c9


@pytest.fixture
def pair(rig, guests):
    """Without sanitizers, which slow polling and must be loaded first."""
    shutil.copy(released() / "slingstone", guests.share)
    for side in rig.sides:
        side(SOFT_ROCE)
    pair = Pair(rig, "rdma")
    yield pair
    if pair.job:
        pair.stop()
    for side in rig.sides:
        side("rdma link delete rxe0")


def test_hosts_share_an_endpoint(pair):
    pair.serve(f"--nqn {NQN} --volume mem:8M --volume mem:8M --allow-any-host"
               " --listen \"ofi://$SERVER?provider=verbs&share=4\"")
    pair.client(f"""
        uri=ofi://$SERVER/{NQN}
        sent() {{ cat /sys/class/net/eth0/statistics/tx_bytes; }}
        load() {{
            goal=$(($(sent) + (4 << 20)))
            /share/slingstone perf "$uri?nsid=2" --rw randrw --bs $1 \\
                --depth 4 --seconds 600 &
            until (($(sent) > goal)); do kill -0 $!; sleep 0.1; done
        }}
        round_trip() {{
            head -c 2000000 /dev/urandom >/run/data
            /share/slingstone copy --quiet /run/data $uri
            /share/slingstone copy --quiet --size 2000000 $uri - |
                cmp - /run/data
        }}

        # The frozen host keeps the endpoint open, through the other's death.
        load 1M; frozen=$!
        kill -STOP $frozen
        round_trip
        load 1M
        kill -KILL $!
        wait $! || (($? == 137))
        round_trip
        echo $frozen >/run/frozen""")
    # The killed host's buffers have come back.
    pair.server.until(
        "(($(/share/slingstone rpc /run/target.sock nvmf_subsystem_get_qpairs"
        f" '{{\"nqn\": \"{NQN}\"}}' | grep -c '\"qid\"') == 2))")
    pair.client("kill -KILL $(cat /run/frozen)")


@pytest.mark.parametrize("vendor", [BROADCOM, MELLANOX], ids=hex)
def test_a_nic_that_refuses_send_with_invalidate(pair, guests, vendor):
    """Under another vendor's name it must fail, or the stand-in is idle."""
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE",
                    REPO / "tests/block/models/broadcom_verbs.c",
                    "-o", guests.share / "broadcom_verbs.so"], check=True)
    pair.job = pair.server.start(
        f"echo $$ >/run/target.pid; VERBS_VENDOR={vendor}"
        " LD_PRELOAD=/share/broadcom_verbs.so exec /share/slingstone serve"
        f" --nqn {NQN} --volume mem:8M --listen rdma://$SERVER"
        " --allow-any-host")
    pair.rig.await_output(pair.job, "nvme connect")
    pair.client("modprobe nvme-rdma")
    if vendor != BROADCOM:
        pair.client(f"! nvme connect {pair.where} -n {NQN}")
        pair.rig.await_output(pair.job, "closing the connection")
        return
    pair.connect()
    pair.client("""
        head -c 1M /dev/urandom >/run/data
        dd if=/run/data of=/dev/nvme0n1 bs=1M oflag=direct status=none
        dd if=/dev/nvme0n1 bs=1M count=1 iflag=direct status=none |
            cmp - /run/data
        nvme disconnect-all""")
