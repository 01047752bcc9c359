"""Namespaces of another target, as volumes."""

import json
import socket
import threading

import pytest

from peers import nvme
from chains import (BACK, READ_ERROR, STATE, UUID, WRITE_FAULT, exercise,
                    export, node, offer, paused, start_write, volume)
from peers.nvme import HOST, NQN, blocks
from programs import RpcError, readable, refusal, until

__all__ = ["node"]

OTHER = "nqn.2026-01.org.example:other"
OTHER_UUID = "11111111-2222-3333-4444-555555555555"
DISK = f"file:disk,size=4M,uuid={UUID}"
SIZE = 4 << 20


def path(port, **more):
    return {"trtype": "TCP", "traddr": "127.0.0.1", "trsvcid": str(port),
            **more}


def uri(port, options=""):
    return f"tcp://127.0.0.1:{port}/{BACK}{options}"


def state_of(front):
    [controller] = front.rpc("bdev_nvme_get_controllers")
    return controller["ctrlrs"][0]["state"]


@pytest.fixture
def back(node):
    return node("back", *offer(BACK, DISK), *STATE)


def chain(node, port, options=""):
    front = node("front", *offer(NQN, uri(port, options)), *STATE)
    queue = front.controller().io()
    queue.read(0, 1)
    return front, queue


@pytest.mark.parametrize("block, options", [(512, ""),
                                            (4096, "?hdgst&ddgst&nsid=1")])
def test_data_reaches_the_disk(node, block, options):
    back = node("back", *offer(BACK, f"{DISK},block={block}"))
    front = node("front", *offer(NQN, uri(back.port, options)))
    model = exercise(front.controller().io(), SIZE, block)
    assert (back.folder / "disk").read_bytes() == model


def test_attaching_and_detaching(node):
    back = node("back", *offer(BACK, DISK, "mem:1M,block=4096,readonly"),
                "--allow-host", HOST)
    front = node("front", *offer(NQN))
    where = path(back.port, subnqn=BACK, hostnqn=HOST)
    assert front.rpc("bdev_nvme_attach_controller", name="A", **where,
                     adrfam="ipv4", ctrlr_loss_timeout_sec=-1) == [
                         "An1", "An2"]
    assert [(entry["block_size"], entry["num_blocks"], entry["readonly"])
            for entry in front.rpc("bdev_get_bdevs")] == [
                (512, 8192, False), (4096, 256, True)]
    until(lambda: state_of(front) == "enabled")
    before = front.configuration()
    for params, cause in [
            ({"name": "A"}, "exists already"),
            ({}, "in use as the volume An1"),
            ({"hostnqn": OTHER}, "does not allow the host"),
            ({"subnqn": OTHER}, "there is no subsystem"),
            ({"subnqn": ""}, "the subsystem"),
            ({"trtype": "rdma"}, "only trtype"),
            ({"trsvcid": "70000"}, "port"),
            ({"psk": "key0"}, "there is no key key0"),
            ({"fast_io_fail_timeout_sec": 4000}, "at most 3600")]:
        with pytest.raises(RpcError, match=cause):
            front.rpc("bdev_nvme_attach_controller",
                      **{"name": "B", **where, **params})
    assert front.configuration() == before
    export(front, "An2")
    for params, cause in ({}, "in use"), ({"trsvcid": "1"}, "no such path"):
        with pytest.raises(RpcError, match=cause):
            front.rpc("bdev_nvme_detach_controller", name="A", **params)
    assert len(front.rpc("bdev_get_bdevs")) == 2
    front.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    front.rpc("bdev_nvme_detach_controller", name="A")
    assert front.rpc("bdev_get_bdevs") == []
    until(lambda: not back.rpc("nvmf_subsystem_get_controllers", nqn=BACK))


