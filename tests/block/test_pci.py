"""The PCI function under a monitor and a guest that may break the rules."""

import contextlib
import errno
import json
import random
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from peers import nvme as n
from peers import pci as p
from peers.machine import (MIB, PAGE, Memory, add_lockable_volume,
                           await_signal, eventfd, is_closed, is_signalled,
                           open_files, unlock)
from peers.nvme import CC, CSTS, NQN, READ, WRITE, blocks
from peers.pci import FATAL, READY, Machine
from programs import RpcError, refusal, until
from test_vhost import CPUS

ADDRESS = {"trtype": "pci", "traddr": "nvme.sock"}
INVALID_OPCODE, INVALID_FIELD, TRANSFER_ERROR, BAD_PRP = 1, 2, 4, 0x13


@pytest.fixture
def target(serve):
    return serve("mem:16M", more=["--listen", "pci://nvme.sock",
                                  "--allow-host", n.HOST, "--cpus", CPUS])


@pytest.fixture
def path(target):
    return target.folder / "nvme.sock"


@pytest.fixture
def machine(path):
    return Machine(path).enable()


@pytest.fixture
def locked(start):
    target = start("--state", "state")
    add_lockable_volume(target)
    target.rpc("nvmf_create_subsystem", nqn=NQN)
    target.rpc("nvmf_subsystem_add_ns", nqn=NQN,
               namespace={"bdev_name": "slow"})
    target.rpc("nvmf_subsystem_add_listener", nqn=NQN, listen_address=ADDRESS)
    target.kill()
    return start("--state", "state", "--cpus", CPUS)


def test_it_looks_like_a_pcie_controller(path):
    machine = Machine(path)
    assert machine.config(8) >> 8 == 0x010802 and not machine.config(0x3d, 1)
    msix = machine.config(0x34, 1)
    assert machine.config(6, 2) & 0x10 and [
        machine.config(msix + at) for at in (0, 4, 8)
    ] == [128 << 16 | 0x11, 0x2000, 0x3000]
    for offset in range(0x10, 0x34, 4):
        machine.set_config(offset, 0xffffffff)
    assert [machine.config(offset) for offset in (*range(0x10, 0x2c, 4), 0x30)
            ] == [0xffffc000] + [0] * 7
    cap = machine.read(n.CAP, 8)
    assert cap == machine.read(4) << 32 | machine.read(0)
    assert cap & 0x1ffff == 0x100ff and machine.read(0x0a, 2) == 1

    data = machine.enable().identify(1)
    assert data[768:1024].rstrip(b"\0") == NQN.encode()
    assert data[536:540] == bytes(4), "no SGLs"
    assert data[320:322] == bytes(2), "no keep-alive"
    assert data[257] & 1, "doorbell buffers"
    admin = machine.admin
    effects = admin.fetch(PAGE, n.GET_LOG, 0, [1023 << 16 | 5])
    assert effects[4 * p.CREATE_SQ] and not effects[4 * n.KEEP_ALIVE]
    assert admin.run(n.SET_FEATURES, 0, [0x0f, 1]) == INVALID_FIELD
    assert admin.run(n.SET_FEATURES, 0, [0x08, 1]) == 0
    assert admin.run(n.FABRICS, 4, [0, CSTS]) == INVALID_OPCODE
    assert admin.run(n.IDENTIFY, 0, [1], flags=0x40) == INVALID_FIELD
    machine.write(CC, p.ENABLE | 1 << 14)
    until(lambda: machine.read(CSTS) == READY | 8)


