"""Faults that the NIC's stand-in injects change no byte and fail no call.

FAULT_SEED in the environment chooses other faults, or replays a failure.
"""

import os
import re
import time

import pytest

from rig import MIB, PROVIDER_PARAMETERS, Churn, paced, python, soft_only

SEED = int(os.environ.get("FAULT_SEED", 1))
# Less than an RPC's timeout, which would hide a lost wake-up.
HANG_SECONDS = 50


def injected(rig):
    """How many of each kind so far, on both sides together."""
    client, server = (side.counters() for side in rig.sides)
    return {name: client[name] + server[name]
            for name in client if name.startswith("nic_fault_")}


def cached_replies(rig):
    """Calls that came again, and that nfsd answered without executing."""
    return int(rig.server("awk '/^rc / { print $2 }' /proc/net/rpc/nfsd"))


@pytest.mark.parametrize("version, faults", [
    ("4.2", 30), pytest.param("3", 1000, marks=pytest.mark.long),
    pytest.param("4.2", 1000, marks=pytest.mark.long)])
def test_faults_change_nothing(rig, version, faults):
    """A run of 1,000 goes on until it has met every kind."""
    print(f"FAULT_SEED={SEED}")
    rig.mount(version)
    churn = Churn(rig, SEED)
    before, cached = injected(rig), cached_replies(rig)
    rig.reorder()
    for number, side in enumerate(rig.sides):
        side.inject(f"all,one_in=250,seed={2 * SEED + number}")

    counts, moved_at = [0], time.monotonic()
    while sum(counts) < faults or (faults == 1000 and not all(counts)):
        rig.client("sleep 5")
        churn.check()
        earlier = counts
        counts = [count - before[name]
                  for name, count in injected(rig).items()]
        print(sum(counts), end=" ", flush=True)
        if counts != earlier:
            moved_at = time.monotonic()
        assert time.monotonic() - moved_at < HANG_SECONDS, rig.client(
            "cat /proc/fs/rpcrdma_kfi_*; ps -eo stat,wchan:32,cmd")
    for side in rig.sides:
        side.inject("none")
    churn.finish()
    if version == "3":  # 4.2 replays from its session instead
        assert cached_replies(rig) > cached
    rig.assert_no_leak()


@pytest.mark.long
@soft_only("kfi_cxi sizes its own queues")
def test_tiny_queues(rig):
    """Even a READ's write and reply do not fit the queue together."""
    rig.mount()
    before = [side.counters() for side in rig.sides]
    rig.set_provider("queue_limit", 1)
    Churn(rig).finish()
    client, server = (side.counters() - earlier
                      for side, earlier in zip(rig.sides, before))
    # A client posts its calls one at a time, and so fills no queue.
    assert server["busy_retries"] > 0
    assert client["connections_closed"] == server["connections_closed"] == 0


@pytest.mark.long
def test_a_seed_replays(rig):
    def faults(plan):
        rig.client("dmesg -C")
        rig.client.inject(f"{plan},one_in=8,ms=2")
        rig.client("dd if=/dev/zero of=/mnt/file bs=4k count=100 oflag=direct")
        logged = re.findall(r"fault (\w+) at operation (\d+)",
                            rig.client("dmesg"))
        return sorted((kind, int(number)) for kind, number in logged
                      if int(number) <= 100)

    rig.mount("3")
    first = faults("slow,delayed,seed=5")
    assert {kind for kind, _ in first} == {"slow", "delayed"}
    assert faults("slow,delayed,seed=5") == first
    assert faults("slow,delayed,seed=6") != first
    assert faults("slow,seed=5") == [f for f in first if f[0] == "slow"]


def test_bad_plan_is_refused(rig):
    rig.client.inject("stall,limit=0")
    for plan in "stal", "all,one_in=0", "all,seed=x", "all,rate=3", "all,":
        assert "Invalid argument" in rig.client(
            f"! echo {plan} 2>&1 >{PROVIDER_PARAMETERS}/faults")
    assert rig.client(f"cat {PROVIDER_PARAMETERS}/faults") == "stall,limit=0\n"


@pytest.mark.long
def test_late_write_from_a_closed_connection_hits_nothing(rig):
    """It lands while a later connection has the same handles exposed."""
    rig.server(python(f"""
for name in "ab":
    open("/export/" + name, "w").write(name * {MIB})"""))
    read = ("dd if=/mnt/{0} iflag=direct bs=1M count=1 status=none"
            " | tr -d {0} | wc -c")
    rig.mount("3")
    rig.client("stat /mnt/a /mnt/b")
    rig.disconnect()
    rig.client.assert_holds_nothing()
    before = rig.client.counters()
    rig.server.inject(f"late,min_bytes={MIB},limit=1,ms=600000")
    assert rig.client(read.format("a")) == "0\n"
    assert (rig.client.counters() - before)["connections_closed"] == 1

    # The next call is held back, so its segment waits, exposed.
    rig.disconnect()
    opened = rig.client.start(paced(f"""
import verify_io
file = verify_io.Direct("/mnt/b")
pause("opened")
assert file.read(0, {MIB}, 0) == b"b" * {MIB}"""))
    rig.await_output(opened, "opened")
    before = rig.client.counters()
    rig.client.inject("slow,limit=1,ms=600000")
    rig.resume("opened")
    rig.client.await_more("segments_exposed", before)
    rig.server.inject("none")
    rig.client("sleep 2")
    moved = rig.client.counters() - before
    assert moved["nic_unmatched"] == 1
    assert moved["segment_bytes_written"] == 0
    rig.client.inject("none")
    rig.finish(opened)