def test_discovery_finds_a_volume_and_follows_it(node, back):
    front = node("front", *offer(NQN))
    # Enough entries for a log of several pages, the wanted one last.
    for number in range(6):
        nqn = f"{OTHER}{number}"
        back.rpc("nvmf_create_subsystem", nqn=nqn, allow_any_host=True)
        back.rpc("nvmf_subsystem_add_listener", nqn=nqn,
                 listen_address=path(0))
    back.rpc("bdev_malloc_create", name="far", num_blocks=2048)
    export(back, "far", nqn, nsid=7, nguid=OTHER_UUID)
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        dead, live = path(nobody.getsockname()[1]), path(back.port)
        for params, cause in [
                ({"identity": "9" * 32}, "no namespace there"),
                ({"subnqn": BACK}, f"is in {nqn}, not in {BACK}"),
                ({"discovery": [dead]}, "Connection refused"),
                ({"discovery": [live] * 9}, "at most 8"),
                ({"discovery": [{"traddr": "localhost"}]}, "an IP address")]:
            with pytest.raises(RpcError, match=cause):
                front.rpc("bdev_nvme_create", **{
                    "identity": OTHER_UUID, "discovery": [live], **params})
        export(front, front.rpc("bdev_nvme_create", identity=OTHER_UUID,
                                discovery=[dead, live]))
        with pytest.raises(RpcError, match="in use as the volume nvme0"):
            front.rpc("bdev_nvme_create", subnqn=nqn, **path(
                back.rpc("nvmf_subsystem_get_listeners",
                         nqn=nqn)[0]["address"]["trsvcid"]))
        queue = front.controller().io()
        queue.write(0, b"a" * 512)
        [old] = back.rpc("nvmf_subsystem_get_listeners", nqn=nqn)
        back.rpc("nvmf_subsystem_add_listener", nqn=nqn, listen_address=live)
        back.rpc("nvmf_subsystem_remove_listener", nqn=nqn,
                 listen_address=old["address"])
        assert queue.read(0, 1) == b"a" * 512


def test_load_rides_out_crashes(node, back):
    _, queue = chain(node, back.port)
    backs = [back]

    def crash():
        backs[-1].kill()
        backs.append(node("back", *STATE))

    model = exercise(queue, SIZE, rounds=3, meanwhile=crash)
    assert (back.folder / "disk").read_bytes() == model


def test_io_never_lands_on_another_namespace(node, back):
    front, queue = chain(node, back.port)
    back.rpc("nvmf_subsystem_remove_ns", nqn=BACK, nsid=1)
    back.rpc("bdev_malloc_create", name="other", num_blocks=8192)
    export(back, "other", BACK, nsid=1)
    write = start_write(queue, 0, b"a" * 512)
    until(lambda: "no namespace there has the UUID" in front.log)
    export(back, "file0", BACK, nsid=2)
    assert queue.finish(write).status == 0
    direct = back.controller(nqn=BACK).io()
    assert direct.read(0, 1, nsid=1) == bytes(512)
    assert direct.read(0, 1, nsid=2) == b"a" * 512


class Relay(threading.Thread):
    """A network that can strand the target's ends of its connections."""

    def __init__(self, port):
        super().__init__(daemon=True)
        self.edit = bytes
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.onward = self.listener.getsockname()[1], port
        self.peers, self.far, self.stranded = {}, set(), []
        self.cut_at, self.held, self.ending = None, None, False
        self.start()

    def run(self):
        while not self.ending:
            ready = readable([self.listener, *self.peers], .05)
            if ready and ready[0] is self.listener:
                near = self.listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self.onward))
                for end in near, far:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.peers |= {near: far, far: near}
                self.far.add(far)
            elif ready:
                self.forward(ready[0])

    def forward(self, end):
        try:
            data = end.recv(1 << 20)
            if self.cut_at and self.cut_at in data:
                return self.cut(self.peers[end], data)
            self.peers[end].sendall(self.edit(data))
        except OSError:
            data = b""
        if not data:
            self.peers.pop(self.peers.pop(end)).close()
            end.close()

    def cut(self, far, data):
        self.stranded = [end for end in self.peers if end in self.far]
        for end in self.peers.keys() - self.far:
            end.close()
        self.peers, self.cut_at, self.held = {}, None, (far, data)

    def close(self):
        self.ending = True
        self.join()
        for end in self.listener, *self.peers, *self.far:
            end.close()


@pytest.fixture
def relay(back):
    relay = Relay(back.port)
    yield relay
    relay.close()


def test_a_target_with_small_transfers_and_few_commands(node, back, relay):
    def modest(data):
        data = bytearray(data)
        identify = data.find(b"Slingstone  ") - 24
        if identify >= 0:
            data[identify + 77] = 1  # MDTS: 8 KiB
            data[identify + 520] = 0  # ONCS
            edits.append(identify)
        return data

    edits, relay.edit = [], modest
    front, queue = chain(node, relay.port)
    model = exercise(queue, SIZE, rounds=2)
    queue.ok(nvme.DSM, 1, [0, 4], bytes(4) + b"\x08" + bytes(11))
    assert edits and (back.folder / "disk").read_bytes() == model
    front.stop()


def test_discovery_follows_a_referral(node, relay):
    def refer(data):
        data = bytearray(data)
        entry = data.find(BACK.encode()) - 256
        if entry >= 0:
            data[entry + 2] = 1
            edits.append(entry)
        return data

    edits, relay.edit = [], refer
    node("front").rpc("bdev_nvme_create", identity=UUID,
                      discovery=[path(relay.port)])
    assert edits


