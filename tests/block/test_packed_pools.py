"""Pools, snapshots and clones, through the program."""

import json
import random
import shutil
import threading

import pytest

from chains import (BACK, STATE, export, node, offer, start_write, volume)
from peers.nvme import FLUSH, NQN, WRITE, blocks
from peers.pool import Pool
from programs import RpcError, refusal, slingstone, until
from test_packed import (CHUNK, DATA_START, MIB, contents, info, on_disk,
                         overwrite, text)
from test_stacks import KEY

__all__ = ["node"]

READ_ONLY = 0x20


def make_pool(target, base=None):
    if not base:
        with (target.folder / "pool").open("wb") as file:
            file.truncate(1 << 30)
        base = target.rpc("bdev_uring_create", filename="pool")
    return target.rpc("bdev_lvol_create_lvstore", bdev_name=base,
                      lvs_name="tank")


def add(target, name, size=64):
    return target.rpc("bdev_lvol_create", lvs_name="tank", lvol_name=name,
                      size_in_mib=size, thin_provision=True)


def command(target, action, *arguments, **options):
    return slingstone("volume", action, "rpc.sock", *arguments,
                      cwd=target.folder, **options).stdout


def store(target):
    [found] = target.rpc("bdev_lvol_get_lvstores")
    return found


@pytest.fixture
def front(node):
    front = node("front", *offer(NQN), *STATE)
    make_pool(front)
    return front


def test_snapshots_and_clones_survive_a_kill_and_go_in_any_order(node, front):
    first, second, third = (text(4096, seed) for seed in range(3))
    export(front, add(front, "disk"))
    queue = front.controller().io()
    queue.write(0, first)
    front.rpc("bdev_lvol_snapshot", lvol_name="tank/disk", snapshot_name="old")
    front.rpc("bdev_lvol_clone", snapshot_name="tank/old", clone_name="twin")
    export(front, "tank/old"), export(front, "tank/twin")
    queue.write(0, second)
    queue.write(8, third, nsid=3)
    assert queue.call(WRITE, 2, blocks(0, 8), third).status == READ_ONLY
    front.rpc("bdev_lvol_resize", name="tank/twin", size_in_mib=128)
    front.rpc("bdev_lvol_rename", old_name="tank/twin", new_name="other")
    before = front.configuration(), front.rpc("bdev_lvol_get_lvols")
    assert len({each["uuid"] for each in before[1]}) == 3
    assert [each.get("base_snapshot") for each in before[1]] == [
        "old", None, "old"]
    front.kill()

    front = node("front", *STATE)
    assert (front.configuration(), front.rpc("bdev_lvol_get_lvols")) == before
    with pytest.raises(RpcError, match="tank/old is in use"):
        front.rpc("bdev_lvol_delete", name="tank/old")
    queue = front.controller().io()
    expected = {1: second + bytes(4096), 2: first + bytes(4096),
                3: first + third}
    for nsid, name in (2, "old"), (1, "disk"), (3, "other"):
        assert {each: queue.read(0, 16, nsid=each)
                for each in expected} == expected
        front.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=nsid)
        front.rpc("bdev_lvol_delete", name=f"tank/{name}")
        del expected[nsid]
    until(lambda: store(front)["stored_bytes"] == 0)


def test_an_online_backup_holds_one_moment(node):
    """A writer numbers its writes, and goes round the pages in order."""
    front = node("front", *offer(NQN, "packed:pack,size=1M"))
    backup = node("back", *offer(NQN, "packed:pack,size=1M"))
    queue, written, stop = front.controller().io(), [0], threading.Event()

    def write():
        while not stop.is_set():
            queue.write(written[0] % 256 * 8,
                        written[0].to_bytes(4, "big") * 1024, inline=True)
            written[0] += 1

    writer = threading.Thread(target=write)
    writer.start()
    try:
        until(lambda: written[0] > 300)
        nsid = command(front, "snapshot", "packed0", "now", "--export",
                       NQN).split()[1]
        slingstone("copy", f"{front.uri}?{nsid}", backup.uri)
    finally:
        stop.set()
        writer.join()
    data = contents(backup, MIB)
    numbers = sorted(int.from_bytes(data[at:at + 4], "big")
                     for at in range(0, MIB, 4096))
    assert numbers == list(range(numbers[0], numbers[0] + 256))
    assert 300 <= numbers[-1] < written[0] - 1
    assert "the same namespace" in refusal("copy", front.uri, front.uri)


