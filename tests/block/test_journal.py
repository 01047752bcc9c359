"""Saved state that is too large to be rewritten for each change."""

import contextlib
import json
import os
import random
import uuid
import zlib

import pytest

from file_systems import fill, mounted
from peers.nvme import NQN, PATIENCE
from programs import RpcError, refusal, sanitized, until

STATE = ["--state", "state"]
BALLAST = [{"method": "bdev_null_create",
            "params": {"name": f"ballast{number}", "num_blocks": 8}}
           for number in range(200)]
SECRET = "DHHC-1:00:ia6zGodOr4SEG0Zzaw398rpY0wqipUWj4jWjUh4HWUz6aQ2n:"


def lay_out(folder, calls=BALLAST):
    (folder / "state").mkdir(exist_ok=True)
    (folder / "state/journal").unlink(missing_ok=True)
    (folder / "state/config.json").write_text(json.dumps(
        {"version": 1, "storage": [], "config": calls}))


def add(target, name):
    target.rpc("bdev_null_create", name=name, num_blocks=8)


def names(target):
    return [volume["name"] for volume in target.rpc("bdev_get_bdevs")
            if not volume["name"].startswith("ballast")]


def saved(folder):
    return json.loads((folder / "state/config.json").read_text())


def killed_after(start, folder, *volumes):
    """Returns the journal. It tries again if that was folded in meanwhile."""
    journal = folder / "state/journal"

    def attempt():
        lay_out(folder)
        target = start(*STATE)
        for name in volumes:
            add(target, name)
        target.kill()
        return journal.exists() and (
            journal.read_text().count("\n") == len(volumes) + 1)
    until(attempt)
    return journal


def test_a_change_writes_only_itself(start, tmp_path):
    journal = killed_after(start, tmp_path, "one", "two")
    assert len(saved(tmp_path)["config"]) == len(BALLAST)
    assert saved(tmp_path)["version"] == 2 and journal.stat().st_size < 1000
    target = start(*STATE)
    assert names(target) == ["one", "two"] and not journal.exists()
    for name in "three", "four":
        add(target, name)
    target.stop()
    assert saved(tmp_path)["version"] == 1 and not journal.exists()
    assert len(saved(tmp_path)["config"]) == len(BALLAST) + 4


@pytest.mark.long
def test_the_journal_is_folded_in_when_idle_or_long(start, tmp_path):
    lay_out(tmp_path)
    target, journal = start(*STATE), tmp_path / "state/journal"
    for _ in range(1000):
        add(target, "one")
        target.rpc("bdev_null_delete", name="one")
        with contextlib.suppress(FileNotFoundError):
            assert journal.stat().st_size < 50000
    add(target, "last")
    until(lambda: saved(tmp_path)["config"][-1]["params"]["name"] == "last")


def random_call(choose):
    volume = choose(["a", "b", "c", "pool/x", "pool/y", "ram/x", "gone"])
    plain, pool = choose("abc"), choose(["pool", "ram"])
    its = {"nqn": f"nqn.{choose('pq')}"}
    host, key = {"host": f"nqn.{choose('hi')}"}, choose(["k", "l"])
    nsid = {"nsid": choose([1, 2])}
    address = {"listen_address": {"trtype": "pci",
                                  "traddr": its["nqn"] + choose("12")}}
    return choose([
        ("bdev_malloc_create", {"name": plain, "num_blocks": 2048}),
        ("bdev_uring_create", {"name": plain, "filename": choose("fg")}),
        ("bdev_crypto_create", {"name": plain, "base_bdev_name": volume,
                                "key_file": "xts"}),
        ("bdev_malloc_delete", {"name": plain}),
        ("bdev_resize", {"name": volume, "new_size": choose([2, 3])}),
        ("bdev_set_qos_limit", {"name": volume,
                                "rw_ios_per_sec": choose([0, 5000])}),
        *[("bdev_lvol_create_lvstore", {"bdev_name": f"under-{pool}",
                                        "lvs_name": pool}),
          ("bdev_lvol_create", {"lvs_name": pool, "size_in_mib": 1,
                                "lvol_name": choose("xy")})] * 2,
        ("bdev_lvol_close_lvstore", {"lvs_name": pool}),
        ("bdev_lvol_rename", {"old_name": volume, "new_name": choose("xy")}),
        ("bdev_lvol_delete", {"name": volume}),
        ("keyring_file_add_key", {"name": key, "path": "secret"}),
        ("keyring_file_remove_key", {"name": key}),
        ("vhost_create_blk_controller", {"ctrlr": "blk", "dev_name": volume}),
        ("vhost_delete_controller", {"ctrlr": "blk"}),
        *[("nvmf_create_subsystem", its | {"ana_reporting": True}),
          ("nvmf_subsystem_add_host", its | host),
          ("nvmf_subsystem_add_listener", its | address),
          ("nvmf_subsystem_add_ns", its | {"namespace": nsid | {
              "bdev_name": volume, "no_auto_visible": True}}),
          ("nvmf_ns_add_host", its | nsid | host)] * 3,
        ("nvmf_delete_subsystem", its),
        ("nvmf_subsystem_allow_any_host",
         its | {"allow_any_host": choose([False, True])}),
        ("nvmf_subsystem_remove_host", its | host),
        ("nvmf_subsystem_set_keys", its | host | {"dhchap_key": key}),
        ("nvmf_subsystem_remove_ns", its | nsid),
        ("nvmf_ns_remove_host", its | nsid | host),
        ("nvmf_subsystem_remove_listener", its | address),
        ("nvmf_subsystem_listener_set_ana_state", its | address | {
            "ana_state": choose(["optimized", "inaccessible"]),
            "anagrpid": choose([0, 1])}),
    ])


