"""vhost-user-blk under a monitor and a guest that need not keep the rules."""

import os
import random
import resource
import struct

import pytest

from peers import vhost as v
from peers.machine import (MIB, PAGE, Memory, add_lockable_volume,
                           await_signal, connect, is_closed, is_quiet,
                           open_files, unlock)
from peers.nvme import NQN
from programs import RpcError, until
from peers.vhost import IN, IOERR, OK, OUT, WRITE, Monitor, descriptor, extent

SIZE = 16 * MIB
END = SIZE // 512
CPUS = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))


def add_device(target, volume, name="blk", **more):
    target.rpc("vhost_create_blk_controller", ctrlr=name, dev_name=volume,
               **more)
    return target.folder / name


def add_memory(target, name="scratch", block_size=512):
    return target.rpc("bdev_malloc_create", name=name, block_size=block_size,
                      num_blocks=SIZE // block_size)


def status(target):
    return target.rpc("vhost_get_controllers", name="blk")[0]


@pytest.fixture
def target(start):
    return start("--state", "state", "--cpus", CPUS)


@pytest.fixture
def path(target):
    return add_device(target, add_memory(target))


@pytest.fixture
def locked(start, target):
    add_lockable_volume(target)
    add_device(target, "slow")
    target.stop()
    return start("--state", "state")


def scatter(rng, length, flags):
    """Aligned or not, and perhaps across the seam between regions."""
    unit = rng.choice([1, 512, PAGE])
    cuts = sorted({rng.randrange(length) // unit * unit
                   for _ in range(rng.choice([0, 3, 125]))} | {0, length})
    at = Memory.SEAM - rng.randrange(length) // PAGE * PAGE
    buffers = []
    for start, end in zip(cuts, cuts[1:]):
        buffers.append((at, end - start, flags))
        at += end - start + rng.choice([0, unit])
    rng.shuffle(buffers)
    return buffers


@pytest.mark.parametrize("kind, without", [
    ("mem", 0), ("file", v.F_EVENT_IDX | v.F_FLUSH), ("packed", 0)])
def test_random_requests_agree_with_a_model(target, kind, without):
    volume = add_memory(target)
    if kind == "file":
        (target.folder / "disk").write_bytes(bytes(SIZE))
        volume = target.rpc("bdev_aio_create", filename="disk", direct=True)
    elif kind == "packed":
        volume = target.rpc("bdev_packed_create", base_bdev_name=volume,
                            size_bytes=SIZE, block_size=512)
    monitor = Monitor(add_device(target, volume), queues=3, size=4,
                      without=without)
    assert status(target)["running_queues"] == 3
    memory, model, rng = monitor.memory, bytearray(SIZE), random.Random(1)
    for _ in range(80):
        queue = rng.choice(monitor.queues)
        count = rng.choice([1, 8, 8, 200, 200, 200, 200, 2100, 8300])
        sector = rng.randrange(2000)
        span = slice(sector * 512, (sector + count) * 512)
        kind = rng.choice([IN, IN, OUT, OUT, v.WRITE_ZEROES, v.FLUSH])
        buffers = scatter(rng, count * 512, WRITE * (kind == IN))
        if kind == OUT:
            for address, length, _ in buffers:
                memory.write(address, (rng.randbytes(97) * (length // 97 + 1))
                             [:length])
        elif kind == v.WRITE_ZEROES:
            buffers = [(memory.place(extent(sector, count), 8), 16, 0)]
            model[span] = bytes(count * 512)
        elif kind == v.FLUSH:
            buffers = []
        assert queue.finish(queue.submit(kind, sector, buffers)) == OK
        data = b"".join(memory.read(*buffer[:2]) for buffer in buffers)
        if kind == OUT:
            model[span] = data
        elif kind == IN:
            assert queue.length == count * 512 + 1 and data == model[span]


def test_a_file_that_ends_within_a_request_fails_it(target):
    (target.folder / "disk").write_bytes(b"x" * 4 * PAGE)
    volume = target.rpc("bdev_aio_create", filename="disk")
    queue = Monitor(add_device(target, volume)).queue
    os.truncate(target.folder / "disk", PAGE + 512)
    pages = [(queue.memory.take(2 * PAGE), PAGE, WRITE) for _ in range(3)]
    assert queue.finish(queue.submit(IN, 0, pages)) == IOERR
    assert queue.read(8, 512) == b"x" * 512


def test_requests_wait_in_the_ring_for_buffers(target):
    (target.folder / "disk").write_bytes(bytes(MIB))
    volume = target.rpc("bdev_aio_create", filename="disk")
    queue = Monitor(add_device(target, volume)).queue
    misaligned = queue.memory.place(b"x" * (MIB + 1)) + 1
    queue.stop()
    heads = [queue.submit(OUT, 0, [(misaligned, MIB, 0)]) for _ in range(20)]
    queue.start()
    assert [queue.finish(head) for head in heads] == [OK] * 20
    assert queue.read(0, MIB) == b"x" * MIB


def test_a_stop_waits_for_few_requests_that_the_volume_holds(locked):
    monitor = Monitor(locked.folder / "blk")
    queue, address = monitor.queue, monitor.memory.take(512)
    heads = hold_writes(queue, [0])
    heads += [queue.submit(OUT, 0, [(address, 512, 0)]) for _ in range(99)]
    monitor.send(v.GET_BASE, bytes(8))
    assert is_quiet(monitor.link)
    unlock(locked)
    assert struct.unpack("<II", monitor.answer(v.GET_BASE))[1] <= 9
    queue.start()
    assert [queue.finish(head) for head in heads] == [OK] * 100


def test_a_guest_gets_another_volume_only_by_a_reset(target, path):
    monitor = Monitor(path)
    target.rpc("vhost_delete_controller", ctrlr="blk", force=True)
    monitor.queue.submit(OUT, 0, [(monitor.memory.place(b"x" * 512), 512, 0)])
    add_device(target, add_memory(target, "other"))
    monitor.connect()
    assert not status(target)["running_queues"]
    assert "another volume" in target.log
    monitor.reset()
    assert monitor.queue.read(0, 512) == bytes(512)


def test_a_machine_is_accepted_once_there_are_descriptors_again(target, path):
    pid, files = target.process.pid, resource.RLIMIT_NOFILE
    usual = resource.prlimit(pid, files)
    resource.prlimit(pid, files, (3, usual[1]))
    link = connect(path)
    link.sendall(struct.pack("<III", v.GET_FEATURES, 1, 0))
    until(lambda: "cannot accept" in target.log)
    resource.prlimit(pid, files, usual)
    assert link.recv(20)


def test_the_device_describes_itself_and_its_growth(target):
    monitor = Monitor(add_device(target, add_memory(target, "s" * 30, 4096)))
    queue = monitor.queue
    assert monitor.config("<QII4xI") == (END, MIB, 126, 4096)
    assert queue.read(0, 20, v.GET_ID) == b"s" * 20
    assert queue.run(OUT, 1, bytes(PAGE)) == IOERR
    assert queue.run(OUT, 0, bytes(512)) == IOERR
    assert queue.run(OUT, 8, b"x" * PAGE) == OK
    assert queue.run(v.DISCARD, 0, extent(8, 8)) == OK
    assert queue.read(8, PAGE) == bytes(PAGE)

    target.rpc("bdev_resize", name="s" * 30, new_size=32)
    assert monitor.notices.recv(99) == struct.pack("<III", 2, 1, 0)
    assert monitor.config("<Q") == (2 * END,)
    assert queue.run(OUT, END, bytes(PAGE)) == OK


def test_a_read_only_device_changes_nothing(target):
    monitor = Monitor(add_device(target, add_memory(target), readonly=True))
    assert monitor.features & v.F_RO
    assert monitor.queue.run(OUT, 0, b"x" * 512) == IOERR
    for kind in v.DISCARD, v.WRITE_ZEROES:
        assert monitor.queue.run(kind, 0, extent(0, 1)) == IOERR
    assert monitor.queue.read(0, 512) == bytes(512)


def test_bad_requests_get_a_status_and_change_nothing(path):
    monitor = Monitor(path)
    queue, memory = monitor.queue, monitor.memory
    good = memory.place(b"x" * MIB)
    memory.write(Memory.END - 512, b"x" * 512)
    for kind, sector, buffers, expected in [
            (OUT, END, [(good, 512, 0)], IOERR),
            (OUT, END - 1, [(good, 1024, 0)], IOERR),
            (OUT, 1 << 55, [(good, 512, 0)], IOERR),
            (OUT, 0, [(good, 511, 0)], IOERR),
            (OUT, 0, [(good, 512, 0), (0, 512, 0)], IOERR),
            (OUT, 0, [(Memory.END - 512, 1024, 0)], IOERR),
            (OUT, 0, [(2**64 - 512, 1024, 0)], IOERR),
            (OUT, 0, [(good, 2**32 - 512, 0)], IOERR),
            (OUT, 0, [(good, 512, 0)] * 200, IOERR),
            (OUT, 0, [(good, 512, WRITE)], IOERR),
            (IN, 0, [(good, 512, 0)], IOERR),
            (IN, 0, [(Memory.START - 512, 1024, WRITE)], IOERR),
            (99, 0, [], v.UNSUPP)]:
        assert queue.finish(queue.submit(kind, sector, buffers)) == expected
        assert queue.length == 1
    for kind, data, expected in [
            (v.DISCARD, extent(END, 1), IOERR),
            (v.DISCARD, extent(0, 1, 1), v.UNSUPP),
            (v.DISCARD, extent(0, 1)[:8], IOERR),
            (v.DISCARD, extent(0, 1) * 2, IOERR),
            (v.WRITE_ZEROES, extent(0, 1 << 23), IOERR),
            (v.WRITE_ZEROES, extent(0, 1, 2), v.UNSUPP)]:
        assert queue.run(kind, 0, data) == expected
    assert queue.read(0, MIB) + queue.read(END - 1, 512) == bytes(MIB + 512)
    assert memory.read(good, MIB) == b"x" * MIB


def test_a_broken_ring_stops_until_it_is_reset(target, path):
    monitor = Monitor(path, queues=2, size=8)
    good = monitor.memory.take(PAGE)
    nested = monitor.memory.place(descriptor(good, 16, v.INDIRECT))
    loop = monitor.memory.place(descriptor(good, 0, v.NEXT))
    for chain, head in [
            (descriptor(good, 16, v.NEXT), 0),
            (descriptor(good, 16, v.NEXT, 8), 0),
            (descriptor(good, 16), 0),
            (descriptor(good, 16), 8),
            (v.table([(good, 16, 0), (0, 1, WRITE)]), 0),
            (v.table([(good, 1, WRITE), (good, 16, 0)]), 0),
            (descriptor(nested, 16, v.INDIRECT), 0),
            (descriptor(loop, 16, v.INDIRECT), 0),
            (descriptor(good, 0, v.INDIRECT), 0),
            (descriptor(good, 17, v.INDIRECT), 0),
            (descriptor(Memory.END - 16, 32, v.INDIRECT), 0),
            (b"", None)]:
        queue = monitor.queue
        monitor.memory.write(queue.descriptors, chain)
        queue.publish(9) if head is None else queue.offer(head)
        await_signal(queue.error)
        assert not queue.used_index
        assert monitor.queues[1].read(0, 512) == bytes(512)
        monitor.reset()
    assert "queue 0 is stopped until the guest resets it" in target.log
    assert monitor.queue.read(0, 512) == bytes(512)


def test_a_running_request_cannot_be_offered_again(locked):
    queue = Monitor(locked.folder / "blk").queue
    head = queue.submit(OUT, 0, [(queue.memory.take(512), 512, 0)])
    queue.offer(head)
    await_signal(queue.error)
    unlock(locked)
    assert queue.finish(head) == OK and queue.stop() == 1


def test_random_rings_harm_nothing(path):
    monitor, rng = Monitor(path, size=16), random.Random(2)
    memory = monitor.memory
    header = memory.place(struct.pack("<I4xQ", OUT, 0))
    for _ in range(150):
        queue = monitor.queue
        places = [header, Memory.SEAM - 8, Memory.END - 1, 0, 2**64 - 1,
                  queue.descriptors, queue.available, queue.used]
        memory.write(queue.descriptors, b"".join(descriptor(
            rng.choice(places), rng.choice([0, 1, 16, 16, 512, 513, 2**31]),
            rng.choice([1, 1, 2, 2, 2, 3, 4, rng.randrange(8)]),
            rng.randrange(17)) for _ in range(16)))
        for head in rng.sample(range(16), 4):
            queue.offer(head)
        monitor.reset()
    assert monitor.queue.run(OUT, 0, b"y" * 512) == OK
    assert monitor.queue.read(0, 512) == b"y" * 512


def test_bad_messages_end_the_session_and_leak_nothing(target, path):
    def pair(first, second):
        return struct.pack("<II", first, second)

    before = open_files(target)
    for misbehave in [
            lambda m: m.link.sendall(b"GET / HTTP/1.1\r\n"),
            lambda m: m.link.sendall(struct.pack("<III", 1, 1, 1 << 30)),
            lambda m: m.send(v.SET_LOG_BASE, bytes(16), [0]),
            lambda m: m.send(1000),
            lambda m: m.send(v.SET_OWNER, fds=[0] * 9),
            lambda m: m.send(v.SET_NUM, bytes(4)),
            lambda m: m.send(v.SET_NUM, pair(128, 8)),
            lambda m: m.send(v.SET_NUM, pair(0, 3)),
            lambda m: m.send(v.SET_NUM, pair(0, 2048)),
            lambda m: m.send(v.SET_ADDR, bytes(40)),
            lambda m: m.send(v.SET_ADDR, struct.pack(
                "<8x3Q8x", *[Memory.START + v.MONITOR_OFFSET + 1] * 3)),
            lambda m: m.send(v.SET_ADDR, struct.pack(
                "<8x3Q8x", *[Memory.END + v.MONITOR_OFFSET - 16] * 3)),
            lambda m: m.send(v.SET_KICK, struct.pack("<Q", 256)),
            lambda m: m.send(v.GET_CONFIG, pair(2**32 - 1, 8) + bytes(12)),
            lambda m: m.send(v.GET_INFLIGHT, struct.pack("<16xHH4x", 999, 8)),
            lambda m: m.send(v.SET_INFLIGHT, m.journal[0]),
            lambda m: m.send(v.SET_INFLIGHT, struct.pack(
                "<Q8xHH4x", 1 << 40, 1, 128), [m.memory.fd]),
            lambda m: m.send(v.SET_MEM_TABLE, pair(2**31, 0)),
            lambda m: m.send_memory([(Memory.START, 64 * MIB, 0)]),
            lambda m: m.send_memory([(2**64 - PAGE, MIB, 0)]),
            lambda m: m.send_memory([(Memory.START, MIB, 1)]),
            lambda m: m.send_memory([(0, MIB, 0)], flags=1)]:
        monitor = Monitor(path)
        misbehave(monitor)
        assert is_closed(monitor.link)
    until(lambda: open_files(target) <= before)
    assert Monitor(path).queue.read(0, 512) == bytes(512)


@pytest.mark.parametrize("what", ["data", "rings", "journal"])
def test_shrunk_memory_ends_the_session(target, path, what):
    monitor = Monitor(path)
    queue = monitor.queue
    assert queue.run(OUT, 0, b"x" * 1024) == OK
    if what == "journal":
        os.ftruncate(monitor.journal[1][0], 0)
        queue.submit(v.FLUSH)
    elif what == "data":
        monitor.memory.cut_off_at(Memory.SEAM)
        queue.submit(OUT, 0, [(Memory.SEAM + 1, 1024, 0)])
    else:
        monitor.memory.cut_off_at(Memory.START)
        os.eventfd_write(queue.kick, 1)
    assert is_closed(monitor.link)
    assert "memory has shrunk" in target.log
    assert Monitor(path).queue.read(0, 1024) == b"x" * 1024


def hold_writes(queue, sectors):
    """The flush overtakes them, so they have been taken when it ends."""
    heads = [queue.submit(OUT, sector, [
        (queue.memory.place(bytes([sector]) * 512), 512, 0)])
        for sector in sectors]
    assert queue.finish(queue.submit(v.FLUSH)) == OK
    return heads


def test_a_reset_or_new_map_waits_for_running_requests(locked):
    monitor = Monitor(locked.folder / "blk")
    [head] = hold_writes(monitor.queue, [7])
    monitor.send_memory()
    monitor.send(v.GET_BASE, bytes(8))
    assert is_quiet(monitor.link)
    unlock(locked)
    assert monitor.link.recv(20)[12:] == bytes(8)
    assert monitor.answer(v.GET_BASE) == struct.pack("<II", 0, 2)
    assert monitor.queue.used_index == 2 and monitor.queue.finish(head) == OK


@pytest.mark.parametrize("second_end", [
    "kill", pytest.param("stop", marks=pytest.mark.long)])
def test_requests_survive_restarts_and_run_once(start, locked, second_end):
    monitor, target = Monitor(locked.folder / "blk"), locked
    queue, heads = monitor.queue, []
    for sector, end in enumerate(["kill", second_end, "kill"]):
        heads += hold_writes(queue, [sector])
        getattr(target, end)()
        heads.append(queue.submit(v.FLUSH))
        target = start("--state", "state")
        monitor.connect()
    unlock(target)
    assert [queue.finish(head) for head in heads] == [OK] * 6
    assert queue.read(0, 1536) == b"\0" * 512 + b"\1" * 512 + b"\2" * 512
    assert queue.stop() == queue.used_index == queue.offered


def test_a_request_that_ended_as_the_target_died_is_not_run_again(path):
    monitor = Monitor(path)
    queue, journal = monitor.queue, monitor.journal[1][0]
    head = queue.submit(v.FLUSH)
    assert queue.finish(head) == OK and queue.stop() == 1
    # The journal as it is just after the used index has been stored.
    os.pwrite(journal, struct.pack("<HH", 0, head), 0)
    os.pwrite(journal, b"\1", 4 + head)
    monitor.link.close()
    monitor.connect()
    assert queue.read(0, 512) == bytes(512)
    assert queue.stop() == queue.used_index == 2


def test_deleting_a_device_that_is_in_use(locked):
    monitor = Monitor(locked.folder / "blk")
    [head] = hold_writes(monitor.queue, [5])
    with pytest.raises(RpcError, match="a machine is connected"):
        locked.rpc("vhost_delete_controller", ctrlr="blk")
    locked.rpc("vhost_delete_controller", ctrlr="blk", force=True)
    assert is_closed(monitor.link) and not monitor.path.exists()
    assert "vhost" not in (locked.folder / "state/config.json").read_text()

    unlock(locked)
    add_device(locked, "slow")
    monitor.connect()
    assert monitor.queue.finish(head) == OK
    assert monitor.queue.read(5, 512) == b"\5" * 512
    monitor.link.close()
    locked.rpc("vhost_delete_controller", ctrlr="blk")
    locked.rpc("bdev_crypto_delete", name="slow")


def test_the_methods_refuse_clearly_and_are_saved(start, target, path):
    add_memory(target, "other")
    (target.folder / "file").write_text("kept")
    for words, name, volume, more in [
            ("exists already", "blk", "other", {}),
            ("has that socket", "b", "other", {"socket": str(path)}),
            ("in use", "b", "scratch", {}),
            ("no volume", "b", "absent", {}),
            ("it is empty", "", "other", {}),
            ("cannot listen", "file", "other", {}),
            ("cannot listen", "rpc.sock", "other", {}),
            ("cannot listen", "absent/b", "other", {}),
            ("1 to 107 bytes", "b", "other", {"socket": "s" * 200}),
            ("only transport", "b", "other", {"transport": "vfio"}),
            ("packed_ring", "b", "other", {"packed_ring": True})]:
        with pytest.raises(RpcError, match=words):
            add_device(target, volume, name, **more)
    assert (target.folder / "file").read_text() == "kept"
    target.rpc("nvmf_create_subsystem", nqn=NQN)
    for words, method, params in [
            ("scratch", "nvmf_subsystem_add_ns",
             {"nqn": NQN, "namespace": {"bdev_name": "scratch"}}),
            ("in use", "bdev_malloc_delete", {"name": "scratch"}),
            ("no device", "vhost_delete_controller", {"ctrlr": "b"}),
            ("no device", "vhost_get_controllers", {"name": "b"})]:
        with pytest.raises(RpcError, match=words):
            target.rpc(method, **params)

    add_device(target, "other", "b", socket="b.sock", readonly=True,
               cpumask="0x1")
    listed = target.rpc("vhost_get_controllers")
    assert listed[1] == {
        "serial": "other",
        "ctrlr": "b", "socket": str(target.folder / "b.sock"),
        "connected": False, "running_queues": 0, "backend_specific": {
            "block": {"readonly": True, "bdev": "other",
                      "transport": "vhost_user_blk"}}}
    assert path.stat().st_mode & 0o777 == 0o600
    target.kill()
    again = start("--state", "state")
    assert again.rpc("vhost_get_controllers") == listed
    again.stop()
    assert not path.exists()


def test_long_names_do_not_share_a_serial_number(start, target):
    def serial(name):
        return Monitor(target.folder / name).queue.read(0, 20, v.GET_ID)

    for name in "a", "b":
        add_device(target, add_memory(target, "s" * 20 + name), name)
    second = serial("b")
    assert serial("a") == b"s" * 20 != second
    with pytest.raises(RpcError, match="has the serial number"):
        add_device(target, add_memory(target), serial="s" * 20)
    target.rpc("vhost_delete_controller", ctrlr="a", force=True)
    target.stop()
    start("--state", "state")
    assert serial("b") == second