def test_a_scrub_names_each_volume_that_has_the_damage(front):
    noise = random.Random(1).randbytes(CHUNK)
    assert command(front, "add", "tank/disk", "--size=1G", "--export",
                   NQN).endswith(" nsid=1\n")
    queue = front.controller().io()
    queue.write(128, noise)
    command(front, "snapshot", "tank/disk", "old")
    queue.write(0, text(CHUNK))
    assert command(front, "check", "tank") == (
        f"no damage in {2 * CHUNK} bytes of data\n")
    path = front.folder / "pool"
    with path.open("rb") as file:
        overwrite(path, file.read(16 * MIB).index(noise), b"oops")
    assert command(front, "check", "tank", status=1).splitlines() == [
        f"damaged: {CHUNK} bytes at {CHUNK} of {name}"
        for name in ("disk", "old")]
    assert queue.read(0, 128) == text(CHUNK)


def test_a_scrub_repairs_the_stored_map(serve, tmp_path):
    target, path = serve("packed:pack,size=1G"), tmp_path / "pack"
    target.controller().io().write(0, text(CHUNK))
    target.stop()
    target = serve("packed:pack")
    overwrite(path, path.stat().st_size - 7 * 4096, b"oops" * 7000)
    command(target, "check", "packed0")
    target.kill()
    assert "no damage" in slingstone("volume", "check", path).stdout


def test_deleting_what_has_a_damaged_map_makes_a_pool_writable(node, front):
    export(front, add(front, "good")), export(front, add(front, "bad"))
    queue, path = front.controller().io(), front.folder / "pool"
    queue.write(0, text(CHUNK))
    queue.write(0, text(CHUNK, 1), nsid=2)
    front.rpc("bdev_lvol_snapshot", lvol_name="tank/bad", snapshot_name="old")
    front.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=2)
    front.stop()
    with path.open("rb") as file:
        image = file.read(16 * MIB)
    pool = Pool(image)
    leaf = image.index(pool.maps[pool.names["bad"]][0][-1], DATA_START)
    overwrite(path, leaf, b"oops")
    for left in ["bad", "old"], ["old"]:
        found = slingstone("volume", "check", path, status=1).stdout
        assert [line.split()[-1] for line in found.splitlines()] == left
        assert "read-only" in slingstone("volume", "clone", path, "good",
                                         "new", status=1).stderr
        with path.open("rb") as file:
            before = file.read(16 * MIB)[DATA_START:]
            slingstone("volume", "delete", path, left[0])
            file.seek(DATA_START)
            assert file.read(len(before)) == before
    queue = node("front", *STATE).controller().io()
    queue.write(128, text(CHUNK, 2))
    assert queue.read(0, 256) == text(CHUNK) + text(CHUNK, 2)


def test_an_idle_pool_compacts_small_writes(serve, tmp_path):
    target = serve("packed:pack,size=1G")
    queue, empty = target.controller().io(), on_disk(tmp_path / "pack")
    data = bytearray(MIB)
    for page in range(1, 256, 2):
        data[page * 4096:(page + 1) * 4096] = b"%4d" % page * 1024
        queue.write(page * 8, b"%4d" % page * 1024, inline=True)
    until(lambda: on_disk(tmp_path / "pack") <= empty + 2 * CHUNK)
    assert contents(target, MIB) == data


def test_the_commands_work_without_a_target(node, tmp_path):
    def run(*arguments):
        return slingstone("volume", *arguments, cwd=tmp_path).stdout

    def members(path):
        return {each["alias"]: (each["size_bytes"], each["is_snapshot"])
                for each in json.loads(run("list", path, "--json"))}

    run("create", "pool", "--pool", "tank")
    uuid = run("add", "pool", "disk", "--size", "1G").strip()
    run("snapshot", "pool", "tank/disk", "old")
    run("clone", "pool", "old", "twin")
    run("grow", "pool", "twin", "--size", "2G")
    for arguments, cause in [
        ("add pool old --size 1G", "named old already"),
        ("add pool a/b --size 1G", "cannot hold a slash"),
        ("add pool big --size 65T", "at most 64 TiB"),
        ("grow pool old --size 2G", "only a writable volume"),
        ("grow pool twin --size 1G", "cannot shrink"),
        ("delete pool absent", "no volume absent"),
    ]:
        assert cause in refusal("volume", *arguments.split(), cwd=tmp_path)
    assert "no main volume" in refusal("serve", *offer(NQN, "packed:pool"),
                                       cwd=tmp_path)
    shutil.copy(tmp_path / "pool", tmp_path / "copy")
    run("reidentify", "copy")
    assert uuid in run("list", "pool") and uuid not in run("list", "copy")
    assert info(tmp_path / "pool")["uuid"] != info(tmp_path / "copy")["uuid"]
    run("delete", "pool", uuid)
    assert members("pool") == {"tank/old": (1 << 30, True),
                               "tank/twin": (2 << 30, False)}

    front = node("front", *offer(NQN))
    base = front.rpc("bdev_uring_create", filename="../pool")
    with pytest.raises(RpcError, match="holds the pool tank"):
        front.rpc("bdev_lvol_create_lvstore", bdev_name=base, lvs_name="new")
    make_pool(front, base)
    assert members("front/rpc.sock").keys() == {"tank/old", "tank/twin"}