def test_it_describes_itself_to_a_client(path):
    client = p.Client(path)
    reply = client.ask(p.VERSION, p.version(max_msg_fds=16, pgsizes=PAGE,
                                            write_multiple=True))
    assert reply[:4] == bytes(4) and reply[-1] == 0
    assert json.loads(reply[4:-1]) == {
        "capabilities": {"max_msg_fds": 8, "pgsizes": PAGE}}
    assert struct.unpack("<4I", client.ask(
        p.GET_INFO, struct.pack("<I12x", 16))) == (16, 3, 9, 5)
    for index in range(9):
        size = {p.BAR0: 16384, p.CONFIG: 256}.get(index, 0)
        assert struct.unpack("<4I2Q", client.ask(
            p.GET_REGION_INFO, struct.pack("<I4xI20x", 4096, index))
        ) == (32, 3 * bool(size), index, 0, size, 0)
    assert [struct.unpack("<4I", client.ask(
        p.GET_IRQ_INFO, struct.pack("<I4xI4x", 16, index)))[3]
        for index in (0, 1, 2, 4)] == [0, 0, 129, 0]


@pytest.mark.parametrize("volume, shadows", [("mem:16M", False),
                                             ("file:disk,size=16M", True)])
def test_random_transfers_agree_with_a_model(serve, volume, shadows):
    target = serve(volume,
                   more=["--listen", "pci://nvme.sock", "--cpus", CPUS])
    machine = Machine(target.folder / "nvme.sock").enable()
    queues = [machine.io(1, 2), machine.io(2, 256), machine.io(3, 7)]
    memory, model, rng = machine.memory, bytearray(2 * MIB), random.Random(1)
    for step in range(150):
        if shadows and step == 20:
            machine.use_shadows()
        first = rng.randrange(2048)
        count = rng.choice([1, 8, 9, 16, 17, 24, 100, 2048])
        span, length = slice(first * 512, (first + count) * 512), count * 512
        address = Memory.SEAM - rng.choice([0, 4, 512, PAGE, 3 * PAGE - 4])
        opcode = rng.choice([READ, WRITE, READ, WRITE, n.WRITE_ZEROES])
        memory.write(address - 4, rng.randbytes(length + 8))
        before = memory.read(address - 4, length + 8)
        if rng.random() < 0.1:
            machine.unmap()
            machine.map()
        assert not rng.choice(queues).run(
            opcode, 1, blocks(first, count),
            machine.prps(address, length, rng.choice([1, 2, 5, 512])))
        if opcode == READ:
            assert (memory.read(address - 4, length + 8)
                    == before[:4] + model[span] + before[-4:])
        else:
            model[span] = before[4:-4] if opcode == WRITE else bytes(length)
    assert target.controller().io().read(0, 2048) == model[:MIB]

    ranges = memory.place(struct.pack("<4xIQ", 2048, 0))
    assert not queues[0].run(n.DSM, 1, [0, 4], (ranges, 0))
    assert queues[0].read(0, MIB) == bytes(MIB)


def test_bad_addresses_fail_the_command_alone(machine):
    queue, memory = machine.io(), machine.memory
    good = memory.place(b"x" * PAGE)
    circle = memory.take(PAGE) + PAGE - 8
    memory.write(circle, struct.pack("<Q", circle))
    for count, prps, expected in [
            (1, (0, 0), TRANSFER_ERROR),
            (1, (Memory.END, 0), TRANSFER_ERROR),
            (1, (2**64 - 4, good), TRANSFER_ERROR),
            (1, (good + 1, 0), BAD_PRP),
            (16, (good, good + 512), BAD_PRP),
            (16, (good, Memory.END), TRANSFER_ERROR),
            (24, (good, Memory.END), TRANSFER_ERROR),
            (24, (good, good + 4), BAD_PRP),
            (24, (good, circle), BAD_PRP),
            (24, (good, machine.prp_list([good, 0])), TRANSFER_ERROR),
            (24, (good, machine.prp_list([good, good + 8])), BAD_PRP),
            (2049, (good, good), INVALID_FIELD)]:
        for opcode in WRITE, READ:
            memory.write(good, b"x" * PAGE)
            assert queue.run(opcode, 1, blocks(0, count), prps) == expected
    assert queue.run(READ, 2, blocks(0, 1), (good, 0)) == 0x0b
    assert machine.admin.run(n.GET_LOG, 0, [0xffff0002, 0xffff],
                             (good, 0)) == INVALID_FIELD
    assert queue.read(0, MIB) == bytes(MIB)


