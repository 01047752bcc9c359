"""Persistent reservations and write protection."""

import json
import random
import shutil
import struct
from pathlib import Path

import pytest

from peers import nvme
from chains import (BACK, STATE, UUID, export, node, offer, paused,
                    start_write)
from file_systems import frozen, mounted
from peers.nvme import NQN, blocks
from programs import RpcError, refusal, slingstone
from reserving import (
    ACCESS_ALL, ACCESS_REGISTRANTS, ACQUIRE, BLOCK, CONFLICT,
    EXCLUSIVE_ACCESS, FORGET, IGNORE_KEY, INVALID_FIELD, MASK, PERSIST,
    PERSISTENCE, PROTECTED, REGISTER, RELEASE, REPORT, WRITE_ALL,
    WRITE_EXCLUSIVE, WRITE_PROTECT, WRITE_REGISTRANTS, Member, Report, fused,
    guarantees, statuses)
from test_remote import uri

__all__ = ["node"]

DISK = f"file:disk,size=1M,uuid={UUID}"
SAVED = f"state/reservations-{UUID}.json"
EVERYTHING = {"reservations", "types", "persistence", "fused", "protection"}
UNREGISTERED, RELEASED, CLEARED = 1, 2, 3
ABORTED_BY_PREEMPT = 0x1b


def members(target, names="abc"):
    return [Member(target, name) for name in names]


def other_reads(queue):
    return {queue.call(nvme.VERIFY, 1, blocks(0, 1)).status,
            queue.call(nvme.COMPARE, 1, blocks(9, 1), bytes(512)).status}


def other_changes(queue):
    return {queue.call(nvme.WRITE_ZEROES, 1, blocks(9, 1)).status,
            queue.call(nvme.DSM, 1, [0, 4], struct.pack("<4xIQ", 1, 9)).status,
            queue.call(nvme.COPY, 1, [8], struct.pack("<8xQ16x", 9)).status,
            statuses(queue, fused(queue, 9, bytes(512), bytes(512)))[0]}


def test_each_type_admits_whom_it_should(target):
    hosts = holder, registrant, _ = members(target)
    assert not holder.register(1) and not registrant.register(2)
    # What the holder, another registrant and a stranger may do.
    for kind, rights in [
            (WRITE_EXCLUSIVE, "rw r r"), (EXCLUSIVE_ACCESS, "rw - -"),
            (WRITE_REGISTRANTS, "rw rw r"), (ACCESS_REGISTRANTS, "rw rw -"),
            (WRITE_ALL, "rw rw r"), (ACCESS_ALL, "rw rw -")]:
        assert not holder.acquire(1, kind)
        # A second path has its host's rights.
        for host, may in zip(hosts + members(target), 2 * rights.split()):
            assert {host.read(), *other_reads(host.queue)} == {
                0 if "r" in may else CONFLICT}
            assert {host.write(), host.queue.call(nvme.FLUSH, 1).status,
                    *other_changes(host.queue)} == {
                0 if "w" in may else CONFLICT}
        assert registrant.report() == Report(
            2, kind, False, {"a": 1, "b": 2},
            {"a", "b"} if kind >= WRITE_ALL else {"a"})
        assert not holder.release(1, kind)
    assert [host.write() for host in hosts] == [0, 0, 0]


def test_keys_are_checked(target):
    a, b, _ = members(target)
    assert a.acquire(1, WRITE_EXCLUSIVE) == a.unregister(1) == CONFLICT
    assert a.register(0) == INVALID_FIELD
    assert [a.register(1), a.register(1), a.register(2)] == [0, 0, CONFLICT]
    assert a.replace(9, 2) == a.clear(9) == a.unregister(9) == CONFLICT
    assert not a.replace(9, 2, IGNORE_KEY) and not b.register(3)
    assert a.acquire(2, 0) == a.acquire(2, 7) == INVALID_FIELD
    assert a.send(ACQUIRE, 3, 2, 0) == a.send(RELEASE, 2, 2) == INVALID_FIELD
    assert a.send(ACQUIRE, 0x100, 2) == 0x0f  # half of its data
    assert not a.acquire(2, WRITE_EXCLUSIVE)
    assert not a.acquire(2, WRITE_EXCLUSIVE)
    assert a.acquire(2, WRITE_ALL) == b.acquire(3, WRITE_EXCLUSIVE) == CONFLICT
    assert a.release(2, WRITE_ALL) == INVALID_FIELD
    assert not b.release(3, WRITE_EXCLUSIVE) and b.write() == CONFLICT
    assert [b.preempt(3, victim, 1) for victim in (0, 9)] == [
        INVALID_FIELD, CONFLICT]
    assert a.queue.call(REPORT, 1, [15, 0], length=64).status == 0x18
    assert a.queue.ok(REPORT, 1, [0, 1], length=4).data == b"\4\0\0\0"
    assert not a.replace(2, 0)  # as Linux unregisters
    assert b.report() == Report(5, 0, False, {"b": 3}, set())
    # Linux's and SPDK's targets name no dynamic controller either.
    assert b.queue.ok(REPORT, 1, [31, 1], length=128).data[64:66] == (
        b"\xff\xff")