def configuration(target):
    """A pool on memory gives its members new UUIDs at each start."""
    calls = [call for part in target.rpc("save_config")["subsystems"]
             for call in part["config"]]
    for call in calls:
        if call["params"].get("lvs_name") == "ram":
            del call["params"]["uuid"]
    return sorted(map(json.dumps, calls))


@pytest.mark.parametrize("rounds", [
    6, pytest.param(60, marks=pytest.mark.long)])
def test_every_kind_of_change_survives_a_kill(start, tmp_path, rounds):
    for name, megabytes in ("f", 1), ("g", 1), ("pool", 64):
        with (tmp_path / name).open("w") as file:
            file.truncate(megabytes << 20)
    for name, text in ("secret", SECRET), ("xts", bytes(range(64)).hex()):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o600)
    lay_out(tmp_path, BALLAST + [
        {"method": method, "params": params} for method, params in [
            ("bdev_uring_create", {"name": "under-pool", "filename": "pool"}),
            ("bdev_malloc_create", {"name": "under-ram",
                                    "num_blocks": 1 << 17}),
            ("bdev_uring_create", {"name": "gone", "filename": "gone"}),
            ("nvmf_create_subsystem", {"nqn": NQN}),
            ("nvmf_subsystem_add_volume", {"nqn": NQN, "volume": "null:1M"}),
        ]])
    choose, worked = random.Random(1).choice, set()
    target = start(*STATE)
    for _ in range(rounds):
        for _ in range(250):
            method, params = random_call(choose)
            with contextlib.suppress(RpcError):
                target.rpc(method, **params)
                worked.add(method)
        before = configuration(target)
        target.kill()
        target = start(*STATE)
        assert configuration(target) == before
    assert worked == {random_call(choose)[0] for _ in range(2000)}


def test_a_disk_keeps_its_identity_and_its_key(start, tmp_path):
    lay_out(tmp_path)
    (tmp_path / "xts").write_text(bytes(range(64)).hex())
    target = start(*STATE)
    target.rpc("nvmf_create_subsystem", nqn=NQN)
    target.rpc("nvmf_subsystem_add_volume", nqn=NQN,
               volume="file:disk,size=1M,keyfile=xts")
    target.kill()
    start(*STATE).kill()
    [record] = saved(tmp_path)["storage"]
    assert record["label"] and record["key_check"]


def test_a_power_cut_at_each_point(start, tmp_path):
    """The changes include a start with a journal to fold in."""
    def start_weak():
        return start(*STATE, env=os.environ | {
            "LD_PRELOAD": sanitized() / "tests/block/libcrash_points.so"})

    countdown, stable = tmp_path / "countdown", tmp_path / "stable"
    journal = tmp_path / "state/journal"
    wanted, answered, point = ["one", "two"], [], 0
    while answered != wanted:
        lay_out(tmp_path)
        stable.write_text("")
        target, answered = start_weak(), []
        countdown.write_bytes(bytes(point))
        with contextlib.suppress(json.JSONDecodeError, ConnectionError):
            for name in wanted:
                add(target, name)
                answered.append(name)
            target.kill()
        assert target.process.wait(PATIENCE) == -9
        if journal.exists():
            # Part of what was never flushed may have reached the disk.
            os.truncate(journal, min(journal.stat().st_size,
                                     stable.stat().st_size + 20))
        countdown.write_bytes(bytes(point % 2))
        with contextlib.suppress(AssertionError):
            start_weak().kill()
        countdown.unlink()
        target = start(*STATE)
        assert names(target) in (answered, wanted[:len(answered) + 1]), point
        target.kill()
        point += 1
    assert point > 6, "before and after each of three flushes"


def test_only_the_last_line_may_be_torn(start, tmp_path):
    journal = killed_after(start, tmp_path, "one", "two")
    text, before = journal.read_text(), saved(tmp_path)
    journal.write_text(text.replace('"one"', "\0" * 5))
    assert "line 2 of its journal is damaged" in refusal(
        "serve", *STATE, cwd=tmp_path)
    assert saved(tmp_path) == before
    journal.write_text(text.replace('"two"', "\0" * 5))
    assert names(start(*STATE)) == ["one"]