def test_queues_are_checked_made_and_deleted(machine):
    admin, good = machine.admin, machine.memory.take(4 * PAGE)
    assert not admin.run(n.SET_FEATURES, 0, [7, 0x10001])
    machine.io(1)
    for opcode, number, size, word, address, expected in [
            (p.CREATE_CQ, 0, 8, 1, good, 0x101),
            (p.CREATE_CQ, 1, 8, 1, good, 0x101),
            (p.CREATE_CQ, 129, 8, 1, good, 0x101),
            (p.CREATE_CQ, 2, 1, 1, good, 0x102),
            (p.CREATE_CQ, 2, 257, 1, good, 0x102),
            (p.CREATE_CQ, 2, 8, 0, good, INVALID_FIELD),
            (p.CREATE_CQ, 2, 8, 1, 0, INVALID_FIELD),
            (p.CREATE_CQ, 2, 8, 1, good + 16, BAD_PRP),
            (p.CREATE_CQ, 2, 8, 129 << 16 | 3, good, 0x108),
            (p.CREATE_SQ, 1, 8, 0x10001, good, 0x101),
            (p.CREATE_SQ, 3, 8, 0x10001, good, 0x101),
            (p.CREATE_SQ, 2, 8, 0x00001, good, 0x100),
            (p.CREATE_SQ, 2, 8, 0xffff0001, good, 0x100),
            (p.CREATE_SQ, 2, 65, 0x10001, Memory.END - PAGE, INVALID_FIELD),
            (p.CREATE_SQ, 2, 8, 0x10001, good, 0),
            (p.DELETE_SQ, 0, 1, 0, 0, 0x101),
            (p.DELETE_SQ, 1, 1, 0, 0, 0),
            (p.DELETE_SQ, 1, 1, 0, 0, 0x101),
            (p.DELETE_CQ, 1, 1, 0, 0, 0x10c),
            (p.DELETE_SQ, 2, 1, 0, 0, 0),
            (p.DELETE_CQ, 1, 1, 0, 0, 0),
            (p.DELETE_CQ, 0xffff, 1, 0, 0, 0x101)]:
        assert admin.run(opcode, 0, [size - 1 << 16 | number, word],
                         (address, 0)) == expected, (opcode, number)
    assert machine.io(1).read(0, 512) == bytes(512)


@pytest.mark.parametrize("shadows", [False, True])
def test_completions_wait_for_room_and_commands_for_the_bus(machine, shadows):
    if shadows:
        machine.use_shadows()
    queue = machine.io(1, 256, cq_size=2)
    machine.set_config(p.COMMAND, 2, 2)
    commands = [queue.submit(n.FLUSH, 1) for _ in range(255)]
    assert not queue.has_news()
    machine.set_config(p.COMMAND, 6, 2)
    assert not queue.finish(commands.pop(0)) and not queue.finish(commands[0])
    commands[:1] = [queue.submit(n.FLUSH, 1) for _ in range(2)]
    assert not any(map(queue.finish, commands))


def test_each_queue_has_its_interrupt_and_the_threads_take_turns(target,
                                                                 machine):
    queues = [machine.io(number) for number in (1, 2, 3, 128)]
    groups = [each["poll_group"] for each
              in target.rpc("nvmf_subsystem_get_qpairs", nqn=NQN)[1:]]
    assert groups[:2] == groups[2:]
    assert len(set(groups)) == len(CPUS.split(","))
    for queue in queues:
        queue.submit(n.FLUSH, 1)
        await_signal(queue.interrupt)
        assert queue.has_news()
        assert not any(is_signalled(each.interrupt) for each in queues)


