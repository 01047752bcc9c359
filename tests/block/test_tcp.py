"""NVMe/TCP's framing, and hosts that break it or hoard the target."""

import os
import random
import socket
import struct
import threading

import pytest

from peers import nvme
from peers.nvme import (CAPSULE, H2C, LAST, NQN, R2T, READ, WRITE, Queue,
                        blocks, command, greeting, pdu, transfer)
from programs import slingstone, until

MIB = 1 << 20
BAD_FIELD, SEQUENCE, HEADER_DIGEST, OUT_OF_RANGE, LIMIT, UNSUPPORTED = (
    range(1, 7))
KEEP_ALIVE = pdu(CAPSULE, command(nvme.KEEP_ALIVE))


def patched(raw, at, value):
    return raw[:at] + value + raw[at + len(value):]


def asked_for(queue, length=16384):
    """Starts a write, and returns its command ID and transfer tag."""
    queue.start(WRITE, 1, blocks(0, length // 512), length=length)
    ready = queue.receive()
    assert ready.kind == R2T
    return struct.unpack_from("<HH", ready.header, 8)


@pytest.mark.parametrize("alignment", [0, 1, 17, 24, 31])
@pytest.mark.parametrize("digests", range(4))
def test_digests_and_alignment(target, digests, alignment):
    queue = target.controller().io(digests=digests, alignment=alignment)
    assert queue.digests == digests
    data = random.Random(digests).randbytes(40960)
    queue.piece = 12292
    queue.write(0, data)
    queue.write(80, data[:512], inline=True)
    cid = queue.start(READ, 1, blocks(0, 81), length=81 * 512)
    assert queue.step().offset % (4 * alignment + 4) == 0
    assert queue.finish(cid).data == data + data[:512]


def test_queue_head_or_implied_success(target):
    controller = target.controller()
    counted, implied = controller.io(depth=4), controller.io(attributes=4)
    heads = [counted.ok(READ, 1, blocks(0, 1), length=512).head
             for _ in range(5)]
    assert heads == [2, 3, 0, 1, 2]
    assert implied.ok(READ, 1, blocks(0, 1), length=512).head is None
    assert implied.ok(nvme.FLUSH, 1).head == 0xffff


def test_pdus_split_at_every_byte(target):
    controller = target.controller()
    queue = controller.io(digests=3)
    for cut in range(1, 76 + 12 + 512 + 4):
        data = struct.pack("<I", cut) * 128
        raw = pdu(CAPSULE, command(WRITE, 1, blocks(cut, 1), cut, 512,
                                   nvme.IN_CAPSULE), data, 0, 3, padding=12)
        queue.send(raw[:cut])
        controller.ok(nvme.KEEP_ALIVE)  # by now it has read the first part
        queue.send(raw[cut:])
        assert queue.finish(cut).status == 0
        assert queue.read(cut, 1) == data
    for cut in range(1, 28 + 512 + 4):
        data = struct.pack("<I", ~cut & nvme.ALL) * 128
        cid, tag = asked_for(queue, 512)
        raw = pdu(H2C, transfer(cid, tag, 0, 512), data, LAST, 3)
        queue.send(raw[:cut])
        controller.ok(nvme.KEEP_ALIVE)
        queue.send(raw[cut:])
        assert queue.finish(cid).status == 0
        assert queue.read(0, 1) == data


def test_every_command_id_and_many_tags(target):
    queue = target.controller().io()
    for _ in range(512):
        cids = [queue.start(WRITE, 1, blocks(0, 1), bytes(512))
                for _ in range(128)]
        assert not any(queue.finish(cid).status for cid in cids)


def test_damaged_data_is_never_stored(target):
    queue = target.controller().io(digests=2)
    raw = pdu(CAPSULE, command(WRITE, 1, blocks(0, 1), 1, 512,
                               nvme.IN_CAPSULE), b"x" * 512, 0, 2)
    queue.send(patched(raw, 100, b"y"))
    answer = queue.finish(1)
    assert (answer.status, answer.retry) == (0x22, True)

    cid, tag = asked_for(queue, 1024)
    queue.send(patched(pdu(H2C, transfer(cid, tag, 0, 512), b"x" * 512, 0, 2),
                       100, b"y"))
    queue.send(pdu(H2C, transfer(cid, tag, 512, 512), b"x" * 512, LAST, 2))
    assert queue.finish(cid).status == 0x22
    assert queue.read(0, 2) == bytes(1024)


def test_bad_headers_end_that_connection_alone(target):
    bystander = target.controller().io()
    with_data = pdu(CAPSULE, command(WRITE), bytes(512))
    for greet, raw, verdict in [
        (False, b"GET / HTTP/1.1\r\n\r\n", (BAD_FIELD, 0)),
        (False, KEEP_ALIVE, (SEQUENCE, 0)),
        (False, greeting(version=1), (UNSUPPORTED, 8)),
        (False, greeting(alignment=32), (BAD_FIELD, 10)),
        (False, patched(greeting(), 4, b"\x84"), (BAD_FIELD, 4)),
        (True, greeting(), (SEQUENCE, 0)),
        (True, greeting(nvme.IC_RESP), (BAD_FIELD, 0)),
        (True, patched(KEEP_ALIVE, 0, b"\x08"), (BAD_FIELD, 0)),
        (True, patched(KEEP_ALIVE, 1, b"\x01"), (BAD_FIELD, 1)),
        (True, patched(KEEP_ALIVE, 2, b"\xff"), (BAD_FIELD, 2)),
        (True, patched(KEEP_ALIVE, 4, bytes(4)), (BAD_FIELD, 4)),
        (True, patched(with_data, 1, b"\x02"), (BAD_FIELD, 1)),
        (True, patched(with_data, 3, b"\x10"), (BAD_FIELD, 3)),
        (True, patched(with_data, 4, b"\xff" * 4), (LIMIT, 0)),
        (True, pdu(CAPSULE, command(WRITE), bytes(8196)), (LIMIT, 0)),
        (True, pdu(H2C, transfer(0, 0, 0, 4), bytes(4)), (BAD_FIELD, 10)),
    ]:
        queue = Queue(target.port, greet)
        queue.send(raw)
        assert queue.fatal() == verdict, raw[:24]
    queue = Queue(target.port, digests=1)
    queue.send(pdu(CAPSULE, command(READ), digests=1)[:-4] + b"\1\2\3\4")
    assert queue.fatal() == (HEADER_DIGEST, 0x04030201)
    bystander.read(0, 1)


def test_bad_data_pdus(target):
    controller = target.controller()
    for change, size, flags, verdict in [
        ((1, 0, 0, 512), 512, 0, (BAD_FIELD, 8)),
        ((0, 1, 0, 512), 512, 0, (BAD_FIELD, 10)),
        ((0, 0, 0, 512), 256, 0, (BAD_FIELD, 16)),
        ((0, 0, 0, 512), 512, LAST, (BAD_FIELD, 1)),
        ((0, 0, 512, 512), 512, 0, (OUT_OF_RANGE, 0)),
        ((0, 0, nvme.ALL - 3, 512), 512, 0, (OUT_OF_RANGE, 0)),
        ((0, 0, 0, 16388), 16388, LAST, (OUT_OF_RANGE, 0)),
    ]:
        queue = controller.io()
        cid, tag = asked_for(queue)
        queue.send(pdu(H2C, transfer(cid ^ change[0], tag ^ change[1],
                                     *change[2:]), b"x" * size, flags))
        assert queue.fatal() == verdict, change
    assert controller.io().read(0, 32) == bytes(16384)


def test_more_commands_than_the_queue_holds(target):
    queue = target.controller().io(depth=4)
    for _ in range(4):
        asked_for(queue)
    queue.start(nvme.FLUSH, 1)
    assert queue.fatal() == (SEQUENCE, 0)


def test_connection_limit(serve):
    target = serve("mem:1M", more=["--max-connections", 3])
    controller = target.controller()
    queue, spare = controller.io(), controller.io()
    assert Queue(target.port, greet=False).closed()
    until(lambda: "see --max-connections" in target.log)
    spare.socket.shutdown(socket.SHUT_WR)
    assert spare.closed()
    queue.read(0, 1)
    Queue(target.port)


def test_largest_writes_through_the_smallest_pool(serve):
    target = serve("mem:16M", more=["--buffers", "1M"])
    controller = target.controller()
    queue = controller.io()
    data = [bytes([index]) * MIB for index in range(16)]
    cids = [queue.start(WRITE, 1, blocks(2048 * index, 2048), piece)
            for index, piece in enumerate(data)]
    # The pool is empty, and stays so until we send the first write's data.
    controller.ok(nvme.KEEP_ALIVE)
    assert controller.get(nvme.CSTS) == 1
    assert controller.log(2, MIB).status == 0
    assert controller.io().read(0, 8) == bytes(4096)
    assert not any(queue.finish(cid).status for cid in cids)
    cids = [queue.start(READ, 1, blocks(2048 * index, 2048), length=MIB)
            for index in range(16)]
    assert [queue.finish(cid).data for cid in cids] == data


def hoard(controller, opcode):
    for _ in range(4):
        queue = controller.io()
        for _ in range(100):
            queue.start(opcode, 1, blocks(0, 2048), length=MIB)


@pytest.mark.parametrize("opcode", [READ, WRITE])
def test_stalled_hosts_leave_buffers_for_others(target, opcode):
    for _ in range(3):
        hoard(target.controller(), opcode)
    queue = target.controller().io()
    queue.write(0, b"x" * MIB)
    assert queue.read(0, 2048) == b"x" * MIB
    assert "moves no data" not in target.log


def test_a_stalled_host_loses_its_buffers(serve):
    target = serve("mem:1M", more=["--buffers", "1M"])
    stalled = target.controller().io()
    asked_for(stalled, MIB)
    target.controller().io().write(0, bytes(MIB))
    assert stalled.closed() and "moves no data" in target.log


def test_hosts_that_vanish_in_mid_transfer_leave_nothing(serve):
    target = serve("file:disk,size=4M", more=["--buffers", "2M"])
    descriptors = len(os.listdir(f"/proc/{target.process.pid}/fd"))
    for opcode in [READ, WRITE] * 5:
        controller = target.controller()
        hoard(controller, opcode)
        for queue in controller, *controller.queues:
            queue.socket.close()
    until(lambda: len(os.listdir(f"/proc/{target.process.pid}/fd"))
          <= descriptors)
    assert target.controller().io().read(0, 2048) == bytes(MIB)


def test_namespaces_come_and_go_under_load(serve):
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    target = serve("file:disk,size=4M", more=["--cpus", cpus])
    controller, statuses, stop = target.controller(), set(), threading.Event()

    def await_status(status):
        statuses.discard(status)
        until(lambda: status in statuses)

    def load(queue):
        while not stop.is_set():
            cids = [queue.start(opcode, 1, blocks(0, 64), length=32768)
                    for opcode in [READ, nvme.WRITE_ZEROES] * 16]
            statuses.update(queue.finish(cid).status for cid in cids)

    queues = [controller.io(), controller.io()]
    threads = [threading.Thread(target=load, args=[each]) for each in queues]
    for thread in threads:
        thread.start()
    try:
        for _ in range(100):
            target.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
            target.rpc("bdev_uring_delete", name="file0")
            await_status(0x0b)
            target.rpc("bdev_uring_create", name="file0", filename="disk")
            target.rpc("nvmf_subsystem_add_ns", nqn=NQN,
                       namespace={"bdev_name": "file0"})
            await_status(0)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert statuses == {0, 0x0b}
    assert all(queue.read(0, 1) == bytes(512) for queue in queues)


@pytest.mark.long
def test_soak_of_large_writes(target):
    """The initiator fails if the target is ever silent for a minute."""
    slingstone("perf", f"{target.uri}?hdgst&ddgst", "--rw", "randwrite",
               "--bs", "128k", "--depth", 128, "--seconds", 60)
