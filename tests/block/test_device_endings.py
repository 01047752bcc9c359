"""Local disks whose guest or target leaves while I/O is unfinished."""

import contextlib
import mmap
import os
import threading
import time
from pathlib import Path

import pytest

from chains import BACK, STATE, WRITE_FAULT, node, offer
from file_systems import frozen, mounted
from loop_devices import loop_device
from peers import nvme, pci, vhost
from peers.machine import PAGE, Memory, connect, is_closed, is_quiet
from peers.nvme import CC, CSTS, NQN, PATIENCE, blocks
from programs import until
from test_paths import NEW, OLD, two_gateways
from test_power_loss import OneFailure, lose_power, stop_with_loss
from test_remote import back, relay, state_of, uri
from test_vhost import add_device

__all__ = ["back", "loop_device", "node", "relay"]

FUNCTION = ["--listen", "pci://nvme.sock"]
SHUT_DOWN = pci.ENABLE | 0x4000
SHUTTING_DOWN, SHUTDOWN_COMPLETE = 4, 8


def machine_of(target):
    return pci.Machine(target.folder / "nvme.sock").enable()


def monitor_of(target):
    """Moves the namespace's volume to a vhost device."""
    [namespace] = target.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"]
    target.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    return vhost.Monitor(add_device(target, namespace["bdev_name"]))


def begin(queue, kind, data=b""):
    """Returns once the target has given the request to the volume."""
    head = queue.submit(kind, 0, [(queue.memory.place(data), len(data), 0)])
    queue.read(0, 20, vhost.GET_ID)
    return head


def let_it_notice():
    """Nothing shows when a target has read a hang-up that ends no I/O."""
    time.sleep(0.5)


def leave(monitor, how):
    """QEMU stops the queues before it exits, unless it is killed first."""
    if how != "killed":
        monitor.send(vhost.GET_BASE, bytes(8))
    if how != "quitting":
        monitor.link.close()
    let_it_notice()


@pytest.fixture
def small(tmp_path):
    with mounted(tmp_path / "small", "8M") as folder:
        (folder / "disk").write_bytes(b"d" * (1 << 20))
        yield folder


def shut_down_function(target):
    machine = machine_of(target)
    machine.write(CC, SHUT_DOWN)
    until(lambda: machine.read(CSTS) != pci.READY | SHUTTING_DOWN)
    status = machine.read(CSTS)
    machine.disable()
    machine.enable()
    return status


def shut_down_over_tcp(target):
    controller = target.controller()
    controller.call(nvme.FABRICS, 0, [0, CC, SHUT_DOWN])
    return controller.get(CSTS)


@pytest.mark.parametrize("shut_down", [shut_down_function, shut_down_over_tcp])
def test_a_failed_shutdown_never_completes_and_leaves_the_loss(node, relay,
                                                               shut_down):
    failed = pci.READY | SHUTTING_DOWN | pci.FATAL
    front = node("front", *STATE, *offer(NQN, uri(relay.port)), *FUNCTION)
    assert shut_down(front) == pci.READY | SHUTDOWN_COMPLETE
    front.controller().io().write(0, OLD)
    relay.edit = OneFailure()
    assert shut_down(front) == failed
    stop_with_loss(front)
    front = node("front", *STATE)
    assert shut_down(front) == failed
    front.stop()
    front = node("front", *STATE)
    assert machine_of(front).io().run(nvme.FLUSH, 1) == WRITE_FAULT
    front.stop()
    assert not list(front.folder.glob("state/lost-*"))


@pytest.mark.long
@pytest.mark.parametrize("how", ["killed", "quitting"])
def test_a_flush_that_fails_as_its_guest_leaves_is_noted(node, relay, how):
    front = node("front", *STATE, *offer(NQN, uri(relay.port)))
    monitor = monitor_of(front)
    assert monitor.queue.run(vhost.OUT, 0, OLD) == vhost.OK
    failure = relay.edit = OneFailure(held=True)
    begin(monitor.queue, vhost.FLUSH)
    assert failure.has_begun.wait(PATIENCE)
    leave(monitor, how)
    failure.may_end.set()
    until(lambda: monitor.queue.used_index == 3)
    stop_with_loss(front)
    front = node("front", *STATE)
    assert vhost.Monitor(monitor.path).queue.run(vhost.FLUSH) == vhost.IOERR
    front.stop()
    assert not list(front.folder.glob("state/lost-*"))


@pytest.mark.long
def test_a_flush_that_a_stop_cut_short_still_finds_the_loss(node, back):
    front = node("front", *STATE,
                 *offer(NQN, f"packed:{uri(back.port)},size=1M"))
    monitor = monitor_of(front)
    queue = monitor.queue
    assert queue.run(vhost.OUT, 0, OLD) == queue.run(vhost.FLUSH) == vhost.OK
    stable = (back.folder / "disk").read_bytes()
    assert queue.run(vhost.OUT, 0, NEW) == vhost.OK
    back.kill()
    flush = begin(queue, vhost.FLUSH)
    front.process.terminate()
    assert front.process.wait(3 * PATIENCE) == 1
    queue.collect()
    assert flush not in queue.finished
    lose_power(node, back, stable)
    front = node("front", *STATE)
    monitor.connect()
    assert queue.read(0, 512) == OLD
    assert queue.finish(flush) == vhost.IOERR
    stop_with_loss(front)