def test_a_pool_in_use_stays_and_is_never_a_disk(node, front):
    export(front, add(front, "disk"))
    add(front, "spare")
    with pytest.raises(RpcError, match="no volume tank"):
        export(front, "tank")
    for method in "bdev_lvol_delete_lvstore", "bdev_lvol_close_lvstore":
        with pytest.raises(RpcError, match="tank/disk is in use"):
            front.rpc(method, lvs_name="tank")
    front.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    front.rpc("bdev_lvol_close_lvstore", lvs_name="tank")
    assert [each["name"] for each in front.rpc("bdev_get_bdevs")] == ["file0"]
    front.rpc("bdev_lvol_delete_lvstore", uuid=make_pool(front, "file0"))
    front.rpc("bdev_lvol_create_lvstore", bdev_name="file0", lvs_name="new")
    front.stop()
    front = node("front", *STATE)
    assert store(front)["name"] == "new"
    assert front.rpc("bdev_lvol_get_lvols") == []


def test_a_pool_on_an_encrypted_remote_volume_waits_for_both(node):
    back = node("back", *offer(BACK, "file:disk,size=16M,raw"), *STATE)
    front = node("front", *offer(NQN), *STATE)
    [far] = front.rpc("bdev_nvme_attach_controller", name="far", subnqn=BACK,
                      traddr="127.0.0.1", trsvcid=str(back.port))
    safe = front.rpc("bdev_crypto_create", base_bdev_name=far, **KEY)
    make_pool(front, safe)
    export(front, add(front, "disk"))
    secret = b"a secret" * 512
    front.controller().io().write(0, secret)
    command(front, "snapshot", "tank/disk", "old")
    front.stop()
    back.stop()
    assert b"a secret" not in (back.folder / "disk").read_bytes()

    front = node("front", *STATE)
    queue = front.controller().io()
    write = start_write(queue, 8, secret)
    with pytest.raises(RpcError, match="is waiting for"):
        add(front, "early")
    node("back", *STATE)
    front.rpc("bdev_crypto_set_key", name=safe, **KEY)
    assert queue.finish(write).status == 0
    export(front, "tank/old")
    assert queue.read(0, 16) == secret * 2
    assert queue.read(0, 16, nsid=2) == secret + bytes(4096)


def test_a_deleted_volume_is_not_listed_once_its_pool_has_loaded(node):
    front = node("front", *offer(NQN), *STATE)
    with (front.folder / "pool").open("wb") as file:
        file.truncate(1 << 30)
    base = front.rpc("bdev_uring_create", filename="pool")
    safe = front.rpc("bdev_crypto_create", base_bdev_name=base, **KEY)
    make_pool(front, safe)
    deleted, kept = add(front, "deleted"), add(front, "kept")
    export(front, deleted)
    front.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    front.rpc("bdev_lvol_delete", name=deleted)
    front.stop()
    front = node("front", *STATE)
    front.rpc("bdev_crypto_set_key", name=safe, **KEY)

    def listed():
        return {each["name"] for each in front.rpc("bdev_get_bdevs")}

    until(lambda: kept in listed())
    assert deleted not in listed()


def test_a_pool_in_memory_comes_back_with_new_empty_volumes(node):
    front = node("front", *offer(NQN), *STATE)
    make_pool(front, front.rpc("bdev_malloc_create", num_blocks=16384))
    uuid = add(front, "disk")
    export(front, uuid)
    front.controller().io().write(0, text(4096))
    for _ in range(2):
        front.stop()
        front = node("front", *STATE)
        assert volume(front, "tank/disk")["uuid"] != uuid
        queue = front.controller().io()
        assert queue.read(0, 8) == bytes(4096)
        queue.ok(FLUSH, 1)


def test_a_pool_whose_disk_is_missing_comes_back(node, front):
    uuid, spare = add(front, "disk"), add(front, "spare")
    export(front, uuid)
    export(front, front.rpc("bdev_malloc_create", num_blocks=8))
    front.controller().io().write(0, text(4096))
    front.stop()
    (front.folder / "pool").rename(front.folder / "away")
    front = node("front", *STATE)
    assert volume(front, uuid)["health"] == "missing"
    with pytest.raises(RpcError, match="^[^N]* which waits for its storage"):
        front.rpc("bdev_lvol_delete", name=spare)
    (front.folder / "away").rename(front.folder / "pool")
    until(lambda: volume(front, uuid)["health"] == "ok")
    assert front.controller().io().read(0, 8) == text(4096)
    front.rpc("bdev_lvol_delete", name=spare)