def test_neither_an_edit_nor_a_change_is_dropped(start, tmp_path):
    journal = killed_after(start, tmp_path, "one")
    path = tmp_path / "state/config.json"
    path.write_text(path.read_text().replace("ballast0", "edited"))
    assert "undo the edit" in refusal("serve", *STATE, cwd=tmp_path)
    journal.unlink()
    target = start(*STATE)
    add(target, "two")
    path.write_text(path.read_text().replace('"edited"', '"again"'))
    with pytest.raises(RpcError, match="edited while the target runs"):
        add(target, "three")
    path.unlink()
    add(target, "three")
    add(target, "four")
    journal.unlink(missing_ok=True)
    add(target, "five")
    target.kill()
    assert names(start(*STATE)) == ["edited", "two", "three", "four", "five"]


@pytest.mark.parametrize("ballast", [[], BALLAST], ids=["small", "large"])
@pytest.mark.parametrize("killed", [False, True])
def test_dropping_an_edit_drops_nothing_else(start, tmp_path, ballast, killed):
    lay_out(tmp_path, ballast)
    target, path = start(*STATE), tmp_path / "state/config.json"
    add(target, "one")
    path.write_text("{}")
    with pytest.raises(RpcError, match="remove the file to drop it"):
        add(target, "two")
    path.unlink()
    if killed:
        until(path.exists)
        target.kill()
    else:
        target.stop()
    assert names(start(*STATE)) == ["one"]


def test_a_start_that_fails_leaves_everything_in_the_file(start, tmp_path):
    lay_out(tmp_path)
    (tmp_path / "secret").write_text(SECRET)
    (tmp_path / "secret").chmod(0o600)
    target = start(*STATE)
    target.rpc("keyring_file_add_key", name="key", path="secret")
    add(target, "one")
    target.kill()
    (tmp_path / "secret").unlink()
    assert "entry 1: keyring" in refusal("serve", *STATE, cwd=tmp_path)
    lay_out(tmp_path, saved(tmp_path)["config"][1:])
    assert names(start(*STATE)) == ["one"]


def test_a_full_file_system(start, tmp_path):
    with mounted(tmp_path / "state", "4M") as folder:
        lay_out(tmp_path)
        target, answered = start(*STATE), ["first"]
        add(target, "first")
        fill(folder / "ballast")
        with pytest.raises(RpcError, match="No space left"):
            while True:
                add(target, f"v{len(answered)}")
                answered.append(f"v{len(answered)}")
        assert names(target) == answered
        target.kill()
        target = start(*STATE)
        assert names(target) == answered
        (folder / "ballast").unlink()
        add(target, "last")
        target.kill()
        target = start(*STATE)
        assert names(target) == [*answered, "last"]
        target.stop()


@pytest.mark.parametrize("change, outcome", [
    ({}, ["b", "c"]), ({"id": "an earlier file's"}, ["a", "b"]),
    ({"version": 2}, "journal has format 2")])
def test_the_second_format_opens(start, tmp_path, change, outcome):
    def call(name):
        return {"method": "bdev_null_create",
                "params": {"name": name, "num_blocks": 8}}

    document = {"version": 2, "changed": True, "storage": [], "journal": "j",
                "retired_journal": "an earlier file's",
                "config": [call("a"), call("b")]}
    digest = uuid.uuid5(uuid.NAMESPACE_URL,
                        json.dumps(document, separators=",:"))
    lines = map(json.dumps, [
        {"version": 1, "id": "j", "digest": str(digest), "postponed": 0}
        | change, [{"drop": ["volume", "a"]}, {"put": [call("c")]}]])
    (tmp_path / "state").mkdir()
    (tmp_path / "state/config.json").write_text(json.dumps(document))
    (tmp_path / "state/journal").write_text("".join(
        f"{zlib.crc32(line.encode()):08x} {line}\n" for line in lines))
    if isinstance(outcome, str):
        assert outcome in refusal("serve", *STATE, cwd=tmp_path)
    else:
        assert names(start(*STATE)) == outcome


def test_names_and_identifiers_are_free_again_once_deleted(start):
    target, given = start(), str(uuid.uuid4())

    def create(**params):
        return target.rpc("bdev_null_create", num_blocks=8, **params)

    assert [create(), create(name="null2"), create(uuid=given), create()] == [
        "null0", "null2", "null1", "null3"]
    target.rpc("bdev_null_delete", name=given)
    assert [create(uuid=given), create()] == ["null1", "null4"]


def test_a_damaged_newline_drops_no_answered_call(start, tmp_path):
    journal = killed_after(start, tmp_path, "one", "two")
    header, one, two = journal.read_text().splitlines()
    journal.write_text(f"{header}\n{one}?{two}\n")
    assert "line 2 of its journal is damaged" in refusal(
        "serve", *STATE, cwd=tmp_path)


@pytest.mark.parametrize("edit", [{"journal": str(uuid.uuid4())}, {}],
                         ids=["another", "none"])
def test_a_file_that_disowns_its_journal_is_refused(start, tmp_path, edit):
    journal = killed_after(start, tmp_path, "one")
    document = saved(tmp_path)
    del document["journal"]
    (tmp_path / "state/config.json").write_text(json.dumps(document | edit))
    assert "it was edited" in refusal("serve", *STATE, cwd=tmp_path)
    assert journal.exists()
