"""Files on tmpfs, which the poll groups read, write and splice themselves."""

import os
import random

import pytest

import test_io
from peers.nvme import HOST, READ, blocks

MIB = 1 << 20
DATA_HEADER = 24


@pytest.fixture
def disk(tmp_path):
    """It is at tmp_path/disk, as if that folder were on tmpfs."""
    memory = os.memfd_create("disk")
    os.ftruncate(memory, 4 * MIB)
    (tmp_path / "disk").symlink_to(f"/proc/{os.getpid()}/fd/{memory}")
    yield memory
    os.close(memory)


@pytest.mark.parametrize("block", [512, 4096])
def test_random_commands_match_a_model(serve, tmp_path, disk, block):
    test_io.test_random_commands_match_a_model(serve, tmp_path, "file:disk",
                                               block)


def test_reading_holes_takes_no_memory(serve, disk):
    queue = serve("file:disk").controller().io()
    for count in 8, 2048:
        assert queue.read(1, count) == bytes(512 * count)
    assert os.fstat(disk).st_blocks == 0


def test_a_read_that_fails_leaves_nothing_for_the_next(serve, disk):
    data = random.Random(1).randbytes(4 * MIB)
    os.write(disk, data)
    target = serve("file:disk")
    first, second = target.controller().io(), target.controller().io()
    os.ftruncate(disk, 3 * MIB + 512)
    assert first.call(READ, 1, blocks(5120, 2048), length=MIB).status == 0x281
    assert second.read(0, 256) == data[:256 * 512]


@pytest.mark.parametrize("alignment", [0, 31])
def test_hosts_that_read_late_get_their_own_data(serve, disk, alignment):
    """Their sockets fill, so that replies are cut at any place."""
    chance = random.Random(alignment)
    data = chance.randbytes(4 * MIB)
    os.write(disk, data)
    target = serve("file:disk")
    queues = [target.controller().io(alignment=alignment) for _ in range(2)]
    reads = []
    for _ in range(60):
        queue, count = chance.choice(queues), chance.randint(100, 2048)
        first = chance.randint(0, 8192 - count)
        reads.append((queue, first, count, queue.start(
            READ, 1, blocks(first, count), length=512 * count)))
    for queue, first, count, cid in reads:
        assert queue.finish(cid).data == data[512 * first:][:512 * count]


@pytest.mark.parametrize("volume", ["file:disk", "mem:4M"])
def test_another_hosts_write_tears_no_block_of_a_read(serve, disk, volume):
    target = serve(volume)
    reader, writer = (target.controller(host=f"{HOST}-{name}").io()
                      for name in "ab")
    writer.write(0, b"o" * 65536)
    reader.start(READ, 1, blocks(0, 128), length=65536)
    first = reader.take(DATA_HEADER + 256)[DATA_HEADER:]
    writer.write(0, b"n" * 512)
    assert first + reader.take(256) == b"o" * 512
