"""RBD volumes, on a real Ceph of one monitor and one OSD, on loopback."""

import contextlib
import shutil
import socket
import subprocess
import uuid

import pytest

from peers import nvme
from chains import (READ_ERROR, STATE, WRITE_FAULT, contents, exercise, export,
                    node, offer, paused, start_write, volume)
from peers.nvme import NQN, blocks
from programs import RpcError, refusal, released, until
from test_failover import Gateways, kill_each_under_load
from test_packed_pools import add, command, make_pool

__all__ = ["node"]

SIZE = 8 << 20
CONFIGURATION = """[global]
fsid = {fsid}
mon_host = v2:127.0.0.1:{port}
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
ms_bind_msgr1 = false
keyring = {folder}/keyring
run_dir = {folder}
crash_dir = {folder}
log_file = {folder}/$name.log
mon_cluster_log_file = {folder}/cluster.log
admin_socket = ""
mon_data = {folder}/mon
mon_data_avail_crit = 0
osd_data = {folder}/osd
osd_objectstore = memstore
osd_pool_default_size = 1
osd_crush_chooseleaf_type = 0
"""


class Ceph:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.conf, fsid = folder / "ceph.conf", str(uuid.uuid4())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.conf.write_text(CONFIGURATION.format(fsid=fsid, port=self.port,
                                                  folder=folder))
        (folder / "keyring").touch()
        for name in "mon.", "client.admin", "osd.0":
            self("ceph-authtool", "keyring", "--gen-key", "-n", name, "--cap",
                 "mon", "allow *", "--cap", "osd", "allow *")
        self("monmaptool", "--create", "--fsid", fsid, "--addv", "a",
             f"[v2:127.0.0.1:{self.port}]", "monmap")
        self("ceph-mon", "--mkfs", "-i", "a", "--monmap", "monmap")
        self.monitor = self.daemon("ceph-mon", "a")
        (folder / "osd").mkdir()
        self("ceph", "osd", "create", fsid)
        self("ceph-osd", "--mkfs", "-i", "0", "--osd-uuid", fsid)
        self.osd = self.daemon("ceph-osd", "0")
        self("ceph", "osd", "pool", "create", "pool", "8")

    def __call__(self, program, *arguments):
        return subprocess.run([program, "-c", self.conf, *arguments],
                              cwd=self.folder, stdout=subprocess.PIPE,
                              check=True, timeout=300).stdout

    def daemon(self, program, name):
        process = subprocess.Popen(
            [program, "-c", self.conf, "-f", "-i", name], cwd=self.folder)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process


@pytest.fixture(scope="module")
def ceph(tmp_path_factory):
    if not shutil.which("ceph-osd"):
        pytest.skip("it needs Ceph: tools/install-packages ceph")
    with contextlib.ExitStack() as stack:
        yield Ceph(tmp_path_factory.mktemp("ceph"), stack)


@pytest.fixture
def image(ceph, monkeypatch):
    # ASan finds C++'s exceptions only in what is loaded at the start.
    monkeypatch.setenv("LD_PRELOAD", "libstdc++.so.6")
    name = f"pool/{uuid.uuid4()}"
    ceph("rbd", "create", "--size", "8M", name)
    return name


def serve(node, ceph, image, options=""):
    target = node("front", *STATE,
                  *offer(NQN, f"rbd:{image},conf={ceph.conf}{options}"))
    return target, target.controller().io()


def test_the_program_starts_without_librbd():
    assert b"librbd" not in subprocess.run(
        ["ldd", released() / "slingstone"], capture_output=True,
        check=True).stdout


def test_a_key_is_kept_out_of_the_configuration(node):
    with pytest.raises(RpcError, match="a key would be saved"):
        node("front").rpc(
            "bdev_rbd_create", pool_name="pool", rbd_name="image",
            config={"key": "secret", "mon_host": "127.0.0.1:1"})


@pytest.mark.long
@pytest.mark.parametrize("block", [512, 4096])
def test_data_reaches_the_image(node, ceph, image, block):
    target, queue = serve(node, ceph, image, f",block={block}")
    model = exercise(queue, SIZE, block)
    queue.write(0, b"a" * block, block=block)
    target.kill()  # with that write not flushed
    assert ceph("rbd", "export", "--no-progress", image, "-") == (
        b"a" * block + model[block:])


@pytest.mark.long
def test_a_killed_target_gets_its_image_back(node, ceph, image):
    target, queue = serve(node, ceph, image)
    queue.write(0, b"a" * 512)
    target.kill()
    _, queue = serve(node, ceph, image)
    queue.write(1, b"b" * 512)
    assert queue.read(0, 2) == b"a" * 512 + b"b" * 512


@pytest.mark.long
def test_either_of_two_gateways_can_be_killed(node, ceph, image):
    model = kill_each_under_load(
        Gateways(node, f"rbd:{image},conf={ceph.conf}"))
    assert ceph("rbd", "export", "--no-progress", image, "-").startswith(model)


def two_gateways(node, ceph, image):
    return [node(name, *offer(NQN, f"rbd:{image},conf={ceph.conf}"))
            for name in ("first", "second")]


@pytest.mark.long
@pytest.mark.parametrize("opcode, data", [
    (nvme.WRITE, b"old!" * 128), (nvme.WRITE_ZEROES, b"")],
    ids=["write", "zeroes"])
def test_a_write_that_awaits_the_lock_can_be_given_up(node, ceph, image,
                                                      opcode, data):
    first, second = two_gateways(node, ceph, image)
    queue, other = first.controller().io(), second.controller().io()
    other.write(0, bytes(512))
    with contextlib.ExitStack() as cut_off:
        with paused(second.process):  # with the lock
            queue.start(opcode, 1, blocks(0, 1), data, inline=bool(data))
            queue.read(1, 1)  # this reaches librbd after the write
            queue.controller.socket.close()
            assert queue.closed()
            cut_off.enter_context(paused(first.process))
        other.write(0, b"new!" * 128)
    until(lambda: not first.rpc("nvmf_subsystem_get_qpairs", nqn=NQN))
    assert other.read(0, 1) == b"new!" * 128


