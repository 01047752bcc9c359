"""Counters, the provider's among them, show how the payload travelled."""

import re

import pytest

from rig import MIB, every_version, paced

COUNT = 8


def measure(rig, action, length):
    """What COUNT direct reads or writes add to each side's counters."""
    rig.server("head -c 8M /dev/urandom >/export/file")
    job = rig.client.start(paced(f"""
import verify_io
file = verify_io.Direct("/mnt/file")
pause("opened")
for index in range({COUNT}):
    file.{action}(index * {length},
                  {length} if "{action}" == "read" else bytes({length}), 0)
pause("done")"""))
    readings = []
    for step in "opened", "done":
        rig.await_output(job, step)
        rig.client("sleep 0.5")  # a transmit counts once it is acknowledged
        readings.append([side.counters() for side in rig.sides])
        rig.resume(step)
    rig.finish(job)
    return [after - before for before, after in zip(*readings)]


@every_version
@pytest.mark.parametrize("action, rma, target", [
    ("read", "write", "written"), ("write", "read", "read")])
def test_large_io_is_one_rma_and_no_copy(rig, version, action, rma, target):
    rig.mount(version)
    client, server = measure(rig, action, MIB)
    assert server[f"soft_rma_{rma}s"] == COUNT
    assert server[f"soft_rma_{rma}_bytes"] == COUNT * MIB
    assert client[f"segment_bytes_{target}"] == COUNT * MIB
    assert client["soft_tagged_receives"] == COUNT
    for side in client, server:
        # Headers only. A lease renewal or an echo may fall in between.
        assert side["bytes_copied"] < COUNT * 1024
        assert side["soft_send_bytes"] < COUNT * 1024
        assert side["control_bytes_sent"] == 0


@pytest.mark.parametrize("version", ["3", "4.2"])
@pytest.mark.parametrize("action", ["read", "write"])
def test_16k_travels_inline(rig, version, action):
    rig.mount(version)
    client, server = measure(rig, action, 16384)
    sender = server if action == "read" else client
    assert sender["soft_send_bytes"] > COUNT * 16384
    assert client["soft_tagged_receives"] == 0
    assert server["soft_rma_reads"] == server["soft_rma_writes"] == 0


def test_control_socket_carries_only_the_handshake(rig):
    """By TCP's own count, not ours."""
    rig.mount()
    rig.client("head -c 8M /dev/urandom >/mnt/file; sync;"
               "dd if=/mnt/file of=/dev/null bs=1M iflag=direct")
    sockets = rig.client("ss -Htin state established"
                         " '( dport = 20049 or dport = 2049 )'")
    assert re.findall(r":(20049|2049)\b", sockets) == ["20049"]
    assert re.findall(r"bytes_(?:sent|received):(\d+)", sockets) == ["60"] * 2


def test_mountstats_understands_us(rig):
    rig.mount()
    rig.client("dd if=/dev/zero of=/mnt/file bs=1M count=3 oflag=direct")
    line = rig.client("grep xprt: /proc/self/mountstats").split()
    assert line[1] == "rdma" and len(line[2:]) == 27
    assert line[12] == "3"  # Read chunks
    assert re.search(r"WRITE:\s+3 ops", rig.client("mountstats /mnt"))
