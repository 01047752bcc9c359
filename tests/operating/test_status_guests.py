"""nfs status and metrics, on real mounts."""

import json

import pytest

from exposition import read_metrics
from findings import install
from rig import MIB

pytestmark = pytest.mark.long

SOFT_ROCE = """
modprobe --config=/dev/null -a rdma_rxe rpcrdma
rdma link add rxe0 type rxe netdev eth0"""


@pytest.fixture
def rig(guests, rig, kernel):
    return install(guests, rig)


def status(side):
    return json.loads(side("slingstone nfs status --json --interval 0.1"))


def transports(side):
    return {mount["mountpoint"]: mount["transport"]
            for mount in status(side)["mounts"]}


def mount(rig, folder, options, server="$SERVER"):
    rig.client(f"mkdir -p '{folder}';"
               f"mount -o {options} {server}:/export '{folder}'")


def test_watched_rates_add_up_to_what_moved(rig):
    rig.mount("3")
    watches = [side.start("""
        slingstone nfs status --json --watch --interval 0.3 &
        until [[ -e /tmp/enough ]]; do sleep 0.1; done
        rm /tmp/enough; kill $!""") for side in rig.sides]
    for watch in watches:
        rig.await_output(watch, "\n")
    rig.client("dd if=/dev/zero of=/mnt/file bs=1M count=8 oflag=direct;"
               "dd if=/mnt/file of=/dev/null bs=16k count=128 iflag=direct")
    for side, watch, out, back in zip(rig.sides, watches, ["out", "in"],
                                      ["in", "out"]):
        seen = watch.text.count("\n")
        rig.cluster.wait(lambda: watch.text.count("\n") > seen + 2,
                         rig.patience, "more intervals")
        side("touch /tmp/enough")
        samples = [json.loads(line)
                   for line in rig.finish(watch).split("\n")[:-1]]

        def total(rate):
            return sum(sample["connections"][0][rate] * sample["interval_s"]
                       for sample in samples)

        assert total(f"bytes_{out}_per_s") == pytest.approx(8 * MIB, rel=0.05)
        assert total(f"bytes_{back}_per_s") == pytest.approx(2 * MIB, rel=0.05)
        assert 135 < total("rpcs_per_s") < 170
        [last] = samples[-1]["connections"]
        assert (last["role"], last["device"], last["vni"]) == (
            side.name, "cxi0", 255)
        assert last["latency_us"] is None and last["lifetime_latency_us"] > 0


def test_tables_and_metrics_agree_with_the_kernel(rig):
    rig.mount("4.2", "nconnect=2")
    rig.client("echo 8 >/sys/module/kfi_soft/parameters/busy_one_in;"
               "dd if=/dev/zero of=/mnt/file bs=1M count=16 oflag=direct;"
               "echo 0 >/sys/module/kfi_soft/parameters/busy_one_in")
    text = rig.client("slingstone nfs status --interval 0.1")
    print(text)
    lines = [line.split() for line in text.splitlines()]
    rows = [line for line in lines if line[1:3] == ["client", "open"]]
    assert [row[3:6] for row in rows] == [
        ["192.0.2.1:20049", "cxi0", "255"]] * 2
    assert sum(int(row[-2]) for row in rows) > 0  # retries
    assert lines[-1][:4] == ["/mnt", "192.0.2.1:/export", "4.2", "kfabric"]

    metrics = read_metrics(rig.client("slingstone metrics --connections"))
    assert metrics["mount_written_bytes_total"][0][1] == 16 * MIB
    assert sum(value for _, value
               in metrics["connection_bulk_sent_bytes_total"]) == 16 * MIB
    assert metrics["segment_bytes_read_total"] == [
        ({}, rig.client.counters()["segment_bytes_read"])]
    assert read_metrics(rig.server("slingstone metrics"))["connections"] == [
        ({"role": "server", "state": "open", "device": "cxi0"}, 2)]

    text = rig.client("setpriv --reuid 65534 slingstone nfs status"
                      " --interval 0.1")
    assert "Only root" in text and " kfabric " in text


def test_a_mount_that_fell_back_to_tcp_is_shown(rig):
    mount(rig, "/tmp/over tcp", "vers=4.2,proto=tcp")
    rig.client("echo $SERVER:/export /mnt nfs vers=4.2,$MOUNT_OPTS"
               " >/etc/fstab; mount /mnt")
    shown = transports(rig.client)
    text = rig.client("slingstone nfs status --interval 0.1;"
                      ": >/etc/fstab; umount '/tmp/over tcp'")
    assert shown == {"/tmp/over tcp": "tcp", "/mnt": "tcp"}
    assert text.count("tcp (fstab asks for rdma)") == 1


def test_verbs_is_told_from_kfabric(guests, own_rig):
    rig = install(guests, own_rig)
    rig.server(f"{SOFT_ROCE}; echo rdma 20049 >/proc/fs/nfsd/portlist")
    rig.client.unload()
    rig.client(f"{SOFT_ROCE}; modprobe kfi_soft;"
               "modprobe xprtrdma_kfi excluded_subnets=192.0.2.78/32")
    mount(rig, "/mnt", "vers=3,$MOUNT_OPTS")
    mount(rig, "/stock", "vers=3,$MOUNT_OPTS", "192.0.2.78")
    assert transports(rig.client) == {"/mnt": "kfabric", "/stock": "verbs"}
