"""A remote volume writes nothing while an earlier write could still land."""

import os
import re
import socket
import time

import pytest

from peers import nvme
from chains import BACK, STATE, UUID, export, node, offer, paused, start_write
from peers.nvme import NQN
from programs import RpcError, slingstone, until
from test_remote import DISK, back, chain, path, relay, state_of, uri

__all__ = ["back", "node", "relay"]

OLD, NEW = b"old!" * 128, b"new!" * 128
FENCED = "may still be running"


def keep_alive(relay):
    """Keeps the stranded controller from ending, as a stuck disk would."""
    far = relay.held[0]
    for end in relay.stranded:
        if end is not far:
            end.sendall(nvme.pdu(nvme.CAPSULE, nvme.command(nvme.KEEP_ALIVE)))
    return True


def strand_a_write(relay, queue):
    relay.cut_at = OLD
    write = start_write(queue, 0, OLD)
    until(lambda: relay.held)
    return write


def deliver_late(relay):
    far, delayed = relay.held
    far.sendall(delayed)
    for end in relay.stranded:
        end.shutdown(socket.SHUT_WR)


@pytest.mark.parametrize("more", [[], STATE], ids=["options", "state"])
def test_a_restart_does_not_forget_the_old_controller(node, back, relay, more,
                                                      tmp_path):
    def start():
        return node("front", *offer(NQN, uri(relay.port)), *more,
                    env=os.environ | {"TMPDIR": str(tmp_path)})

    front = start()
    strand_a_write(relay, front.controller().io())
    front.kill()
    front = until(lambda: keep_alive(relay) and start())
    queue = front.controller().io()
    write = start_write(queue, 0, NEW)
    until(lambda: keep_alive(relay) and FENCED in front.log)
    assert (back.folder / "disk").read_bytes()[:512] == bytes(512)
    deliver_late(relay)
    assert queue.finish(write).status == 0
    assert queue.read(0, 1) == NEW
    front.stop()
    assert not list(tmp_path.rglob("fence-*"))


def test_a_fence_does_not_hide_a_packed_volume(node, back, relay, tmp_path):
    options = offer(NQN, uri(relay.port))
    env = os.environ | {"TMPDIR": str(tmp_path)}
    front = node("front", *options, env=env)
    queue = front.controller().io()
    slingstone("volume", "create", tmp_path / "pack", "--size", "1M")
    queue.write(0, (tmp_path / "pack").read_bytes()[:4096])
    strand_a_write(relay, queue)
    front.kill()
    keep_alive(relay)
    # The volume may first have time to log that it waits for its fence.
    said = slingstone("serve", *options, env=env, status=1).stderr
    assert "holds a packed volume" in said.splitlines()[-1]
    assert list(tmp_path.rglob("fence-*"))


def test_a_running_neighbour_is_not_waited_for(node, back, tmp_path):
    for name in "one", "other":
        front = node(name, *offer(NQN, uri(back.port)),
                     env=os.environ | {"TMPDIR": str(tmp_path)})
        front.controller().io().write(0, NEW)
        assert FENCED not in front.log


def test_an_administrator_can_lift_it(node, back, relay):
    front, queue = chain(node, relay.port)
    with pytest.raises(RpcError, match="is not waiting"):
        front.rpc("bdev_nvme_lift_fence", name="nvme0")
    write = strand_a_write(relay, queue)
    until(lambda: keep_alive(relay) and FENCED in front.log)
    front.rpc("bdev_nvme_lift_fence", name="nvme0")
    until(lambda: keep_alive(relay) and state_of(front) == "enabled")
    assert queue.finish(write).status == 0
    front.stop()


@pytest.mark.long
def test_a_lift_that_was_not_needed_is_not_kept(node, back, relay):
    def controllers():
        return {controller["cntlid"] for controller in back.rpc(
            "nvmf_subsystem_get_controllers", nqn=BACK)}

    def lift_during_the_question(data):
        # Only the question about the old controller names this queue.
        if data[8:9] == bytes([nvme.FABRICS]) and data[50:52] == b"\xff\xff":
            relay.edit = bytes
            front.rpc("bdev_nvme_lift_fence", name="nvme0")
            deliver_late(relay)
            old = int.from_bytes(data[88:90], "little")
            until(lambda: old not in controllers())
        return data

    front, queue = chain(node, relay.port)
    write = strand_a_write(relay, queue)
    until(lambda: keep_alive(relay) and FENCED in front.log)
    relay.edit = lift_during_the_question
    assert queue.finish(write).status == 0
    assert "told not to wait" in front.log
    relay.held, before = None, len(front.log)
    write = strand_a_write(relay, queue)
    until(lambda: keep_alive(relay) and re.search(
        f"{FENCED}|is connected", front.log[before:]))
    assert "is connected" not in front.log[before:]
    deliver_late(relay)
    assert queue.finish(write).status == 0
    front.stop()


@pytest.mark.long
def test_time_does_not_lift_it(node, back, relay):
    front, queue = chain(node, relay.port, ",wait=3600")
    write = strand_a_write(relay, queue)
    end = time.monotonic() + 135
    while time.monotonic() < end:
        assert keep_alive(relay)
        time.sleep(1)
    assert state_of(front) == "resetting"
    deliver_late(relay)
    assert queue.finish(write).status == 0
    front.stop()


@pytest.mark.long
def test_another_path_waits_until_the_first_has_ended(node):
    disk = node("back", *offer(BACK, DISK))
    first, second = (node(name, *offer(NQN, uri(disk.port)))
                     for name in ("first", "second"))
    front = node("front", *offer(NQN))
    export(front, front.rpc(
        "bdev_nvme_create", identity=UUID, fast_io_fail_timeout_sec=3600,
        discovery=[path(first.port), path(second.port)]))
    queue = front.controller().io()
    queue.read(0, 1)
    with paused(first.process):
        write = start_write(queue, 0, OLD)
        until(lambda: FENCED in front.log)
        time.sleep(30)
        assert state_of(front) == "resetting"
        first.kill()
    assert queue.finish(write).status == 0
    front.stop()
