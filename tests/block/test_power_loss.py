"""A remote volume whose back end comes back with less than it acknowledged."""

import threading

import pytest

from peers import nvme
from chains import (BACK, READ_ERROR, STATE, WRITE_FAULT, contents, exercise,
                    node, offer)
from peers.nvme import NQN, blocks
from programs import Target, until
from test_remote import SIZE, Relay, back, chain, relay, uri

__all__ = ["back", "node", "relay"]

FUA = 1 << 14


def lose_power(node, back, stable):
    """The disk keeps its identity, and only the bytes in `stable`."""
    back.kill()
    with open(back.folder / "disk", "r+b") as disk:
        disk.write(stable)
    return node("back", *STATE)


def stop_with_loss(front):
    front.process.terminate()
    assert front.process.wait(nvme.PATIENCE) == 1


@pytest.mark.parametrize("zeroes", [False, True])
def test_no_flush_succeeds_over_lost_writes(node, back, zeroes):
    front, queue = chain(node, back.port)
    queue.write(0, b"a" * 4096)
    queue.ok(nvme.FLUSH, 1)
    stable = (back.folder / "disk").read_bytes()
    if zeroes:
        queue.ok(nvme.WRITE_ZEROES, 1, blocks(2, 3))
    else:
        queue.write(2, b"b" * 1536)
    lose_power(node, back, stable)
    for opcode, data in (nvme.FLUSH, b""), (nvme.WRITE, b"c" * 512):
        for _ in range(2):
            assert queue.call(opcode, 1, blocks(9, 1), data
                              ).status == WRITE_FAULT
    assert queue.call(nvme.READ, 1, blocks(4, 2), length=1024
                      ).status == READ_ERROR
    assert queue.read(0, 2) + queue.read(5, 3) == b"a" * 2560
    assert "has lost writes" in front.log
    stop_with_loss(front)
    queue = node("front", *STATE).controller().io()
    queue.write(2, b"d" * 512)
    queue.ok(nvme.FLUSH, 1)


def test_a_loss_that_only_the_last_flush_met_fails_the_next_one(node, back):
    front, queue = chain(node, back.port)
    queue.write(0, b"a" * 512)
    lose_power(node, back, bytes(512))
    stop_with_loss(front)
    front = node("front", *STATE)
    assert front.controller().io().call(nvme.FLUSH, 1).status == WRITE_FAULT
    front.stop()
    node("front", *STATE).controller().io().ok(nvme.FLUSH, 1)


class OneFailure:
    """For a relay. The back end fails one flush, as Linux's target does."""

    FLUSH = b"\4\0\x48\0\x48\0\0\0\0"  # a capsule's header, and the opcode

    def __init__(self, held=False):
        self.has_begun, self.may_end = threading.Event(), threading.Event()
        if not held:
            self.may_end.set()

    def __call__(self, data):
        if self.has_begun.is_set() or self.FLUSH not in data:
            return data
        self.has_begun.set()
        self.may_end.wait(nvme.PATIENCE)
        return data.replace(self.FLUSH, self.FLUSH[:-1] + b"\x7c", 1)


def test_every_host_hears_of_a_failure_that_is_reported_once(node, relay):
    front, queue = chain(node, relay.port)
    queue.write(0, b"a" * 512)
    relay.edit = OneFailure()
    for each in queue, front.controller().io():
        assert each.call(nvme.FLUSH, 1).status == WRITE_FAULT
    stop_with_loss(front)


def test_a_loss_that_it_has_found_is_noted(node, back):
    front, queue = chain(node, back.port)
    queue.write(0, b"a" * 512)
    lose_power(node, back, bytes(512))
    until(lambda: list((front.folder / "state").glob("lost-*")))
    front.kill()


def test_a_failure_of_its_own_flush_is_noted(node):
    back = node("back", *offer(BACK, "null:4G"))
    relay = Relay(back.port)
    relay.edit = OneFailure()
    front, queue = chain(node, relay.port)
    for first in range(0, 1 << 20, 1 << 16):
        queue.ok(nvme.WRITE_ZEROES, 1, blocks(first, 1 << 16))
    until(lambda: list((front.folder / "state").glob("lost-*")))
    front.kill()
    relay.close()


# After a stop, a packed volume checks its journal, and here finds it whole.
@pytest.mark.parametrize("layer, end", [
    ("%s", None), ("%s", stop_with_loss), ("packed:%s,size=1M", None),
    *(pytest.param(layer, Target.kill, marks=pytest.mark.long)
      for layer in ("%s", "packed:%s,size=1M"))])