def test_hosts_are_told_what_they_have_lost(target):
    hosts = a, b, c = members(target)

    def told():
        return [host.notices() for host in hosts]

    assert [a.register(1), b.register(2), c.register(3)] == [0, 0, 0]
    event = a.admin.start(nvme.AER)
    assert not a.acquire(1, WRITE_EXCLUSIVE)
    assert not b.preempt(2, 1, WRITE_REGISTRANTS)
    assert a.admin.finish(event).result == 0x800006
    assert told() == [[UNREGISTERED], [], [RELEASED]]
    assert (a.write(), c.report().holders) == (CONFLICT, {"b"})
    assert not b.unregister(2) and told() == [[], [], [RELEASED]]
    assert [a.register(1), b.register(2), c.acquire(3, ACCESS_ALL)] == [0] * 3
    assert not c.unregister(3) and c.read() == CONFLICT  # the others hold it
    assert not a.preempt(1, 0, EXCLUSIVE_ACCESS) and b.read() == CONFLICT
    assert told() == [[], [UNREGISTERED], []]
    assert [b.register(2), c.register(3), c.set_feature(MASK, 8)] == [0] * 3
    assert not a.clear(1) and told() == [[], [CLEARED], []]


def test_random_commands_keep_report_and_rights_consistent(target):
    rng, hosts, succeeded = random.Random(25), members(target), 0
    for _ in range(300):
        host, before = rng.choice(hosts), hosts[0].report()
        key = before.keys.get(host.name, 1)
        other, kind = rng.randrange(4), rng.randrange(8)
        status = rng.choice([
            lambda: host.register(other), lambda: host.register(other),
            lambda: host.replace(key, other), lambda: host.acquire(key, kind),
            lambda: host.release(key, before.type),
            lambda: host.preempt(key, other, kind)])()
        after = host.report()
        succeeded += not status
        assert not status or after == before
        assert after.holders <= set(after.keys)
        assert bool(after.type) == bool(after.holders)
        writers = (set("abc") if not after.type else after.holders
                   if after.type <= EXCLUSIVE_ACCESS else set(after.keys))
        assert {each.name for each in hosts if not each.write()} == writers
    assert succeeded > 100


def test_preempt_and_abort_outlasts_the_victims_writes(node):
    back = node("back", *offer(BACK, DISK))
    front = node("front", *offer(NQN, uri(back.port, ",wait=3600")),
                 "--exclusive", "--cpus=0-1")
    victim, survivor = members(front, "ab")
    assert not victim.register(1) and not survivor.register(2)
    assert not victim.acquire(1, WRITE_EXCLUSIVE)
    with paused(back.process):
        running = start_write(victim.queue, 0, BLOCK)
        # This one has begun, but has yet to write.
        copy = victim.queue.start(nvme.COPY, 1, [8], bytes(32), inline=True)
        start_write(victim.queue, 1, BLOCK)
        abort = survivor.start(ACQUIRE, 2 | WRITE_EXCLUSIVE << 8, 2, 1)
        while survivor.report().holders != {"b"}:
            pass
        assert victim.write() == CONFLICT
        assert survivor.report() and abort not in survivor.queue.answers
    assert survivor.queue.finish(abort).status == 0
    assert (back.folder / "disk").read_bytes()[:1024] == 2 * BLOCK
    assert statuses(victim.queue, [running, copy]) == [0, CONFLICT]
    assert survivor.queue.read(8, 1) == bytes(512)


