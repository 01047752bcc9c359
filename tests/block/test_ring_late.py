"""Messages that cxi is still moving when their host has gone."""

import contextlib
import re
import subprocess
from pathlib import Path

import pytest

from peers.nvme import PATIENCE
from programs import sanitized, until
from ring_target import OTHER_HOST, succeeds
from test_ring_sharing import small_crowd, stalled_hosts

NIC_PATIENCE = 60
BLIND_CANCEL = "cancelled a receive that it is filling"


def protection(target, address):
    """As in `rw-p`, or None if nothing is mapped there."""
    maps = Path(f"/proc/{target.process.pid}/maps").read_text()
    for start, end, bits in re.findall(r"^(\w+)-(\w+) (\S+)", maps, re.M):
        if int(start, 16) <= address < int(end, 16):
            return bits
    return None


def copies(target):
    """How many regions of 1 MiB it has registered."""
    return (target.log.count("has registered 1048576 bytes")
            - target.log.count("has deregistered 1048576 bytes"))


def logged_address(target, words):
    return int(until(lambda: re.search(rf"{words} (\w+)\n", target.log))[1],
               16)


@contextlib.contextmanager
def fetch_from_a_dead_host(ring, name, eager, tmp_path):
    """A neighbour keeps the endpoint open. The fetch ends with the file."""
    fetch = tmp_path / "fetch"
    served = ring(name, STRICT_FETCH=str(fetch), STRICT_EAGER=str(eager))
    with small_crowd(served, 1):
        fetch.write_text(str(64 + 3072))
        with served.command("slingstone", "perf", f"{served.uri}?{OTHER_HOST}",
                            "--rw", "write", "--bs", "3k", "--depth", 1,
                            "--seconds", 600) as host:
            try:
                address = logged_address(served.target, "fetching a batch to")
            finally:
                host.kill()
        until(lambda: not served.queues(OTHER_HOST))
        yield served, fetch, address


@pytest.mark.parametrize("name, eager", [
    ("cxi-1", 0), ("cxi-2", 0),
    pytest.param("cxi-2.1", 2048, marks=pytest.mark.long)])
def test_a_late_batch_lands_in_its_own_pages(ring, name, eager, tmp_path):
    """The stand-in aborts if they are no longer registered."""
    with fetch_from_a_dead_host(ring, name, eager, tmp_path) as (
            served, fetch, _):
        with small_crowd(served, 1, first=1):
            fetch.unlink()
            until(lambda: "has fetched a batch" in served.target.log)
    assert BLIND_CANCEL not in served.target.log


@pytest.mark.long
@pytest.mark.parametrize("eager", [0, 2048])
def test_pages_outlast_a_fetch_that_outlasts_the_wait(ring, eager, tmp_path):
    """With no eager bytes, the target cannot know of the fetch."""
    with fetch_from_a_dead_host(ring, "cxi-1", eager, tmp_path) as (
            served, fetch, address):
        target = served.target
        until(lambda: target.log.count("has cancelled") == (3 if eager else 4),
              NIC_PATIENCE + PATIENCE, pause=0.5)
        served.queues()
        fetch.unlink()
        until(lambda: "has fetched a batch" in target.log)
        assert (BLIND_CANCEL in target.log) == (not eager)
        until(lambda: not protection(target, address), NIC_PATIENCE + PATIENCE,
              pause=0.5)


@pytest.mark.long
def test_addresses_come_back_from_a_close_that_gave_up(ring, tmp_path):
    served = ring("cxi+tagged-2", STRICT_STALL=str(tmp_path / "stall"))
    with stalled_hosts(served, tmp_path / "stall", 1):
        pass
    address = logged_address(served.target, "given up on the message at")
    until(lambda: protection(served.target, address) == "---p")

    def is_back_after_a_visit():
        with small_crowd(served, 1):
            return protection(served.target, address) != "---p"

    assert not is_back_after_a_visit()
    until(is_back_after_a_visit, NIC_PATIENCE + PATIENCE, pause=5)


@pytest.mark.long
@pytest.mark.parametrize("name", ["cxi+tagged-1", "cxi+tagged-2"])
def test_a_host_waits_for_a_fetch_into_device_memory(ring, name, tmp_path):
    served, fetch = ring(name), tmp_path / "fetch"
    fetch.write_text(str(256 << 10))
    with subprocess.Popen(
            [sanitized() / "tests/block/ring_user", "give_up_on_device",
             served.uri + "?hmem"], text=True, stderr=subprocess.PIPE,
            env=served.environment | {"STRICT_FETCH": str(fetch)}) as host:
        try:
            assert any("is fetching" in line for line in host.stderr)
            until(lambda: not served.queues())
            with pytest.raises(subprocess.TimeoutExpired):
                host.wait(2)
        finally:
            fetch.unlink()
        assert any("has fetched" in line for line in host.stderr)
        succeeds(host)


@pytest.mark.long
@pytest.mark.parametrize("name", ["cxi+tagged-1", "cxi+tagged-2"])
def test_a_dead_host_s_tagged_writes_are_cancelled(ring, name, tmp_path):
    """A neighbour keeps the endpoint open."""
    served = ring(name, STRICT_FETCH=str(tmp_path / "fetch"))
    (tmp_path / "stall").write_text(str(1 << 20))
    with small_crowd(served, 1):
        served.environment["STRICT_STALL"] = str(tmp_path / "stall")
        before = copies(served.target)
        with served.command("slingstone", "perf", f"{served.uri}?{OTHER_HOST}",
                            "--rw", "write", "--bs", "1M", "--depth", 4,
                            "--seconds", 600) as host:
            try:
                until(lambda: copies(served.target) >= before + 4)
            finally:
                host.kill()
        waits = 0 if name.endswith("2") else 2
        until(lambda: copies(served.target) <= before,
              waits * NIC_PATIENCE + PATIENCE, pause=0.2)