def test_a_failed_flush_that_no_host_saw_is_not_forgotten(node, back, relay,
                                                          layer, end):
    front = node("front", *STATE, *offer(NQN, layer % uri(relay.port)))
    queue = front.controller().io()
    queue.read(0, 1)
    failure = relay.edit = OneFailure(held=True)
    queue.write(0, b"a" * 512)
    queue.start(nvme.FLUSH, 1)
    assert failure.has_begun.wait(nvme.PATIENCE)
    queue.hang_up()
    failure.may_end.set()
    until(lambda: list((front.folder / "state").glob("lost-*")))
    if end:
        end(front)
        front = node("front", *STATE)
    queue = front.controller().io()
    queue.call(nvme.WRITE, 1, blocks(1, 1), b"b" * 512)
    assert queue.call(nvme.FLUSH, 1).status == WRITE_FAULT
    stop_with_loss(front)
    front = node("front", *STATE)
    front.controller().io().ok(nvme.FLUSH, 1)
    front.stop()


def test_a_packed_volume_takes_over_the_loss_of_its_base(node, back):
    front, queue = chain(node, back.port)
    queue.write(0, b"a" * 512)
    lose_power(node, back, bytes(512))
    stop_with_loss(front)
    [note] = (front.folder / "state").glob("lost-*")
    note.rename(front.folder / "note")
    packed = offer(NQN, f"packed:tcp://127.0.0.1:{back.port}/{BACK},size=1M")
    node("front", *STATE, *packed).stop()
    (front.folder / "note").rename(note)

    front = node("front", *STATE)
    queue = front.controller().io()
    assert queue.read(0, 1) == bytes(512)
    assert queue.call(nvme.FLUSH, 1).status == WRITE_FAULT
    stop_with_loss(front)
    node("front", *STATE).controller().io().ok(nvme.FLUSH, 1)


def test_one_lost_block_under_many_later_writes_is_found(node, back):
    front, queue = chain(node, back.port)
    queue.write(0, b"a" * (1 << 20))
    queue.write(0, b"b" * 512 * 700)
    queue.ok(nvme.WRITE_ZEROES, 1, blocks(701, 100))
    queue.ok(nvme.WRITE, 1, blocks(801, 1247, FUA), b"c" * 512 * 1247)
    stable = bytearray((back.folder / "disk").read_bytes())
    stable[700 * 512:701 * 512] = bytes(512)
    lose_power(node, back, stable)
    assert queue.call(nvme.FLUSH, 1).status == WRITE_FAULT
    assert queue.read(0, 700) == b"b" * 512 * 700
    stop_with_loss(front)


def test_a_crash_that_loses_nothing_fails_nothing(node, back):
    _, queue = chain(node, back.port)
    model = exercise(queue, SIZE, rounds=1)
    for first, count in (0, 64), (3, 2), (60, 9), (4, 1), (1, 70):
        data = b"".join(bytes([first + n]) * 512 for n in range(count))
        queue.write(first * 3, data)
        model[first * 1536:first * 1536 + len(data)] = data
    lose_power(node, back, model)
    queue.ok(nvme.FLUSH, 1)
    assert contents(queue, SIZE) == model


def test_flushed_writes_may_change_while_it_is_away(node, back):
    _, queue = chain(node, back.port)
    queue.write(0, b"a" * 512)
    queue.ok(nvme.FLUSH, 1)
    lose_power(node, back, b"another host's")
    queue.ok(nvme.FLUSH, 1)


def test_another_path_may_overwrite_while_the_back_end_runs(node, back, relay):
    front, queue = chain(node, relay.port)
    queue.write(0, b"a" * 512)
    back.controller(nqn=BACK).io().write(0, b"b" * 512)
    back.rpc("bdev_resize", name="file0", new_size=8)  # which reconnects it
    until(lambda: front.rpc("bdev_get_bdevs")[0]["num_blocks"] == 16384)
    queue.ok(nvme.FLUSH, 1)
    front.stop()


def test_it_flushes_by_itself_before_its_records_fill(node):
    back = node("back", *offer(BACK, "null:4G"))
    relay, flushes = Relay(back.port), []

    def count(data):
        flushes.extend([data] * (data[:4] == b"\4\0\x48\0" and not data[8]))
        return data

    relay.edit = count
    front, queue = chain(node, relay.port)
    for first in range(0, 8 << 20, 1 << 16):
        queue.ok(nvme.WRITE_ZEROES, 1, blocks(first, 1 << 16))
    assert len(flushes) >= 3
    front.stop()
    relay.close()