@pytest.mark.parametrize("removal", [p.vectors(1, 1),
                                     p.vectors(0, 0, p.TRIGGER_NONE)],
                         ids=["one", "all"])
def test_an_interrupt_waits_for_its_descriptor(machine, removal):
    queue = machine.io()
    machine.ask(p.SET_IRQS, removal)
    queue.submit(n.FLUSH, 1)
    until(queue.has_news)
    await_signal(machine.set_vector(1))
    assert not is_signalled(queue.interrupt)


def test_msi_takes_the_place_of_msix_and_can_be_masked(start, tmp_path):
    start("--state", "state", "--nqn", NQN, "--volume", "mem:1M",
          "--listen", "pci://nvme.sock?msi").kill()
    start("--state", "state")
    machine = Machine(tmp_path / "nvme.sock", p.MSI).enable()
    assert machine.config(machine.config(0x34, 1)) == 0x008a0005
    with pytest.raises(OSError):
        machine.ask(p.SET_IRQS, p.vectors(0, 1), [machine.barrier])
    assert machine.admin.run(p.CREATE_CQ, 0, [0x70001, 32 << 16 | 3],
                             (machine.memory.take(PAGE), 0)) == 0x108
    masked, other = machine.io(31), machine.io(1)
    machine.write(p.INTMS, 1 << 31)
    assert machine.read(p.INTMC) == 1 << 31
    masked.submit(n.FLUSH, 1)
    until(masked.has_news)
    assert not other.run(n.FLUSH, 1) and not is_signalled(masked.interrupt)
    machine.write(p.INTMC, 1 << 31)
    await_signal(masked.interrupt)


def test_submission_queues_share_a_completion_queue(machine):
    machine.use_shadows()
    first, second = machine.io(1, cq_size=2), p.Queue(machine, 2, 64)
    assert not machine.admin.run(p.CREATE_SQ, 0, [63 << 16 | 2, 0x10001],
                                 (second.sq, 0))
    for queue in [first, second] * 10:
        queue.submit(n.FLUSH, 1)
    seen = []
    while len(seen) < 20:
        while not first.has_news():
            await_signal(first.interrupt)
        seen.append(machine.memory.unpack(
            "<10xHH", first.cq + 16 * (first.seen % 2)))
        first.seen += 1
        machine.ring(3, first.seen % 2)
    assert sorted(seen) == [(sq, cid) for sq in (1, 2) for cid in range(10)]


def is_asleep(target):
    threads = list(Path(f"/proc/{target.process.pid}/task").iterdir())
    return all((thread / "wchan").read_text() in ("ep_poll", "do_epoll_wait")
               for thread in threads
               if (thread / "comm").read_text().startswith("poll-"))


def test_shadow_doorbells_ring_only_for_a_queue_that_sleeps(target, machine):
    admin, page = machine.admin, machine.memory.take(PAGE)
    for prps in (0, page), (page, page), (page, page + PAGE + 4):
        assert admin.run(p.DOORBELL_BUFFERS, prps=prps) == INVALID_FIELD
    machine.use_shadows()
    assert admin.run(p.DOORBELL_BUFFERS, prps=(page, page + PAGE)) == 0x0c
    queue = machine.io(1, 4)
    for _ in range(9):
        until(lambda: is_asleep(target))
        before = machine.number
        command = queue.submit(n.FLUSH, 1)
        assert machine.number == before + 1
        assert not queue.finish(command)

    # A busy machine may be too slow for a while, but not for ever.
    def goes_unrung():
        before = machine.number
        commands = [queue.submit(n.FLUSH, 1) for _ in range(2)]
        assert not any(map(queue.finish, commands))
        assert not any(queue.run(n.FLUSH, 1) for _ in range(2))
        return machine.number <= before + 2

    until(goes_unrung)


