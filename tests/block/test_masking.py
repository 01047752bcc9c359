"""Namespaces that only some hosts see."""

import struct

import pytest

from chains import BACK, node, offer, paused, start_write
from peers import nvme
from peers.nvme import HOST, NQN
from programs import RpcError
from test_remote import uri

__all__ = ["node"]

OTHER, ALL_SEEING = (f"nqn.2026-01.org.example:{name}"
                     for name in ("other", "backup"))
INVALID_NAMESPACE = 0xb
CHANGED_NAMESPACES = 4


@pytest.fixture
def masked(serve):
    return serve(*(f"file:{name},size=1M" for name in "abc"), more=[
        "--state=state", f"--allow-host={HOST},nsid=1,nsid=3",
        f"--allow-host={OTHER},nsid=2,nsid=3", f"--allow-host={ALL_SEEING}"])


def numbers(page):
    return [number for number in struct.unpack("<1024I", page) if number]


def seen_by(target, host):
    return numbers(target.controller(host=host).identify(2))


def test_each_host_sees_its_own_across_a_restart(masked, start):
    masked.rpc("nvmf_ns_add_host", nqn=NQN, nsid=1, host=OTHER)
    masked.rpc("nvmf_ns_remove_host", nqn=NQN, nsid=2, host=OTHER)
    before = masked.configuration()
    masked.stop()
    target = start("--state=state")
    assert target.configuration() == before
    assert [seen_by(target, host) for host in (HOST, OTHER, ALL_SEEING)] == [
        [1, 3], [1, 3], [1, 2, 3]]


def test_no_command_tells_a_masked_namespace_from_a_missing_one(masked):
    masked.controller(host=OTHER).io().write(0, b"x" * 512, nsid=2)
    admin = masked.controller()
    queue = admin.io()

    def answers(nsid):
        calls = [(queue, opcode, [0]) for opcode in range(0x7f)]
        calls += [(admin, nvme.IDENTIFY, [kind]) for kind in (0, 3, 5, 8)]
        calls += [(admin, nvme.GET_LOG, [page | 1023 << 16])
                  for page in (2, 0x0c)]
        calls += [(admin, nvme.GET_FEATURES, [feature])
                  for feature in (5, 0x82, 0x83, 0x84)]
        for side, opcode, dwords in calls:
            answer = side.call(opcode, nsid, dwords, bytes(512 * (opcode & 1)),
                               4096 if side is admin else 512)
            yield answer.status, answer.result, answer.data

    assert admin.log(2, 512).data[80] == 0  # the other's write is not counted
    assert [*answers(2)] == [*answers(4)] != [*answers(1)]
    assert masked.held[0].queues[0].read(0, 1, nsid=2) == b"x" * 512


def test_only_the_host_concerned_hears_of_a_change(masked):
    admin, other = masked.controller(), masked.controller(host=OTHER)
    queue = admin.io()
    admin.ok(nvme.SET_FEATURES, 0, [0x0b, 1 << 8])
    for method, status in ("add", 0), ("remove", INVALID_NAMESPACE):
        event = admin.start(nvme.AER)
        masked.rpc(f"nvmf_ns_{method}_host", nqn=NQN, nsid=2, host=HOST)
        assert admin.finish(event).result >> 16 == CHANGED_NAMESPACES
        assert numbers(admin.log(CHANGED_NAMESPACES, 4096).data) == [2]
        assert queue.call(nvme.FLUSH, 2).status == status
    masked.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    assert numbers(admin.log(CHANGED_NAMESPACES, 4096).data) == [1]
    assert not numbers(other.log(CHANGED_NAMESPACES, 4096).data)


def test_a_host_that_loses_a_namespace_does_not_undo_the_next(node):
    back = node("back", *offer(BACK, "file:disk,size=1M"))
    front = node("front", *offer(NQN, uri(back.port, ",wait=3600"), "null:1M"),
                 f"--allow-host={HOST},nsid=1", f"--allow-host={OTHER},nsid=1",
                 f"--allow-host={ALL_SEEING},nsid=2")
    old, new = (front.controller(host=host).io() for host in (HOST, OTHER))
    old.write(0, b"o" * 512)
    with paused(back.process):
        copy = old.start(nvme.COPY, 1, [8], bytes(32), inline=True)
        running = start_write(old, 1, b"o" * 512)
        front.rpc("nvmf_ns_remove_host", nqn=NQN, nsid=1, host=HOST)
        later = start_write(new, 1, b"n" * 512)
        # The later write is held back, so only the other two are running.
        assert front.rpc("bdev_get_iostat")["bdevs"][0]["queue_depth"] == 2
    assert [old.finish(cid).status for cid in (copy, running)] == [
        INVALID_NAMESPACE, 0]
    assert new.finish(later).status == 0
    assert new.read(1, 8) == b"n" * 512 + bytes(7 * 512)


def test_a_new_namespace_inherits_no_hosts(masked):
    admin = masked.controller()
    masked.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    masked.rpc("nvmf_subsystem_add_ns", nqn=NQN, namespace={
        "bdev_name": "file0", "nsid": 1, "no_auto_visible": True})
    assert numbers(admin.identify(2)) == [3]


def test_refused_calls_change_nothing(masked):
    before = masked.configuration()
    for method, nsid, host, complaint in [
            ("add", 3, HOST, "no_auto_visible"), ("add", 1, HOST, "already"),
            ("add", 9, HOST, "no namespace 9"), ("add", 1, "x", "not an NQN"),
            ("remove", 2, HOST, "does not list"),
            ("remove", 3, HOST, "every host sees it")]:
        with pytest.raises(RpcError, match=complaint):
            masked.rpc(f"nvmf_ns_{method}_host", nqn=NQN, nsid=nsid, host=host)
    assert masked.configuration() == before
