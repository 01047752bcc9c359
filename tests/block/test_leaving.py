"""A gateway that sends a host away leaves no write of it running."""

import concurrent.futures
import contextlib
import socket
import time

import pytest

from peers import nvme
from chains import node, offer, start_write
from peers.nvme import HOST, NQN, blocks
from programs import until
from test_fences import NEW, OLD
from test_remote import back, path, relay, uri

__all__ = ["back", "node", "relay"]

TCP_ESTABLISHED = b"\x01"
WAYS = {
    "signal": lambda gateway: gateway.stop(),
    "listener": lambda gateway: gateway.rpc(
        "nvmf_subsystem_remove_listener", nqn=NQN,
        listen_address=path(gateway.port)),
    "host": lambda gateway: gateway.rpc(
        "nvmf_subsystem_remove_host", nqn=NQN, host=HOST)}


class DelayedWrite:
    """A write that is held on its way from a gateway to the back end."""

    def __init__(self, relay, queue):
        self.data = None
        queue.read(0, 1)
        relay.edit = self.hold
        self.id = start_write(queue, 0, OLD)
        until(lambda: self.data)
        self.ends = list(relay.peers)[-2:]  # those of the I/O queue

    def hold(self, data):
        if OLD not in data:
            return data
        self.data = data
        return b""

    def can_land(self):
        with contextlib.suppress(OSError):
            return TCP_ESTABLISHED == self.ends[0].getsockopt(
                socket.IPPROTO_TCP, socket.TCP_INFO, 1)

    def release(self):
        with contextlib.suppress(OSError):
            self.ends[1].sendall(self.data)


@pytest.fixture
def gateway(node, relay):
    return node("gateway", *offer(NQN, uri(relay.port)), "--allow-host", HOST)


@contextlib.contextmanager
def leaving(gateway, way):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(WAYS[way], gateway)
        yield
        call.result()


@pytest.mark.parametrize("way", [
    "signal", *(pytest.param(way, marks=pytest.mark.long)
                for way in ("listener", "host"))])
def test_an_old_write_cannot_land_after_failover(node, back, relay, gateway,
                                                 way):
    other = node("other", *offer(NQN, uri(back.port))).controller().io()
    other.read(0, 1)
    admin = gateway.controller()
    old = DelayedWrite(relay, admin.io())
    with leaving(gateway, way):
        assert admin.closed()
        can_land = old.can_land()
        other.write(0, NEW)
        if can_land:
            old.release()
    assert other.read(0, 1) == NEW
    assert not can_land
    gateway.stop()


def turns_hosts_away(gateway):
    with contextlib.suppress(OSError, EOFError):
        with (queue := nvme.Queue(gateway.port)).socket:
            return queue.connect().status
    return True


@pytest.mark.parametrize("way", WAYS)
def test_a_running_write_is_answered_and_no_other_begins(back, relay, gateway,
                                                         way):
    queue = gateway.controller().io()
    old, began = DelayedWrite(relay, queue), time.monotonic()
    with leaving(gateway, way):
        until(lambda: turns_hosts_away(gateway))
        with contextlib.suppress(OSError, EOFError):
            queue.start(nvme.WRITE, 1, blocks(1, 1), NEW, inline=True)
            old.release()
            while True:
                queue.step()
    answers = {cid: answer.status for cid, answer in queue.answers.items()}
    # On a slow machine the gateway may have given the write up, after 1 s.
    assert answers == {old.id: 0} or (
        not answers and time.monotonic() > began + 1)
    assert NEW not in (back.folder / "disk").read_bytes()
    gateway.stop()