@pytest.mark.long
@pytest.mark.parametrize("how", ["killed", "killed while quitting"])
def test_a_departed_guests_write_is_not_sent_later(node, back, how):
    cut_off, healthy, one = two_gateways(node, back)
    monitor = monitor_of(cut_off)
    monitor.queue.read(0, 512)
    back.rpc("nvmf_subsystem_remove_listener", nqn=BACK, listen_address=one)
    until(lambda: state_of(cut_off) == "resetting")
    write = begin(monitor.queue, vhost.OUT, OLD)
    leave(monitor, how)
    assert monitor_of(healthy).queue.run(vhost.OUT, 0, NEW) == vhost.OK
    back.rpc("nvmf_subsystem_add_listener", nqn=BACK, listen_address=one)
    successor = vhost.Monitor(monitor.path)
    assert successor.queue.read(0, 512) == NEW
    # A monitor that had only reconnected gets the write run, and no error.
    successor.link.close()
    monitor.connect()
    assert monitor.queue.finish(write) == vhost.OK
    assert monitor.queue.read(0, 512) == OLD


def test_a_successor_waits_for_running_requests(small, serve):
    first = monitor_of(serve("file:small/disk"))
    assert is_closed(connect(first.path))
    with frozen(small):
        write = begin(first.queue, vhost.OUT, OLD)
        first.link.close()
        first.link = connect(first.path)
        first.send(vhost.GET_FEATURES)
        assert is_quiet(first.link)
    assert first.answer(vhost.GET_FEATURES) and first.queue.used_index == 2
    assert first.queue.finish(write) == vhost.OK


def await_taken(queue):
    assert queue.run(0x7c, 1)  # refused, and after the earlier commands


@pytest.mark.long
def test_a_machine_that_is_killed_in_a_pause_loses_its_held_writes(small,
                                                                   serve):
    target = serve("file:small/disk", "file:limited,size=1M,iops=1",
                   more=FUNCTION)
    machine = machine_of(target)
    queue = machine.io()
    with frozen(small):
        queue.start_write(0, OLD)
        for block in range(50):  # the last would have to wait for 50 s
            queue.start_write(block, OLD, 2)
        await_taken(queue)
        machine.send(pci.DMA_UNMAP, pci.unmapping(*Memory.REGIONS[1][:2]))
        machine.link.close()
        let_it_notice()
        target.rpc("bdev_set_qos_limit", name="file1", rw_ios_per_sec=0)
        let_it_notice()
    target.stop()
    assert (target.folder / "limited").read_bytes().count(OLD) < 50


@contextlib.contextmanager
def stalled_read(folder, device, queue):
    """A loop device serves nothing else while a write to its file waits."""
    def running():
        return Path("/sys/block", Path(device).name,
                    "inflight").read_text().split()

    address, page = queue.memory.take(PAGE), mmap.mmap(-1, PAGE)
    fd = os.open(device, os.O_RDWR | os.O_DIRECT)
    writer = threading.Thread(target=os.pwrite, args=(fd, page, PAGE))
    try:
        with frozen(folder):
            writer.start()
            until(lambda: running() == ["0", "1"])
            queue.submit(nvme.READ, 1, blocks(0, 8), (address, 0))
            until(lambda: running() == ["1", "1"])
            yield address
        writer.join()
        until(lambda: running() == ["0", "0"])
    finally:
        os.close(fd)


@pytest.mark.long
def test_a_killed_targets_read_only_reads_stay_out_of_the_guest(
        small, loop_device, serve):
    device = loop_device("small/disk")
    target = serve(f"file:{device},readonly", more=FUNCTION)
    machine = machine_of(target)
    with stalled_read(small, device, machine.io()) as address:
        target.process.kill()
        machine.memory.write(address, NEW)
    target.kill()
    assert machine.memory.read(address, 512) == NEW


@pytest.mark.long
@pytest.mark.parametrize("how", ["removal", "stop"])
def test_a_function_goes_only_after_its_io_on_the_guests_pages(small, serve,
                                                               how):
    target = serve("file:small/disk", more=FUNCTION)
    machine = machine_of(target)
    queue = machine.io()
    with frozen(small):
        queue.start_write(0, OLD)
        await_taken(queue)
        if how == "stop":
            target.process.terminate()
        else:
            target.rpc("nvmf_subsystem_remove_listener", nqn=NQN,
                       listen_address={"trtype": "pci", "traddr": "nvme.sock"})
        let_it_notice()
        assert is_quiet(machine.link)
    assert is_closed(machine.link)
    assert (small / "disk").read_bytes()[:512] == OLD
    if how == "stop":
        assert target.process.wait(PATIENCE) == 0
