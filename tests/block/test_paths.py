"""Two paths to one disk: controller IDs, and writes that a host gave up on."""

import socket
import struct
from pathlib import Path

from peers import nvme
from chains import BACK, STATE, UUID, node, offer, paused, start_write
from peers.nvme import NQN, blocks
from programs import until
from test_remote import DISK, Relay, state_of, uri

__all__ = ["node"]

OLD, NEW = b"old!" * 128, b"new!" * 128


def give_up(queue):
    """Resets the connections, as a host does before it tries another path."""
    for end in queue.socket, queue.controller.socket:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                       struct.pack("ii", 1, 0))
        end.close()


def controllers(target, nqn=NQN):
    return target.rpc("nvmf_subsystem_get_controllers", nqn=nqn)


def test_two_targets_over_one_disk_are_two_paths(node):
    back = node("back", *offer(BACK, DISK))
    fronts = [node(f"front{number}", *offer(NQN, uri(back.port)))
              for number in range(3)]
    paths = [front.controller() for front in fronts]
    # Two may draw the same number, once in 65,519 times; three do not.
    assert len({path.id for path in paths}) > 1
    assert len({(path.identify(1)[4:64], path.identify(3, 1))
                for path in paths}) == 1
    assert paths[0].identify(3, 1)[24:40].hex() == UUID.replace("-", "")


def test_a_write_that_a_limit_held_back_is_dropped(serve, tmp_path):
    target = serve("file:disk,size=1M,iops=1")
    first, second = target.controller().io(), target.controller().io()
    for block in range(100):  # the last would have to wait for 100 s
        start_write(first, block, OLD)
    give_up(first)
    until(lambda: len(controllers(target)) == 1)
    target.rpc("bdev_set_qos_limit", name="file0", rw_ios_per_sec=0)
    assert second.read(99, 1) == bytes(512)


def two_gateways(node, back):
    """Also returns the address of the listener that only the first uses."""
    back.rpc("nvmf_subsystem_add_listener", nqn=BACK, listen_address={
        "trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": "0"})
    one, other = (listener["address"] for listener in back.rpc(
        "nvmf_subsystem_get_listeners", nqn=BACK))
    cut_off = node("cut off", *offer(NQN, uri(one["trsvcid"], ",wait=3600")))
    healthy = node("healthy", *offer(NQN, uri(other["trsvcid"])))
    return cut_off, healthy, one


def test_a_target_that_was_cut_off_does_not_resend_an_old_write(node):
    back = node("back", *offer(BACK, DISK), *STATE)
    cut_off, healthy, one = two_gateways(node, back)
    first, second = cut_off.controller().io(), healthy.controller().io()
    first.read(0, 1)
    back.rpc("nvmf_subsystem_remove_listener", nqn=BACK, listen_address=one)
    until(lambda: state_of(cut_off) == "resetting")
    start_write(first, 0, OLD)
    give_up(first)
    second.write(0, NEW)
    until(lambda: not controllers(cut_off))
    back.rpc("nvmf_subsystem_add_listener", nqn=BACK, listen_address=one)
    assert cut_off.controller().io().read(0, 1) == NEW


def test_a_stalled_write_ends_its_connection_when_the_host_gives_up(node):
    back = node("back", *offer(BACK, DISK))
    relay = Relay(back.port)
    front = node("front", *offer(NQN, uri(relay.port, ",wait=3600")))
    queue = front.controller().io()
    stalled = []

    def stall(data):
        if OLD not in data:
            return data
        stalled.append(data)
        return b""

    relay.edit = stall
    start_write(queue, 0, OLD)
    until(lambda: stalled)
    give_up(queue)
    until(lambda: "given up on a write" in front.log)
    assert front.controller().io().read(0, 1) == bytes(512)
    front.stop()
    relay.close()


def test_a_target_that_was_frozen_ignores_what_came_before_a_reset(serve):
    target = serve("mem:1M")
    first, second = target.controller().io(), target.controller().io()
    with paused(target.process):
        until(lambda: all(
            ") T " in (task / "stat").read_text()
            for task in Path(f"/proc/{target.process.pid}/task").iterdir()))
        first.start(nvme.WRITE, 1, blocks(0, 1), OLD, inline=True)
        give_up(first)
    until(lambda: len(controllers(target)) == 1)
    assert second.read(0, 1) == bytes(512)