@pytest.mark.parametrize("reserved", [True, False])
def test_a_write_that_awaited_its_data_stays_aborted(serve, reserved):
    victim, survivor, other = members(serve(DISK))
    for key, member in enumerate([victim, survivor, other], 1):
        assert not member.register(key)
    assert not reserved or not victim.acquire(1, WRITE_REGISTRANTS)
    late = {}
    for member, first in (victim, 0), (other, 128):
        member.queue.start(nvme.WRITE, 1, blocks(first, 128), BLOCK * 128)
        grant = member.queue.receive()
        assert grant.kind == nvme.R2T
        late[member] = struct.unpack_from("<HHII", grant.header, 8)
    assert not survivor.send(ACQUIRE, 2 | WRITE_REGISTRANTS << 8, 2, 1)
    survivor.queue.write(0, b"s" * 65536)
    assert not victim.register(1)
    for member, status in (victim, ABORTED_BY_PREEMPT), (other, 0):
        member.queue.supply(*late[member])
        assert member.queue.finish(late[member][0]).status == status
    assert survivor.queue.read(0, 256) == b"s" * 65536 + BLOCK * 128
    assert victim.write() == 0


def test_a_registration_that_waited_its_turn_is_aborted(serve, tmp_path):
    with mounted(tmp_path / "own", "4M") as folder:
        target = serve(more=STATE)
        (tmp_path / "disk").write_bytes(bytes(4096))
        export(target, target.rpc("bdev_uring_create", filename="disk"),
               ptpl_file="own/file")
        victim, survivor = members(target, "ab")
        assert not victim.register(1, PERSIST) and not survivor.register(2)
        with frozen(folder):
            abort = survivor.start(ACQUIRE, 2 | WRITE_EXCLUSIVE << 8, 2, 1)
            survivor.report()  # which is answered after that has arrived
            again = victim.start(REGISTER, 0, 0, 1)
            victim.report()
        assert survivor.queue.finish(abort).status == 0
        assert victim.queue.finish(again).status == ABORTED_BY_PREEMPT
        assert survivor.report().keys == {"b": 2}


def test_memory_keeps_what_persists_when_it_is_exported_again(serve):
    target = serve("mem:1M")
    holder, fenced = members(target, "ab")
    assert not holder.register(1, PERSIST)
    assert not holder.acquire(1, WRITE_EXCLUSIVE)
    target.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    export(target, target.rpc("bdev_get_bdevs")[0]["name"])
    assert (holder.write(), fenced.write()) == (0, CONFLICT)
    target.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)


def test_no_two_namespaces_share_a_file_by_any_name(serve, tmp_path):
    target = serve(more=STATE)
    one, two = (target.rpc("bdev_malloc_create", num_blocks=8, block_size=512)
                for _ in range(2))
    (tmp_path / "link").symlink_to(".")
    (tmp_path / "apart").mkdir()
    export(target, one, ptpl_file="own")
    for name in "own", "./own", "link/own", "own.new":
        with pytest.raises(RpcError, match="has that ptpl_file already"):
            export(target, two, ptpl_file=name)
    export(target, two, ptpl_file="apart/own")


def test_what_persists_outlasts_a_kill_and_the_rest_does_not(serve, tmp_path):
    def restart():
        target.kill()
        return serve(DISK, more=STATE)

    target = serve(DISK, more=STATE)
    a, b, _ = members(target)
    assert guarantees(a.admin) == EVERYTHING
    assert not a.register(2**64 - 2, PERSIST) and not b.register(2)
    assert not a.acquire(2**64 - 2, WRITE_REGISTRANTS)
    before = a.report()
    (tmp_path / f"{SAVED}.new").write_text('{"vers')  # cut off by a power loss
    target = restart()
    a, b, c = members(target)
    assert (a.report(), b.write(), c.write()) == (before, 0, CONFLICT)
    assert c.set_feature(PERSISTENCE, 0) == CONFLICT
    assert not b.register(2, FORGET) and c.write() == CONFLICT
    target = restart()
    assert Member(target, "c").report() == Report(0, 0, False, {}, set())


def test_a_change_that_cannot_be_saved_changes_nothing(serve, tmp_path):
    target = serve(DISK, more=STATE)
    a, b, _ = members(target)
    assert not a.register(1, PERSIST)
    before = a.report(), (tmp_path / SAVED).read_text()
    (tmp_path / f"{SAVED}.new").mkdir()
    assert a.acquire(1, EXCLUSIVE_ACCESS) == 0x06 and not b.write()
    assert (a.report(), (tmp_path / SAVED).read_text()) == before


