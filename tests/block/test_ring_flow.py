"""cxi's flow control, which a full or a closing endpoint sets off."""

import contextlib
import os
import signal
import socket
import subprocess

import pytest

from peers.nvme import NQN, PATIENCE
from programs import sanitized, until
from ring_target import succeeds
from test_remote import Relay
from test_ring_sharing import crowd, domains, small_crowd

CREDITS = 16


@pytest.fixture
def flowing(ring, tmp_path):
    (tmp_path / "portals").mkdir()
    return lambda name, **settings: ring(
        name, STRICT_PORTALS=str(tmp_path / "portals"), **settings)


def tell(host, letter):
    """Returns how many of its commands have failed."""
    host.stdin.write(letter)
    host.stdin.flush()
    line = host.stdout.readline()
    assert line, host.stderr.read()
    return int(line)


@contextlib.contextmanager
def bursting(served, count=64, uri=None, **settings):
    with subprocess.Popen(
            [sanitized() / "tests/block/ring_burst", uri or served.uri,
             str(count)], text=True, env=served.hosts_environment() | settings,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE) as host:
        try:
            tell(host, "")
            yield host
        finally:
            host.kill()


@contextlib.contextmanager
def paused(target):
    target.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, target.process.pid, os.WSTOPPED | os.WNOWAIT)
    try:
        yield
    finally:
        target.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def without_credits(served):
    """A URI through which hosts pass for those of an earlier release."""
    def edit(data):
        if not data.startswith(b"SLNGRING"):
            return data
        return data[:12] + bytes([data[12] & ~CREDITS]) + data[13:]

    port = served.uri.split(":")[2].split("/")[0]
    with contextlib.closing(Relay(int(port))) as relay:
        relay.edit = edit
        yield f"ofi://127.0.0.1:{relay.port}/{NQN}"


def await_closing(host):
    host.stdin.close()
    assert any("closing a portal" in line for line in host.stderr)


@pytest.mark.long
@pytest.mark.parametrize("name", ["cxi-1", "cxi-2"])
def test_a_host_closes_with_commands_in_flight(flowing, name):
    served = flowing(name)
    with small_crowd(served, 1, first=32):
        for _ in range(4):
            with bursting(served, 255) as host:
                host.stdin.write("r")
                succeeds(host)


@pytest.mark.long
def test_a_target_that_wakes_sends_nothing_to_a_closing_host(flowing,
                                                             tmp_path):
    served, closing = flowing("cxi-2"), tmp_path / "closing"
    closing.touch()
    with bursting(served, STRICT_CLOSING=str(closing)) as host:
        with paused(served.target):
            tell(host, "w")
            await_closing(host)
        until(lambda: not served.queues())
        closing.unlink()
        assert host.wait(PATIENCE) == 0


def test_an_idle_host_sends_nothing_to_a_closing_target(flowing, tmp_path):
    closing = tmp_path / "closing"
    served = flowing("cxi-2", STRICT_CLOSING=str(closing))
    with bursting(served, STRICT_CLOSING="") as host:
        closing.touch()
        try:
            served.target.process.terminate()
            until(lambda: "closing a portal" in served.target.log)
            assert tell(host, "r") == 64
        finally:
            closing.unlink()
        succeeds(host)
    assert served.target.process.wait(PATIENCE) == 0


@pytest.mark.long
def test_an_address_that_cxi_has_blocked_gets_another_endpoint(flowing,
                                                               tmp_path):
    """The NIC delays a completion for longer than its host waits."""
    stall, closing = tmp_path / "stall", tmp_path / "closing"
    served = flowing("cxi-2", STRICT_STALL=str(stall), STRICT_REPORTED="1")
    with small_crowd(served, 1, first=32):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            address = {"STRICT_PORT": str(spare.getsockname()[1])}
        with bursting(served, 1, STRICT_CLOSING=str(closing), STRICT_STALL="",
                      **address) as host:
            before = served.operations()
            stall.write_text("64")
            closing.touch()
            tell(host, "w")
            until(lambda: served.operations() > before)
            await_closing(host)
            stall.unlink()
            until(lambda: "endpoint that has closed" in served.target.log)
            closing.unlink()
            assert host.wait(PATIENCE) == 0
        with bursting(served, **address) as host:
            assert tell(host, "w") == tell(host, "f") == 0


def burst_and_kill(served, hosts):
    with paused(served.target):
        for host in hosts:
            tell(host, "w")
        hosts[-1].kill()
        hosts[-1].wait()


def test_bursts_fit_while_the_target_is_paused(flowing):
    """Each host has its part of what 128 would have."""
    served = flowing("cxi-2", STRICT_OVERFLOW=str(2 * (24 << 20) // 128))
    with bursting(served) as survivor, bursting(served) as victim:
        burst_and_kill(served, [survivor, victim])
        assert tell(survivor, "f") == 0
        succeeds(survivor)
    served.target.stop()


def test_credits_come_back_while_no_command_ends(flowing, tmp_path):
    stall = tmp_path / "stall"
    served = flowing("cxi-2", STRICT_STALL=str(stall))
    stall.write_text(str(20 << 10))
    before = served.operations()
    with bursting(served, 32) as host:
        tell(host, "l")
        until(lambda: tell(host, "p") or served.operations() == before + 32)
        stall.unlink()
        assert tell(host, "f") == 0
        succeeds(host)


@pytest.mark.long
@pytest.mark.parametrize("name, fitting", [("cxi-1", 4), ("cxi-2", 11)])
def test_fewer_hosts_share_if_they_take_no_credits(flowing, name, fitting):
    """When the NIC has room for no more endpoints, they crowd together."""
    served = flowing(name, STRICT_PINS="1", STRICT_GROUPS="2",
                     more=["--buffers", "4M"])
    with without_credits(served) as uri, contextlib.ExitStack() as stack:
        first = 0
        for count, opened in (fitting, 1), (1, 2), (fitting, 2):
            stack.enter_context(crowd(
                sanitized() / "tests/block/ring_crowd", uri,
                served.hosts_environment(), count, first))
            first += count
            assert domains(served.target) == [opened]


@pytest.mark.long
def test_a_jammed_endpoint_is_given_up_and_never_closed(flowing):
    served = flowing("cxi-2", STRICT_OVERFLOW=str(256 << 10))
    with without_credits(served) as uri, \
            bursting(served, uri=uri) as survivor, \
            bursting(served, uri=uri) as victim:
        burst_and_kill(served, [survivor, victim])
        assert tell(survivor, "f")
        assert "has taken no message for" in served.target.log
        with small_crowd(served, 1):
            until(lambda: "leaving an endpoint open" in served.target.log)
    served.target.stop()