@pytest.mark.parametrize("how", ["unmap", "reset", "disable"])
def test_memory_that_was_taken_back_is_never_touched_again(serve, tmp_path,
                                                           how):
    """The volume reads straight into those pages, and is still at it."""
    (tmp_path / "disk").write_bytes(b"d" * MIB)
    target = serve("file:disk", more=["--listen", "pci://nvme.sock"])
    machine = Machine(target.folder / "nvme.sock").enable()
    queue, memory = machine.io(1, 256), machine.memory
    prps = machine.prps(Memory.SEAM, MIB)
    commands = [queue.submit(READ, 1, blocks(0, 2048), prps, ring=last)
                for last in [False] * 199 + [True]]
    await_signal(queue.interrupt)
    if how == "unmap":
        machine.unmap(Memory.REGIONS[1:])
    elif how == "reset":
        machine.ask(p.RESET)
    else:
        machine.disable()
    assert memory.read(Memory.SEAM, MIB) == b"d" * MIB
    memory.write(Memory.SEAM, bytes(MIB))
    if how == "unmap":
        assert {*map(queue.finish, commands)} <= {0, TRANSFER_ERROR}
        assert queue.run(READ, 1, blocks(0, 2048), prps) == TRANSFER_ERROR
    target.stop()
    assert memory.read(Memory.SEAM, MIB) == bytes(MIB)
    assert "I/O failed" not in target.log


def test_unmapping_does_not_wait_for_a_volume_that_holds_io_back(locked):
    machine = Machine(locked.folder / "nvme.sock").enable()
    queue = machine.io()
    machine.memory.write(Memory.SEAM, b"?" * 512)
    held = queue.submit(READ, 1, blocks(0, 1), (Memory.SEAM, 0))
    assert not queue.run(n.FLUSH, 1)
    machine.unmap(Memory.REGIONS[1:])
    unlock(locked)
    assert queue.finish(held) == TRANSFER_ERROR
    assert machine.memory.read(Memory.SEAM, 512) == b"?" * 512


def test_namespaces_come_and_go(target, machine):
    admin, queue = machine.admin, machine.io()
    assert not admin.run(n.SET_FEATURES, 0, [0x0b, 0x100])
    target.rpc("bdev_malloc_create", name="more", num_blocks=8)
    for method, params, status in [
            ("add_ns", {"namespace": {"bdev_name": "more"}}, 0),
            ("remove_ns", {"nsid": 2}, 0x0b)]:
        event = admin.submit(n.AER)
        target.rpc(f"nvmf_subsystem_{method}", nqn=NQN, **params)
        assert not admin.finish(event) and admin.result == 0x040002
        changed = admin.fetch(PAGE, n.GET_LOG, n.ALL, [1023 << 16 | 4])
        assert changed[:8] == struct.pack("<II", 2, 0)
        assert queue.write(0, bytes(512), 2) == status


def test_a_broken_controller_works_again_after_a_reset(target, machine):
    def enable_with(register, value):
        machine.disable()
        machine.write(register, value)
        machine.write(CC, p.ENABLE)
        machine.write(0x1000, 1)

    for misbehave in [
            lambda: machine.write(0x1000, 32),
            lambda: machine.write(0x1004, 5),
            lambda: (machine.use_shadows(), machine.io(), machine.ring(2, 64),
                     machine.write(0x1008, 0)),
            lambda: enable_with(p.AQA, 0),
            lambda: enable_with(p.ACQ, 8),
            lambda: enable_with(p.ASQ + 4, 7),
            lambda: enable_with(p.ACQ + 4, 7),
            lambda: (machine.unmap(), machine.write(0x1000, 1))]:
        misbehave()
        until(lambda: machine.read(CSTS) & FATAL)
        machine.ask(p.DMA_UNMAP, p.unmapping(0, 0, flags=2))
        machine.map()
        machine.disable()
        machine.enable()
    assert "stopped until the guest resets it" in target.log
    assert machine.io().read(0, 512) == bytes(512)