def test_a_configuration_file_opens_a_pool(node, front):
    export(front, add(front, "disk"))
    front.controller().io().write(0, text(4096))
    saved = front.rpc("save_config")
    front.stop()
    typed = {"config": [
        {"method": "bdev_uring_create", "params": {"filename": "pool"}},
        {"method": "bdev_lvol_create_lvstore",
         "params": {"bdev_name": "file0", "lvs_name": "tank"}},
        *saved["subsystems"][3]["config"]]}
    typed = json.dumps(typed).replace(
        saved["subsystems"][1]["config"][-1]["params"]["name"], "tank/disk")
    for document in json.dumps(saved), typed:
        (front.folder / "target.json").write_text(document)
        slingstone("serve", "--config=target.json", "--check",
                   cwd=front.folder)
        front = node("front", "--config=target.json")
        assert front.controller().io().read(0, 8) == text(4096)
        front.stop()


def test_a_volume_with_limits_can_be_deleted_for_good(node, front):
    uuid = add(front, "disk")
    front.rpc("bdev_set_qos_limit", name="tank/disk", rw_ios_per_sec=1000)
    with pytest.raises(RpcError, match="bdev_lvol_delete deletes it"):
        front.rpc("bdev_packed_delete", name=uuid)
    front.rpc("bdev_lvol_delete", name=uuid)
    front.kill()
    assert node("front", *STATE).rpc("bdev_lvol_get_lvols") == []


def test_the_calls_of_spdk_csi(front):
    """Its controller's calls, with the error texts by which it steers."""
    def publish(uuid):
        nqn = f"nqn.2020-04.io.spdk.csi:uuid:{uuid}"
        found = volume(front, uuid)
        assert found["uuid"] == uuid
        assert found["block_size"] * found["num_blocks"] == 64 * MIB
        assert found["driver_specific"]["lvol"]["lvol_store_uuid"] == (
            store(front)["uuid"])
        with pytest.raises(RpcError, match="Invalid parameters"):
            front.rpc("nvmf_subsystem_get_listeners", nqn=nqn)
        front.rpc("nvmf_create_transport", trtype="TCP")
        front.rpc("nvmf_create_subsystem", nqn=nqn, allow_any_host=True,
                  serial_number="spdkcsi-sn", model_number=uuid)
        nsid = export(front, uuid, nqn)
        address = {"trtype": "TCP", "adrfam": "IPv4", "traddr": "127.0.0.1",
                   "trsvcid": str(front.port)}
        front.rpc("nvmf_subsystem_add_listener", nqn=nqn,
                  listen_address=address)
        [listener] = front.rpc("nvmf_subsystem_get_listeners", nqn=nqn)
        assert address.items() <= listener["address"].items()
        [subsystem] = front.rpc("nvmf_get_subsystems", nqn=nqn)
        assert subsystem["namespaces"][0]["bdev_name"] == uuid
        return nqn, nsid

    name = "pvc-01234567-89ab-cdef-0123-456789abcdef"
    assert store(front)["free_clusters"] * store(front)["cluster_size"] > MIB
    with pytest.raises(RpcError, match="No such device"):
        volume(front, f"tank/{name}")
    uuid = front.rpc("bdev_lvol_create", lvol_name=name, size=64 * MIB,
                     lvs_name="tank", clear_method="unmap",
                     thin_provision=True)
    assert volume(front, f"tank/{name}")["uuid"] == uuid
    published = {uuid: publish(uuid)}
    front.controller(nqn=published[uuid][0]).io().write(0, text(4096))
    snapshot = front.rpc("bdev_lvol_snapshot", lvol_name=uuid,
                         snapshot_name=f"snapshot-{name}")
    clone = front.rpc("bdev_lvol_clone", snapshot_name=snapshot,
                      clone_name=f"clone-{name}")
    published[clone] = publish(clone)
    front.rpc("bdev_lvol_delete", name=snapshot)
    for each, (nqn, nsid) in published.items():
        assert front.controller(nqn=nqn).io().read(0, 8) == text(4096)
        front.rpc("nvmf_subsystem_remove_ns", nqn=nqn, nsid=nsid)
        front.rpc("nvmf_delete_subsystem", nqn=nqn)
        front.rpc("bdev_lvol_delete", name=each)
        with pytest.raises(RpcError, match="No such device"):
            front.rpc("bdev_lvol_delete", name=each)
