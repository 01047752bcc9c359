"""What volumes take, and what they say when their storage has gone."""

import os
import re
from pathlib import Path

import pytest

from chains import STATE, WRITE_FAULT
from file_systems import fill, frozen, mounted
from loop_devices import loop_device, losetup
from peers.nvme import FLUSH, PATIENCE, READ, WRITE, WRITE_ZEROES, blocks
from programs import Target, until

__all__ = ["loop_device"]

MIB = 1 << 20
INTERNAL_ERROR = 0x006


def resident(target):
    text = Path(f"/proc/{target.process.pid}/smaps_rollup").read_text()
    return int(re.search(r"Anonymous: +(\d+)", text)[1]) * 1024


def test_a_memory_volume_takes_what_is_written(serve):
    target = serve("mem:1G")
    queue = target.controller().io()
    before = resident(target)
    for number in range(256):
        queue.write(number * 4096, b"x" * 4096, inline=True)
    page = os.sysconf("SC_PAGESIZE")
    assert resident(target) - before < 256 * page + 8 * MIB


@pytest.mark.parametrize("volume", [
    "file:%s", "file:%s,keyfile=key", "packed:%s,size=1G"])
def test_a_disk_that_has_gone_is_not_reported_as_full(
        serve, loop_device, tmp_path, volume):
    (tmp_path / "key").write_text(bytes(range(32)).hex())
    device = loop_device("disk")
    target = serve(volume % device)
    queue = target.controller().io()
    queue.write(0, b"x" * 512)
    # Linux does the same to the size of a disk that is pulled.
    os.truncate(tmp_path / "disk", 0)
    losetup("--set-capacity", device)
    assert [queue.call(READ, 1, blocks(0, 1), length=512).status,
            queue.call(WRITE, 1, blocks(0, 1), b"x" * 512).status,
            queue.call(WRITE_ZEROES, 1, blocks(0, 8)).status
            ] == [INTERNAL_ERROR] * 3
    target.kill()


def stop_with_loss(target):
    target.process.terminate()
    assert target.process.wait(PATIENCE) == 1


@pytest.mark.parametrize("end", [Target.kill, stop_with_loss])
def test_a_write_that_a_target_lost_fails_the_next_targets_flush(
        serve, tmp_path, loop_device, end):
    with mounted(tmp_path / "small", "4M") as folder:
        volume = f"file:{loop_device('small/disk')},direct=no"
        fill(folder / "ballast")
        target = serve(volume)
        target.controller().io().write(0, b"w" * 65536)
        end(target)
        (folder / "ballast").unlink()
        stop_with_loss(serve(volume))  # before any host has heard of it
        target = serve(volume)
        queue = target.controller().io()
        assert queue.call(FLUSH, 1).status == WRITE_FAULT
        stop_with_loss(target)
        serve(volume).controller().io().ok(FLUSH, 1)


@pytest.mark.parametrize("end", [Target.kill, stop_with_loss])
def test_a_flush_that_failed_after_its_host_had_gone(serve, tmp_path,
                                                     loop_device, end):
    with mounted(tmp_path / "small", "4M") as folder:
        volume = f"file:{loop_device('small/disk')},direct=no"
        fill(folder / "ballast")
        target = serve(volume, more=STATE)
        queue = target.controller().io()
        with frozen(folder):
            queue.write(0, b"w" * 65536)
            queue.start(FLUSH, 1)
            assert queue.call(0x7c, 1).status  # refused, and after the flush
            queue.hang_up()
        until(lambda: list(tmp_path.glob("state/lost-*")))
        end(target)
        (folder / "ballast").unlink()
        target = serve(volume, more=STATE)
        assert target.controller().io().call(FLUSH, 1).status == WRITE_FAULT
        stop_with_loss(target)
        assert not list(tmp_path.glob("state/lost-*"))