def hold_read(machine):
    """The flush overtakes it, so it has been taken when that ends."""
    queue, buffer = machine.io(), machine.memory.place(b"?" * 512)
    queue.submit(READ, 1, blocks(0, 1), (buffer, 0))
    assert not queue.run(n.FLUSH, 1)
    return queue, buffer


@pytest.mark.parametrize("how", ["controller", "machine", "deletion"])
def test_old_commands_leave_memory_alone_after_a_reset(locked, how):
    machine = Machine(locked.folder / "nvme.sock").enable()
    queue, buffer = hold_read(machine)
    admin = machine.admin
    admin.submit(n.AER)
    deletion = admin.submit(p.DELETE_SQ, 0, [1])
    assert not admin.run(n.GET_FEATURES, 0, [7])
    assert not admin.finished and not admin.has_news()
    if how == "controller":
        machine.write(CC, 0)
    elif how == "machine":
        machine.ask(p.RESET)
        assert not machine.config(p.BAR) and not machine.read(p.AQA)
        machine.plug()
    assert machine.read(CSTS) == READY
    unlock(locked)
    if how == "deletion":
        assert not admin.finish(deletion)
    machine.disable()
    assert not machine.enable().io().write(0, bytes(512))
    assert machine.memory.read(buffer, 512) == b"?" * 512
    assert not queue.has_news() and not admin.has_news()


def test_a_successor_waits_for_running_commands(locked):
    first = Machine(locked.folder / "nvme.sock").enable()
    hold_read(first)
    first.link.close()
    second = Machine(locked.folder / "nvme.sock")
    second.write(p.AQA, 0x10001)
    second.write(CC, p.ENABLE)
    assert not second.read(CSTS)
    unlock(locked)
    until(lambda: second.read(CSTS) == READY)


def test_random_accesses_and_commands_harm_nothing(target, machine):
    rng, memory = random.Random(3), machine.memory
    offsets = [*range(0, 0x40, 2), *range(0x1000, 0x1020, 4), 0x1408, 0x3ffc]
    for _ in range(40):
        places = [0, Memory.END - PAGE, machine.admin.cq, memory.take(PAGE)]
        for queue in [machine.io(), machine.admin] * 15:
            queue.submit(rng.choice([*range(14), p.DOORBELL_BUFFERS]),
                         rng.choice([0, 1, n.ALL]),
                         [rng.choice([0, 1, 2, 7, 0x10001, 0x70002, n.ALL])
                          for _ in range(3)], rng.choices(places, k=2))
        for _ in range(15):
            offset, size = rng.choice(offsets), rng.choice([0, 1, 4, 4, 8, 99])
            value = rng.choice([0, 1, 5, 0x4001, rng.getrandbits(64)])
            for region, at in [(p.BAR0, offset), (p.CONFIG, offset * 4 + 1),
                               (p.CONFIG, rng.choice([254, n.ALL]))]:
                with contextlib.suppress(OSError):
                    machine.write(at, value, size, region)
                    machine.read(at, size, region)
        machine.ask(p.RESET)
        machine.plug()
        machine.disable()
        machine.enable()
    queue = machine.io()
    assert not queue.write(0, b"y" * 512) and queue.read(0, 512) == b"y" * 512