def test_attaching_again_waits_for_old_writes_too(node, relay):
    front, queue = chain(node, relay.port)
    relay.cut_at = b"old!" * 128
    start_write(queue, 0, relay.cut_at)
    until(lambda: relay.held)
    front.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    front.rpc("bdev_nvme_delete", name="nvme0")
    front.rpc("bdev_nvme_create", name="again", hostnqn=OTHER,
              **path(relay.port, subnqn=BACK))
    until(lambda: "again is reconnecting: writes from the last" in front.log)
    for end in relay.stranded:
        end.close()
    until(lambda: state_of(front) == "enabled")


@pytest.mark.parametrize("heals", [True, pytest.param(
    False, marks=pytest.mark.long)])
def test_a_delayed_write_cannot_land_on_a_newer_one(node, back, relay, heals):
    front, queue = chain(node, relay.port)
    relay.cut_at = b"old!" * 128
    write = start_write(queue, 0, relay.cut_at)
    until(lambda: "may still be running" in front.log)
    assert (back.folder / "disk").read_bytes()[:512] == bytes(512)
    far, delayed = relay.held
    if heals:
        far.sendall(delayed)
        for end in relay.stranded:
            end.shutdown(socket.SHUT_WR)
    assert queue.finish(write).status == 0
    queue.write(0, b"new!" * 128)
    if not heals:  # its keep-alive timer has ended the old controller
        assert nvme.Wire(far).closed()
    assert queue.read(0, 1) == b"new!" * 128
    front.stop()


@pytest.mark.parametrize("outage", ["dead", "stalled"])
def test_the_wait_is_bounded_and_service_returns(node, back, outage):
    front, queue = chain(node, back.port, ",wait=1")
    with paused(back.process):
        if outage == "dead":
            back.kill()
        assert queue.call(nvme.WRITE, 1, blocks(0, 1), b"a" * 512
                          ).status == WRITE_FAULT
        assert queue.call(nvme.READ, 1, blocks(0, 1), length=512
                          ).status == READ_ERROR
        assert state_of(front) == "resetting"
    if outage == "dead":
        node("back", *STATE)
    until(lambda: state_of(front) == "enabled")
    queue.write(0, b"b" * 512)
    assert queue.read(0, 1) == b"b" * 512


@pytest.mark.long
def test_an_outage_behind_the_back_end_is_no_loss(node, back):
    middle = node("middle", *offer(BACK, uri(back.port, ",wait=1")))
    front, queue = chain(node, middle.port)
    queue.write(0, b"a" * 512)
    with paused(back.process):
        assert queue.call(nvme.FLUSH, 1).status == WRITE_FAULT
    until(lambda: not queue.call(nvme.FLUSH, 1).status)
    assert "lost writes" not in front.log


@pytest.mark.parametrize("outage", ["dead", "stalled"])
def test_taking_down_does_not_wait_for_the_back_end(node, back, outage):
    front, queue = chain(node, back.port, ",wait=3600")
    with paused(back.process):
        if outage == "dead":
            back.kill()
        else:
            with pytest.raises(RpcError, match="not answer"):
                front.rpc("bdev_nvme_attach_controller", name="B",
                          **path(back.port, subnqn=BACK),
                          fabrics_connect_timeout_us=100_000)
        start_write(queue, 0, b"a" * 512)
        queue.controller.socket.close()
        front.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
        front.rpc("bdev_nvme_detach_controller", name="nvme0")
        until(lambda: not front.rpc("nvmf_subsystem_get_controllers", nqn=NQN))
        assert front.rpc("bdev_get_bdevs") == []


def test_shutdown_ends_and_owns_up_to_a_missed_flush(node, back):
    front, queue = chain(node, back.port, ",wait=3600")
    queue.write(0, b"a" * 512)
    with paused(back.process):
        start_write(queue, 1, b"b" * 512)
        front.process.terminate()
        assert front.process.wait(nvme.PATIENCE) == 1
    assert "cannot flush nvme0" in front.log


def test_a_restart_needs_no_back_end(node, back):
    front, queue = chain(node, back.port)
    queue.write(0, b"a" * 512)
    back.rpc("bdev_resize", name="file0", new_size=8)
    until(lambda: volume(front, "nvme0")["num_blocks"] == 16384)
    before = front.configuration()
    state = front.folder / "state/config.json"
    saved = json.loads(state.read_text())
    front.kill()
    back.stop()
    assert "Connection refused" in refusal("serve",
                                           *offer(NQN, uri(back.port)))
    front = node("front", *STATE)
    assert front.configuration() == before
    assert json.loads(state.read_text()) == saved
    queue = front.controller().io()
    write = start_write(queue, 16383, b"z" * 512)
    node("back", *STATE)
    assert queue.finish(write).status == 0
    assert queue.read(0, 1) == b"a" * 512
