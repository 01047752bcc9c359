"""Hosts that share an endpoint of an ofi:// target."""

import collections
import contextlib
import re
import signal
import subprocess
from pathlib import Path

import pytest

from fabrics import plain_strict, way
from peers.nvme import NQN
from programs import REPO, refusal, released, sanitized, slingstone, until
from ring_target import OTHER_HOST, succeeds
from test_remote import Relay

MIB = 1 << 20
SHARING = [pytest.param("tcp+share=4-1", marks=pytest.mark.long),
           "tcp+share=4-2", "cxi-2"]
NICS = "cxi0,cxi1,cxi2,cxi3"


@contextlib.contextmanager
def crowd(program, uri, environment, count, first=0):
    """Hosts that have verified their data, and do so again at the end."""
    with subprocess.Popen([program, uri, str(first), str(count)], text=True,
                          env=environment, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as hosts:
        try:
            assert hosts.stdout.readline(), hosts.stderr.read()
            yield hosts
            succeeds(hosts)
        finally:
            hosts.kill()


def small_crowd(served, count, first=0):
    return crowd(sanitized() / "tests/block/ring_crowd", served.uri,
                 served.hosts_environment(), count, first)


def domains(target):
    """How many the target has opened on each NIC, besides its trial."""
    opened = collections.Counter(re.findall(r"opened a domain on (.*)",
                                            target.log))
    return sorted(count - 1 for count in opened.values())


def test_hosts_share_domains_on_every_nic(ring):
    served = ring("cxi+share=4-2", STRICT_NICS="cxi0,cxi1", STRICT_PINS="1",
                  STRICT_GROUPS="2", more=["--buffers", "4M"])
    served.operations()
    descriptors = served.descriptors()
    with small_crowd(served, 8):
        assert domains(served.target) == [1, 1]
        with small_crowd(served, 8, first=8):
            assert domains(served.target) == [2, 2]
            assert "cannot open its domain: No space" in refusal(
                "perf", served.uri, env=served.hosts_environment())
    until(lambda: served.descriptors() <= descriptors)
    served.run("ring_user", "buffers", served.uri)


@pytest.mark.parametrize("name", SHARING)
def test_no_host_passes_for_another(ring, name):
    served = ring(name)
    served.run("ring_forger", served.uri.split(":")[2].split("/")[0])


@pytest.mark.parametrize("name", SHARING)
def test_frozen_and_killed_hosts_hold_no_neighbour_up(ring, name):
    served = ring(name, "mem:4M", "mem:4M")
    served.operations()
    descriptors = served.descriptors()
    with small_crowd(served, 1):
        for kind in "read", "write":
            with served.load(kind=kind, query=OTHER_HOST + "&nsid=2") as host:
                host.send_signal(signal.SIGSTOP)
                served.run("ring_user", "buffers", served.uri)
            until(lambda: not served.queues(OTHER_HOST))
        # Their buffers have come back, although the endpoint is still open.
        until(lambda: len(served.target.rpc(
            "nvmf_subsystem_get_qpairs", nqn=NQN)) == 3)
    until(lambda: served.descriptors() <= descriptors)


@contextlib.contextmanager
def stalled_hosts(served, stall, count):
    """Each asks for 255 transfers that never end, and is then killed."""
    stall.write_text("20480")
    before = served.operations()
    with served.command("slingstone", "perf", f"{served.uri}?{OTHER_HOST}",
                        "--bs", "20k", "--depth", 255, "--jobs", count,
                        "--seconds", 600) as hosts:
        try:
            until(lambda: served.operations() >= before + 255 * count
                  or hosts.poll())
            assert hosts.poll() is None, hosts.stderr.read()
            yield
        finally:
            hosts.kill()
    until(lambda: not served.queues(OTHER_HOST))


def test_stalled_hosts_leave_room_in_the_nic_s_queue(ring, tmp_path):
    served = ring("cxi+share=32-2", STRICT_STALL=str(tmp_path / "stall"),
                  more=["--buffers", "128M"])
    with stalled_hosts(served, tmp_path / "stall", 5):
        served.run("ring_user", "buffers", served.uri)
        (tmp_path / "stall").unlink()


def test_a_close_that_gives_up_on_messages_stops_nobody(ring, tmp_path):
    """The stand-in aborts if their memory could be used again."""
    served = ring("cxi+tagged-2", STRICT_STALL=str(tmp_path / "stall"))
    with small_crowd(served, 1):
        with stalled_hosts(served, tmp_path / "stall", 1):
            pass
        until(lambda: len(served.target.rpc(
            "nvmf_subsystem_get_qpairs", nqn=NQN)) == 3)
    until(lambda: "waiting for transfers to end" in served.target.log)
    served.run("ring_user", "buffers", served.uri)
    served.target.stop()


def test_a_host_keeps_its_buffers_from_a_close_that_gives_up(ring, tmp_path):
    served = ring("cxi+tagged-2")
    (tmp_path / "stall").write_text(str(256 << 10))
    served.environment["STRICT_STALL"] = str(tmp_path / "stall")
    served.run("ring_user", "give_up", served.uri)


@pytest.mark.long
def test_an_endpoint_that_busy_hosts_have_left_is_replaced(ring, tmp_path):
    served = ring("cxi+tagged-2", STRICT_STALL=str(tmp_path / "stall"),
                  STRICT_PINS="1", STRICT_GROUPS="2",
                  more=["--buffers", "512M"])
    with small_crowd(served, 1):
        with stalled_hosts(served, tmp_path / "stall", 32):
            assert domains(served.target) == [1]
        (tmp_path / "stall").unlink()
        with small_crowd(served, 1, first=1):
            assert domains(served.target) == [2]


def without_tagged_flag(data):
    if not data.startswith(b"SLNGRING"):
        return data
    return data[:12] + bytes([data[12] & ~2]) + data[13:]


@pytest.mark.parametrize("share", [1, 4])
def test_a_host_that_promised_rma_gets_no_tagged_reads(ring, share, tmp_path):
    """If it died, their sends could fill a shared endpoint for good."""
    served, data = ring(f"tcp+share={share}-2"), b"slingers" * 8192
    port = served.uri.split(":")[2].split("/")[0]
    with contextlib.closing(Relay(int(port))) as relay:
        relay.edit = without_tagged_flag
        uri = f"ofi://127.0.0.1:{relay.port}/{NQN}?tagged"
        slingstone("copy", "-", uri, input=data, env=served.environment)
        read = ["copy", "--size", len(data), uri, tmp_path / "out"]
        if share > 1:
            assert "0x11" in refusal(*read, env=served.environment)
            read[3] = served.uri
        slingstone(*read, env=served.environment)
    assert (tmp_path / "out").read_bytes() == data


def test_share_is_for_listeners_whose_provider_can(ring):
    assert "an option for listeners" in refusal(
        "perf", ring("tcp-1").uri + "?share=2")
    assert "at most 1 with the provider shm" in refusal(
        "serve", "--nqn", NQN, "--volume", "mem:1M", "--listen",
        "ofi://127.0.0.1:0?provider=shm&share=2")


def resident(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10


@pytest.mark.long
@pytest.mark.parametrize("name", ["cxi-2", "tcp+share=32-2"])
def test_a_thousand_hosts(serve, tmp_path, name):
    """Without sanitizers, which would add to the memory."""
    listen, environment = way(name, plain_strict(tmp_path))
    environment["STRICT_NICS"] = NICS
    subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", f"-I{REPO}/src",
                    f"-I{REPO}/include", REPO / "tests/block/ring_crowd.c",
                    f"-L{released()}", f"-Wl,-rpath,{released()}",
                    "-lslingstone", "-o", tmp_path / "crowd"], check=True)
    # Each endpoint of tcp would otherwise take 17 MiB, which the hosts cannot
    # spare, and which is no part of what the stand-in stands for.
    frugal = environment | {"FI_TCP_MAX_RX_SIZE": "256"}
    target = serve("mem:64M", build=released,
                   more=["--listen", listen],
                   env=frugal | {"STRICT_PINS": "1"} if name == "cxi-2"
                   else environment)
    [uri], before = target.ring_uris, resident(target.process)
    with contextlib.ExitStack() as stack:
        for first in range(0, 1000, 250):
            stack.enter_context(crowd(tmp_path / "crowd", uri, frugal, 250,
                                      first))
        assert len(target.rpc("nvmf_subsystem_get_controllers",
                              nqn=NQN)) == 1000
    each = (resident(target.process) - before) / 1000 / MIB
    print(f"{name}: {each:.2f} MiB for each host")
    assert each <= 4
    assert name != "cxi-2" or domains(target) == [2] * 4
    assert "closing" not in target.log