def test_format_1_loads_and_a_bad_file_is_refused(serve, tmp_path):
    good = (Path(__file__).parent / "reservations-1.json").read_text()
    target = serve(more=STATE)
    name = target.rpc("bdev_aio_create", uuid=UUID, filename=str(
        shutil.copy(__file__, tmp_path / "disk")))

    def edited(**changes):
        return json.dumps(json.loads(good) | changes)

    for text, cause in [
            (good[:len(good) // 2], "damaged"), ("[]", "damaged"),
            (edited(version=2), "from a later release"),
            (edited(namespace="1" * 32), "another namespace"),
            (edited(registrants=[]), "no known type or holder"),
            (edited(registrants=[7]), "registrant 1"),
            (edited(type=7), "no known type")]:
        (tmp_path / "own").write_text(text)
        with pytest.raises(RpcError, match=cause):
            export(target, name, ptpl_file="own")
    with pytest.raises(RpcError, match="No such file"):
        export(target, name, ptpl_file="unmounted/own")
    (tmp_path / "own").write_text(good)
    export(target, name, ptpl_file="own")
    target.kill()
    assert Member(serve(more=STATE), "c").report() == Report(
        7, WRITE_REGISTRANTS, True, {"a": 0x0123456789abcdef, "b": 2}, {"a"})


def test_without_state_nothing_is_promised_to_persist(serve):
    target = serve(DISK)
    host = Member(target, "a")
    assert guarantees(host.admin) == {"reservations", "types", "fused"}
    assert host.register(1, PERSIST) == INVALID_FIELD
    assert host.set_feature(WRITE_PROTECT, 1) == 0x10e
    assert "needs --state" in target.log
    assert not host.register(1) and not host.write()


def test_storage_that_others_could_serve_promises_nothing(node):
    back = node("back", *offer(BACK, DISK))
    options = [*offer(NQN, uri(back.port), "mem:1M"), *STATE]
    front = node("front", *options)
    host = Member(front, "a")
    assert guarantees(host.admin) == {"reservations"}
    assert guarantees(host.admin, 2) == {"reservations", "types",
                                         "persistence"}
    assert host.register(1) == 0x01
    assert host.set_feature(WRITE_PROTECT, 1) == INVALID_FIELD
    assert statuses(host.queue, fused(host.queue, 0, bytes(512), BLOCK)) == [
        INVALID_FIELD, 0x09]
    front.stop()
    alone = node("alone", *offer(NQN, uri(back.port)), *STATE)
    assert guarantees(alone.controller()) == set()

    front = node("front", *options, "--exclusive")
    host = Member(front, "a")
    assert guarantees(host.admin) == EVERYTHING
    assert not host.register(1, PERSIST)
    front.stop()
    assert "go round the reservations" in slingstone(
        "serve", *options, cwd=front.folder, status=1).stderr


def test_write_protection(serve):
    target = serve(DISK, more=STATE)
    a, b, _ = members(target)
    assert not a.write() and a.set_feature(WRITE_PROTECT, 3) == INVALID_FIELD
    b.admin.ok(nvme.SET_FEATURES, 0, [0x0b, 1 << 8])
    assert not a.set_feature(WRITE_PROTECT, 1)
    assert b.admin.ok(nvme.AER).result == 0x040002
    for host in b, None:
        if not host:
            target.kill()
            host = Member(serve(DISK, more=STATE), "a")
        assert host.admin.identify(0, 1)[99] == 1
        assert host.admin.ok(nvme.GET_FEATURES, 1, [WRITE_PROTECT]).result == 1
        assert {host.write(), *other_changes(host.queue)} == {PROTECTED}
        assert {host.queue.call(nvme.FLUSH, 1).status,
                *other_reads(host.queue)} == {0}
        assert host.queue.read(0, 1) == BLOCK
    assert not host.set_feature(WRITE_PROTECT, 0) and not host.write()


def test_the_library_names_a_conflict(target):
    host = Member(target, "a")
    assert not host.register(1) and not host.acquire(1, WRITE_EXCLUSIVE)
    assert "another host has reserved" in refusal("copy", __file__, target.uri)