@pytest.mark.long
def test_two_gateways_can_write_at_once(node, ceph, image):
    queues = [gateway.controller().io()
              for gateway in two_gateways(node, ceph, image)]
    for turn in range(20):
        data = bytes([turn + 1]) * 512
        writes = [(queues[block % 2], start_write(queues[block % 2], block,
                                                  data)) for block in range(8)]
        assert not any(queue.finish(cid).status for queue, cid in writes)
        assert queues[turn % 2].read(0, 8) == 8 * data


@pytest.mark.long
def test_a_pool_on_an_image_keeps_its_snapshots(node, ceph, image):
    old, new = b"old!" * 1024, b"new!" * 1024
    front = node("front", *offer(NQN), *STATE)
    make_pool(front, front.rpc(
        "bdev_rbd_create", pool_name="pool", rbd_name=image.split("/")[1],
        config={"mon_host": f"v2:127.0.0.1:{ceph.port}",
                "keyring": str(ceph.folder / "keyring")}))
    export(front, add(front, "disk"))
    queue = front.controller().io()
    queue.write(0, old)
    command(front, "snapshot", "tank/disk", "old")
    queue.write(0, new)
    export(front, "tank/old")
    front.stop()
    queue = node("front", *STATE).controller().io()
    assert (queue.read(0, 8), queue.read(0, 8, nsid=2)) == (new, old)


@pytest.mark.long
def test_a_packed_volume_is_not_served_as_an_image(node, ceph, image):
    plain = f"rbd:{image},conf={ceph.conf}"
    node("front", *offer(NQN, f"packed:{plain},size=1G")).stop()
    assert "holds a packed volume" in refusal("serve", *offer(NQN, plain))
    node("front", *offer(NQN, f"{plain},raw")).stop()


@pytest.mark.long
def test_management(node, ceph, image):
    target = node("front", *offer(NQN), *STATE)
    params = {"pool_name": "pool", "rbd_name": image.split("/")[1],
              "block_size": 512, "user_id": "admin",
              "config": {"mon_host": f"v2:127.0.0.1:{ceph.port}",
                         "keyring": str(ceph.folder / "keyring")}}
    export(target, target.rpc("bdev_rbd_create", name="a", **params))
    for wrong, cause in [({}, "in use as the volume a"),
                         ({"rbd_name": "none"}, "cannot open the image none"),
                         ({"pool_name": "none"}, "cannot open the pool none"),
                         ({"config": {"no_such": "1"}}, "option no_such")]:
        with pytest.raises(RpcError, match=cause):
            target.rpc("bdev_rbd_create", **params | wrong)
    queue = target.controller().io()
    queue.write(0, b"a" * (4 << 10))
    queue.ok(nvme.DSM, 1, [0, 4], (0).to_bytes(4, "little")
             + (SIZE // 512).to_bytes(4, "little") + bytes(8))
    assert contents(queue, SIZE) == bytes(SIZE)
    target.rpc("bdev_rbd_resize", name="a", new_size=2048)
    queue.write((2 << 21) - 1, b"z" * 512)
    ceph("rbd", "resize", "--no-progress", "--size", "3G", image)
    until(lambda: volume(target, "a")["num_blocks"] == 3 << 21)
    before = target.configuration()
    target.stop()
    target = node("front", *STATE)
    assert target.configuration() == before
    assert target.controller().io().read((2 << 21) - 1, 1) == b"z" * 512
    target.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    target.rpc("bdev_rbd_delete", name="a")


@pytest.mark.long
def test_another_image_of_the_same_name_is_not_served(node, ceph, image):
    serve(node, ceph, image, ",wait=1")[0].stop()
    ceph("rbd", "rm", "--no-progress", image)
    ceph("rbd", "create", "--size", "8M", image)
    target, queue = serve(node, ceph, image, ",wait=1")
    until(lambda: "is now another image" in target.log)
    assert queue.call(nvme.READ, 1, blocks(0, 1), length=512
                      ).status == READ_ERROR


@pytest.mark.long
def test_an_image_that_insists_on_a_cache_is_refused(ceph, image):
    ceph("rbd", "config", "image", "set", image, "rbd_cache", "true")
    assert "sets rbd_cache" in refusal(
        "serve", *offer(NQN, f"rbd:{image},conf={ceph.conf}"))


@pytest.mark.long
def test_a_stalled_cluster(node, ceph, image):
    target, queue = serve(node, ceph, image, ",wait=5")
    queue.write(0, b"a" * 512)
    with paused(ceph.osd):
        assert queue.call(nvme.WRITE, 1, blocks(0, 1), b"b" * 512
                          ).status == WRITE_FAULT
    until(lambda: not queue.call(nvme.WRITE, 1, blocks(0, 1),
                                 b"c" * 512).status)
    assert queue.read(0, 1) == b"c" * 512
    with paused(ceph.osd), paused(ceph.monitor):
        start_write(queue, 1, b"d" * 512)
        target.process.terminate()
        assert target.process.wait(nvme.PATIENCE) == 1
        assert "cannot flush rbd0" in target.log
        assert "Ceph" in refusal(
            "serve", *offer(NQN, f"rbd:{image},conf={ceph.conf}"))
        target = node("front", *STATE)
        start_write(target.controller().io(), 1, b"d" * 512)
        target.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
        target.rpc("bdev_rbd_delete", name="rbd0")
        target.stop()