def test_bad_commands_are_refused_and_change_nothing(target, machine):
    queue, before = machine.io(), open_files(target)
    file, event = [machine.memory.fd], [eventfd()]
    for error, command, payload, fds in [
            (errno.EINVAL, p.VERSION, p.version(), []),
            (errno.ENOTSUP, 6, bytes(16), file),
            (errno.ENOTSUP, 0xffff, b"", []),
            (errno.EINVAL, p.DMA_MAP, bytes(31), file),
            (errno.EINVAL, p.DMA_MAP, p.mapping(0, 0), file),
            (errno.EINVAL, p.DMA_MAP, p.mapping(512, PAGE, 512), file),
            (errno.EINVAL, p.DMA_MAP, p.mapping(0, PAGE, flags=7), file),
            (errno.EINVAL, p.DMA_MAP, p.mapping(0, PAGE), file * 2),
            (errno.EINVAL, p.DMA_MAP, p.mapping(0, PAGE), event),
            (errno.EINVAL, p.DMA_MAP, p.mapping(0, 64 * MIB), file),
            (errno.EINVAL, p.DMA_MAP, p.mapping(0, MIB, 2**64 - PAGE), file),
            (errno.EINVAL, p.DMA_MAP, p.mapping(2**64 - PAGE, MIB), file),
            (errno.EEXIST, p.DMA_MAP, p.mapping(Memory.END - PAGE, MIB), file),
            (errno.EEXIST, p.DMA_MAP, p.mapping(0, 2**40), []),
            (errno.EINVAL, p.DMA_UNMAP, p.unmapping(Memory.START, PAGE), []),
            (errno.EINVAL, p.DMA_UNMAP, p.unmapping(0, 2**40), []),
            (errno.EINVAL, p.DMA_UNMAP, p.unmapping(0, PAGE, flags=1), []),
            (errno.EINVAL, p.DMA_UNMAP, p.unmapping(0, PAGE, flags=2), []),
            (errno.EINVAL, p.GET_INFO, bytes(16), []),
            (errno.EINVAL, p.GET_REGION_INFO,
             struct.pack("<I4xI20x", 32, 9), []),
            (errno.EINVAL, p.GET_IRQ_INFO, struct.pack("<I4xI4x", 16, 5), []),
            (errno.EINVAL, p.GET_IRQ_INFO, struct.pack("<I4xI4x", 16, 3), []),
            (errno.EINVAL, p.SET_IRQS, p.vectors(129, 1), event),
            (errno.EINVAL, p.SET_IRQS, p.vectors(1, n.ALL), []),
            (errno.EINVAL, p.SET_IRQS, p.vectors(0, 2), event),
            (errno.EINVAL, p.SET_IRQS, p.vectors(0, 1, index=0), event),
            (errno.ENOTSUP, p.SET_IRQS, p.vectors(0, 1, flags=9), []),
            (errno.EINVAL, p.REGION_READ, p.access(1, 0, 4), []),
            (errno.EINVAL, p.REGION_READ, p.access(p.BAR0, 0, 16), []),
            (errno.EINVAL, p.REGION_READ, p.access(p.BAR0, 2**32, 4), []),
            (errno.EINVAL, p.REGION_READ, p.access(p.CONFIG, 4, n.ALL), []),
            (errno.EINVAL, p.REGION_WRITE, p.access(p.BAR0, CC, 4), []),
            (errno.EINVAL, p.REGION_WRITE, p.access(p.CONFIG, 255, 2, 0), [])]:
        with pytest.raises(OSError) as raised:
            machine.ask(command, payload, fds)
        assert raised.value.errno == error, (command, payload)
    assert open_files(target) == before
    assert not queue.write(0, b"y" * 512) and queue.read(0, 512) == b"y" * 512


def test_only_shared_writable_memory_is_used_up_to_a_limit(machine):
    queue, file = machine.io(), [machine.memory.fd]
    for flags, fds in (3, []), (1, file):
        machine.ask(p.DMA_MAP, p.mapping(0, PAGE, 40 * MIB, flags), fds)
        assert queue.run(READ, 1, blocks(0, 1), (0, 0)) == TRANSFER_ERROR
        machine.unmap([(0, PAGE, 0)])
    for page in range(126):
        machine.ask(p.DMA_MAP, p.mapping(page * PAGE, PAGE, 40 * MIB), file)
    with pytest.raises(OSError, match="No space"):
        machine.ask(p.DMA_MAP, p.mapping(MIB, PAGE), file)
    assert not queue.run(READ, 1, blocks(0, 1), (125 * PAGE, 0))


