"""A caller's flush beside one that a team sends by itself.

A target may report lost writes to only one flush. If the team's own flush gets
that report, the caller's must not succeed before the team has heard of it.
"""

import contextlib
import errno
import queue
import socket
import struct
import threading

import pytest

from peers import nvme
from peers.nvme import NQN, PATIENCE, Wire
from test_team import team

__all__ = ["team"]

WRITE_FAULT = 0x280


class FlushHolder:
    """Stands before a target, and leaves each Flush for the test to answer.

    It answers Write Zeroes by itself, to spare the disk.
    """

    def __init__(self, port):
        self.port, self.held, self.is_holding = port, queue.Queue(), True
        self.sending = threading.Lock()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.uri = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}/{NQN}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                host = Wire(self.listener.accept()[0])
                target = nvme.Queue(self.port, greet=False)
                for ends in (host, target), (target, host):
                    threading.Thread(target=self.forward, args=ends,
                                     daemon=True).start()

    def forward(self, source, sink):
        qid = 0
        with contextlib.suppress(OSError, EOFError):
            while True:
                raw = source.take(8)
                raw += source.take(struct.unpack_from("<I", raw, 4)[0] - 8)
                opcode = raw[8] if raw[0] == nvme.CAPSULE else None
                if opcode == nvme.FABRICS and raw[12] == 1:
                    qid = raw[50]
                if qid and opcode == nvme.WRITE_ZEROES:
                    self.answer((source, qid, raw[10:12]), 0)
                elif qid and opcode == nvme.FLUSH and self.is_holding:
                    self.held.put((source, qid, raw[10:12]))
                else:
                    with self.sending:
                        sink.send(raw)
        with contextlib.suppress(OSError):
            sink.socket.shutdown(socket.SHUT_RDWR)

    def answer(self, command, status):
        host, qid, cid = command
        with self.sending:
            host.send(nvme.pdu(nvme.RESPONSE, struct.pack(
                "<10xH2sH", qid, cid, status << 1)))

    def next_flush(self):
        return self.held.get(timeout=PATIENCE)

    def close(self):
        self.is_holding = False
        while not self.held.empty():
            self.answer(self.next_flush(), 0)
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


@pytest.fixture
def held(serve, team):
    holder = FlushHolder(serve("file:disk,size=1G").port)
    with contextlib.closing(holder):
        user = team(holder.uri)
        for member in range(4):
            assert user.call(f"w {member} 1 a")[0] == 0
        yield holder, user


def check_that_no_flush_follows(holder, user):
    """The members are given time, by commands that pass the same way."""
    for _ in range(20):
        assert user.call("r 3 1") == (0, "a")
    assert holder.held.empty()


def test_a_callers_flush_waits_for_the_teams_own_and_fails_with_it(held):
    holder, user = held
    assert user.call("z 2")[0] == 0
    own = holder.next_flush()
    user.start("f 1")
    check_that_no_flush_follows(holder, user)
    holder.answer(own, WRITE_FAULT)
    holder.answer(holder.next_flush(), 0)
    assert user.finish()[0] == errno.EIO


def test_the_teams_own_flush_cannot_take_a_callers_report(held):
    holder, user = held
    user.start("f 1")
    callers = holder.next_flush()
    assert user.call("z 2")[0] == 0
    check_that_no_flush_follows(holder, user)
    holder.answer(callers, WRITE_FAULT)
    assert user.finish()[0] == errno.EIO
    assert user.call("r 3 1") == (0, "a")
    holder.answer(holder.next_flush(), 0)
