"""What only an RDMA device shows, on Soft-RoCE in the lab."""

import shutil
import subprocess

import pytest

from fabrics import guest_program
from peers.nvme import NQN
from programs import REPO, released
from test_guests import SOFT_ROCE, Pair

pytestmark = pytest.mark.long
BROADCOM, MELLANOX = 0x14e4, 0x02c9
OFI = f"ofi://$SERVER/{NQN}"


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


@pytest.fixture(params=["1", "2"])
def program(guests, request):
    return guest_program(guests.share, request.param)


def serve_rings(pair, program):
    pair.job = pair.server.start(
        f"echo $$ >/run/target.pid; exec {program} serve --nqn {NQN} --volume"
        " mem:8M --listen ofi://$SERVER?provider=verbs --allow-any-host")
    pair.rig.await_output(pair.job, "slingstone attach")


def busy_host(pair, command):
    job = pair.client.start(f"""
        sent() {{ cat /sys/class/net/eth0/statistics/tx_bytes; }}
        goal=$(($(sent) + (1 << 20)))
        {command} --seconds 600 &
        echo $! >/run/host.pid
        until (($(sent) > goal)); do kill -0 $!; sleep 0.1; done
        echo busy
        wait $!""")
    pair.rig.await_output(job, "busy")
    return job


def test_hosts_die_in_the_middle_of_a_message(pair, program):
    """On a slow link, one is nearly always half sent."""
    serve_rings(pair, program)
    pair.client("tc qdisc add dev eth0 root tbf rate 16mbit burst 8k limit 4m")
    try:
        for load in 3 * [f"{OFI} --bs 8k", f"{OFI}?tagged --bs 128k"]:
            host = busy_host(pair,
                             f"{program} perf {load} --rw write --depth 64")
            pair.client("kill -KILL $(cat /run/host.pid)")
            assert pair.rig.cluster.finish(host, 300) == 137
    finally:
        pair.client("tc qdisc del dev eth0 root")
    pair.client(f"""
        for size in 16384 16896 1000000; do
            head -c $size /dev/urandom >/run/data
            {program} copy --quiet /run/data {OFI}?tagged
            {program} copy --quiet --size $size {OFI}?tagged - |
                cmp - /run/data
        done""")
    pair.stop()


def test_both_sides_close_while_messages_arrive(pair, program):
    for _ in range(8):
        serve_rings(pair, program)
        host = busy_host(
            pair, f"{program} perf {OFI} --rw randrw --bs 4k --depth 128")
        pair.stop()
        assert pair.rig.cluster.finish(host, 300) == 1, host.text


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