def test_a_client_must_begin_with_a_version_that_we_have(target, path):
    for command, payload in [
            (p.VERSION, p.version(major=1)), (p.VERSION, p.version()[:-1]),
            (p.VERSION, bytes(4) + b"{\0"), (p.VERSION, b"")]:
        client = p.Client(path)
        with pytest.raises(OSError):
            client.ask(command, payload)
        assert is_closed(client.link)
    # This is how QEMU's x-pci-proxy-dev begins.
    client = p.Client(path)
    client.link.sendall(struct.pack("<I4xQ", 6, 0))
    assert is_closed(client.link)
    until(lambda: "use QEMU's vfio-user-pci" in target.log)
    assert p.Client(path).ask(p.VERSION, bytes(4))[:4] == bytes(4)


def test_bad_messages_end_the_function_and_leak_nothing(target, path):
    def shrink(machine):
        queue = machine.io()
        assert not queue.write(0, b"x" * 512)
        machine.memory.cut_off_at(Memory.SEAM)
        queue.submit(WRITE, 1, blocks(0, 1), (Memory.SEAM, 0))

    before = open_files(target)
    for misbehave in [
            shrink,
            lambda m: m.link.sendall(b"GET / HTTP/1.1\r\n"),
            lambda m: m.send(p.RESET, flags=p.REPLY),
            lambda m: m.send(p.REGION_WRITE, bytes(8192), [m.barrier]),
            lambda m: m.link.sendall(struct.pack("<HHI8x", 0, p.RESET, 15)),
            lambda m: m.send(p.SET_IRQS, p.vectors(0, 9), [m.barrier] * 9)]:
        machine = Machine(path).enable()
        misbehave(machine)
        assert is_closed(machine.link)
    until(lambda: open_files(target) <= before)
    until(lambda: "memory has shrunk" in target.log)
    assert Machine(path).enable().io().read(0, 512) == b"x" * 512


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_a_client_sees_an_end_and_no_reset_when_the_target_goes(target,
                                                                machine, how):
    """QEMU 11.1 aborts on the reset that unread messages would cause."""
    tasks = Path(f"/proc/{target.process.pid}/task")
    [closer] = subprocess.check_output(
        ["pgrep", "--parent", str(target.process.pid)], text=True).split()
    target.process.send_signal(signal.SIGSTOP)
    until(lambda: all(") T " in each.read_text()
                      for each in tasks.glob("*/stat")))
    for _ in range(20):
        machine.ring(0, 0)
    if how == "stop":
        target.process.terminate()
        target.stop(signal.SIGCONT)
    else:
        target.kill()
    assert machine.link.recv(1) == b""
    until(lambda: not Path(f"/proc/{closer}/exe").exists())


def test_listeners(target, path, machine):
    other = NQN + "2"
    target.rpc("nvmf_create_subsystem", nqn=other)
    for words, nqn, address in [
            ("is the socket of", other, {}),
            ("no discovery", n.DISCOVERY, {"traddr": "b.sock"}),
            ("nothing else", other, {"trsvcid": "4420"}),
            ("nothing else", other, {"traddr": "b.sock", "options": "intx"}),
            ("at most 107", other, {"traddr": "s" * 107}),
            ("cannot listen", other, {"traddr": "target.log"})]:
        with pytest.raises(RpcError, match=words):
            target.rpc("nvmf_subsystem_add_listener", nqn=nqn,
                       listen_address=ADDRESS | address)
    assert "nothing else" in refusal("serve", "--nqn", NQN, "--volume",
                                     "mem:1M", "--listen", "pci://", status=2)
    target.rpc("nvmf_subsystem_remove_host", nqn=NQN, host=n.HOST)
    assert machine.io().read(0, 512) == bytes(512)
    target.rpc("nvmf_subsystem_remove_listener", nqn=NQN,
               listen_address=ADDRESS)
    assert is_closed(machine.link) and not path.exists()
    assert not target.rpc("nvmf_subsystem_get_controllers", nqn=NQN)
