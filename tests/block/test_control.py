"""JSON-RPC, and the saved state."""

import json
import random
import shutil
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from peers import nvme
from peers.nvme import DISCOVERY, HOST, NQN, Controller, Queue
from programs import RpcError, refusal, slingstone

OTHER = "nqn.2026-01.org.example:other"
UUID = "01234567-89ab-cdef-0123-456789abcdef"
ANY_PORT = {"trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": "0"}
STATE = ["--state", "state"]


def build_up(target):
    target.rpc("nvmf_create_transport", trtype="TCP", io_unit_size=16384,
               c2h_success=True, dif_insert_or_strip=False)
    target.rpc("nvmf_create_subsystem", nqn=OTHER, serial_number="S 1",
               model_number='"M"', ana_reporting=False)
    (target.folder / "dïsk \"1\"").write_bytes(b"x" * 8192)
    assert target.rpc("bdev_aio_create", name="a\nb", filename="dïsk \"1\"",
                      block_size=4096, readonly=True) == "a\nb"
    target.rpc("bdev_null_create", name="spare", num_blocks=8, uuid=UUID)
    target.rpc("bdev_null_resize", name="spare", new_size=2)
    target.rpc("nvmf_subsystem_add_ns", nqn=OTHER, namespace={
        "bdev_name": "a\nb", "nsid": 5, "eui64": "0123456789ABCDEF",
        "nguid": "ff" * 16})
    target.rpc("nvmf_subsystem_add_host", nqn=OTHER, host=HOST)
    for nqn in OTHER, DISCOVERY:
        target.rpc("nvmf_subsystem_add_listener", nqn=nqn,
                   listen_address=ANY_PORT)
    [listener] = target.rpc("nvmf_subsystem_get_listeners", nqn=OTHER)
    return listener["address"]


def test_building_and_taking_down(start):
    target = start()
    empty = target.configuration()
    controller = Controller(int(build_up(target)["trsvcid"]), OTHER)
    queue = controller.io()
    assert queue.read(1, 1, nsid=5, block=4096) == b"x" * 4096
    assert controller.identify(1)[4:28] == b"S 1".ljust(20) + b'"M" '
    assert controller.identify(0, 5)[104:128].hex() == (
        "ff" * 16 + "0123456789abcdef")
    [seen] = target.rpc("nvmf_subsystem_get_controllers", nqn=OTHER)
    assert (seen["hostnqn"], seen["num_io_qpairs"]) == (HOST, 1)
    assert {each["trtype"] for each in target.rpc("nvmf_get_transports")} == {
        "TCP", "RDMA", "OFI", "BAR", "PCI"}

    target.rpc("nvmf_delete_subsystem", nqn=OTHER)
    assert queue.closed() and controller.closed()
    target.rpc("bdev_aio_delete", name="a\nb")
    target.rpc("bdev_null_delete", name="spare")
    [listener] = target.rpc("nvmf_subsystem_get_listeners", nqn=DISCOVERY)
    target.rpc("nvmf_subsystem_remove_listener", nqn=DISCOVERY,
               listen_address=listener["address"])
    assert target.configuration() == empty
    assert stat.S_IMODE((target.folder / "rpc.sock").stat().st_mode) == 0o600


def test_a_refusal_names_its_cause_and_changes_nothing(serve, tmp_path):
    target = serve("mem:1M", more=STATE)
    address = build_up(target)
    saved = tmp_path / "state/config.json"
    before = target.configuration(), saved.read_bytes()
    spare = {"bdev_name": "spare"}
    for cause, method, params in [
        ("no method", "nvmf_make_coffee", {}),
        ("'nqn' is missing", "nvmf_create_subsystem", {}),
        ("must be a string", "nvmf_create_subsystem", {"nqn": []}),
        ("contains a NUL", "nvmf_create_subsystem", {"nqn": "nqn.a\0b"}),
        ("not an NQN", "nvmf_create_subsystem", {"nqn": "disk"}),
        ("exists already", "nvmf_create_subsystem", {"nqn": NQN}),
        ("longer than 20", "nvmf_create_subsystem",
         {"nqn": "nqn.a", "serial_number": "x" * 21}),
        ("'passthrough' is not supported", "nvmf_create_subsystem",
         {"nqn": "nqn.a", "passthrough": True}),
        ("true or false", "nvmf_subsystem_allow_any_host",
         {"nqn": NQN, "allow_any_host": "no"}),
        ("no subsystem", "nvmf_delete_subsystem", {"nqn": "nqn.a"}),
        ("discovery", "nvmf_delete_subsystem", {"nqn": DISCOVERY}),
        ("there is no key key", "nvmf_subsystem_add_host",
         {"nqn": NQN, "host": HOST, "psk": "key"}),
        ("does not list", "nvmf_subsystem_remove_host",
         {"nqn": NQN, "host": HOST}),
        *((cause, "nvmf_subsystem_add_ns", {"nqn": NQN, "namespace": details})
          for cause, details in [
              ("no volume", {"bdev_name": "absent"}),
              ("is namespace 5", {"bdev_name": "a\nb"}),
              ("namespace 1 already", spare | {"nsid": 1}),
              ("end at 1024", spare | {"nsid": 1025}),
              ("whole number", spare | {"nsid": 2 ** 32 + 2}),
              ("has that UUID", spare | {"nguid": "FF" * 16}),
              ("has that UUID", spare | {"eui64": "0123456789abcdef"}),
              ("32 hexadecimal", spare | {"uuid": UUID + "0"})]),
        ("no namespace 9", "nvmf_subsystem_remove_ns",
         {"nqn": NQN, "nsid": 9}),
        ("already", "nvmf_subsystem_add_listener",
         {"nqn": OTHER, "listen_address": address}),
        ("no transport 'fc'", "nvmf_subsystem_add_listener",
         {"nqn": NQN, "listen_address": ANY_PORT | {"trtype": "fc"}}),
        ("only TCP has", "nvmf_subsystem_add_listener",
         {"nqn": NQN, "listen_address": ANY_PORT | {"trtype": "rdma"},
          "secure_channel": True}),
        ("does not listen", "nvmf_subsystem_remove_listener",
         {"nqn": NQN, "listen_address": address}),
        ("exists already", "bdev_null_create",
         {"name": "mem0", "num_blocks": 8}),
        ("has that UUID", "bdev_null_create", {"num_blocks": 8, "uuid": UUID}),
        ("too large", "bdev_null_create", {"num_blocks": 2 ** 60}),
        ("whole number", "bdev_malloc_create", {"num_blocks": -1}),
        ("512 or 4096", "bdev_malloc_create",
         {"num_blocks": 8, "block_size": 520}),
        ("in use", "bdev_malloc_delete", {"name": "mem0"}),
        ("cannot shrink", "bdev_resize", {"name": "spare", "new_size": 1}),
        ("read-only", "bdev_resize", {"name": "a\nb", "new_size": 1}),
    ]:
        with pytest.raises(RpcError, match=cause):
            target.rpc(method, **params)
        assert (target.configuration(), saved.read_bytes()) == before, cause


def test_a_change_that_cannot_be_saved_is_not_made(serve, tmp_path):
    target = serve("mem:1M", more=STATE)
    address = build_up(target)
    listed = Controller(int(address["trsvcid"]), OTHER).io()
    unlisted = target.controller().io()
    before = target.configuration()
    (tmp_path / "state/config.json.new").mkdir()
    for method, params in [
        ("bdev_null_create", {"num_blocks": 8}),
        ("bdev_null_delete", {"name": "spare"}),
        ("bdev_resize", {"name": "mem0", "new_size": 2}),
        ("nvmf_create_subsystem", {"nqn": "nqn.a"}),
        ("nvmf_delete_subsystem", {"nqn": OTHER}),
        ("nvmf_subsystem_add_ns",
         {"nqn": NQN, "namespace": {"bdev_name": "spare"}}),
        ("nvmf_subsystem_remove_ns", {"nqn": NQN, "nsid": 1}),
        ("nvmf_subsystem_add_host", {"nqn": NQN, "host": HOST}),
        ("nvmf_subsystem_remove_host", {"nqn": OTHER, "host": HOST}),
        ("nvmf_subsystem_allow_any_host",
         {"nqn": NQN, "allow_any_host": False}),
        ("nvmf_subsystem_allow_any_host",
         {"nqn": OTHER, "allow_any_host": True}),
        ("nvmf_subsystem_add_listener",
         {"nqn": NQN, "listen_address": ANY_PORT}),
        ("nvmf_subsystem_remove_listener",
         {"nqn": OTHER, "listen_address": address}),
    ]:
        with pytest.raises(RpcError, match="cannot save"):
            target.rpc(method, **params)
        assert target.configuration() == before, method
    listed.read(0, 1, nsid=5, block=4096)
    unlisted.read(0, 1)


def test_every_change_is_there_after_a_kill(serve, start):
    disk = "file:first,size=1M"
    target = serve(disk, more=STATE)
    address = build_up(target)
    for number, (method, params) in enumerate([
        ("bdev_resize", {"name": "file0", "new_size": 2}),
        ("bdev_null_delete", {"name": "spare"}),
        ("nvmf_subsystem_allow_any_host",
         {"nqn": NQN, "allow_any_host": False}),
        ("nvmf_subsystem_remove_ns", {"nqn": NQN, "nsid": 1}),
        ("nvmf_subsystem_remove_host", {"nqn": OTHER, "host": HOST}),
        ("nvmf_subsystem_remove_listener",
         {"nqn": OTHER, "listen_address": address}),
        ("nvmf_delete_subsystem", {"nqn": NQN}),
    ]):
        target.rpc(method, **params)
        before = target.configuration()
        target.kill()
        target = start(*STATE) if number % 2 else serve(disk, more=STATE)
        assert target.configuration() == before, method


def test_a_kill_in_mid_change_loses_no_answered_one(start):
    chance, target, made = random.Random(1), start(*STATE), 0
    for _ in range(10):
        with target.rpc_socket() as client:
            client.sendall("".join(json.dumps({
                "id": 0, "method": "nvmf_create_subsystem",
                "params": {"nqn": f"nqn.{made + number}"}})
                for number in range(30)).encode())
            answers, answered = client.makefile(), chance.randrange(20)
            for _ in range(answered):
                assert json.loads(answers.readline())["result"]
            target.kill()
        target = start(*STATE)
        names = [each["nqn"] for each in target.rpc("nvmf_get_subsystems")][1:]
        assert len(names) >= made + answered
        made = len(names)
        assert names == [f"nqn.{number}" for number in range(made)]


def test_new_options_replace_saved_ones_but_not_later_changes(serve, tmp_path):
    serve("file:a,size=1M", more=[*STATE, "--allow-host", OTHER]).stop()
    (tmp_path / "a").unlink()
    target = serve("file:b,size=1M", more=[*STATE, "--allow-host", HOST])
    assert Queue(target.port).connect(host=OTHER).status == 0x184
    assert [volume["filename"] for volume in target.rpc("bdev_get_bdevs")] == [
        f"{tmp_path}/b"]
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=OTHER)
    target.stop()
    assert "did not begin with these options" in refusal(
        "serve", "--nqn", NQN, *STATE, cwd=tmp_path)


def test_the_first_format_still_opens(start, tmp_path):
    (tmp_path / "state").mkdir()
    shutil.copy(Path(__file__).with_name("state-1.json"),
                tmp_path / "state/config.json")
    (tmp_path / "disk.img").write_bytes(b"x" * 8192)
    target = start(*STATE)
    assert Queue(target.port).connect(host=OTHER).status == 0x184
    controller = target.controller()
    assert controller.io().read(0, 2, nsid=3, block=4096) == b"x" * 8192
    assert controller.identify(3, 3)[24:40].hex() == UUID.replace("-", "")
    assert len(target.rpc("bdev_get_bdevs")) == 3


@pytest.mark.parametrize("content, cause", [
    ("", "not valid JSON"),
    ('{"version": 1, "config": [', "not valid JSON"),
    ("[]", "lacks a version"),
    ('{"version": 3, "config": []}', "from a later release"),
    ('{"version": 1, "config": [7]}', "entry 1"),
    ('{"version": 1, "config": [{"method": "bdev_uring_create",'
     ' "params": {"filename": "gone"}}]}', "gone: No such file"),
])
def test_state_that_cannot_be_restored_is_left_alone(tmp_path, content, cause):
    saved = tmp_path / "config.json"
    saved.write_text(content)
    assert cause in refusal("serve", "--state", ".", "--rpc", "rpc.sock",
                            cwd=tmp_path)
    assert saved.read_text() == content


def converse(target, text):
    with target.rpc_socket() as client:
        try:
            client.sendall(text.encode())
            client.shutdown(socket.SHUT_WR)
        except BrokenPipeError:
            pass
        return json.loads(client.makefile().readline())


def test_envelopes(target):
    wait = {"jsonrpc": "2.0", "method": "framework_wait_init"}
    assert converse(target, json.dumps(wait) + "\r\n" + json.dumps(
        [wait | {"id": "a"}, wait], indent=2)) == [
            {"jsonrpc": "2.0", "id": "a", "result": True}]
    for code, text in [
        (-32700, "{]"), (-32700, "[" * 1000),
        (-32700, '{"method": "' + "x" * (2 << 20)),
        (-32600, "[]"), (-32600, "7 "), (-32600, '{"id": 1}'),
        (-32600, json.dumps(wait | {"jsonrpc": "1.0"})),
        (-32601, '{"id": 1, "method": "x"}'),
        (-32602, json.dumps(wait | {"id": 1, "params": [1]})),
    ]:
        assert converse(target, text)["error"]["code"] == code, text[:40]


@pytest.mark.parametrize("text, value", [
    (r'"c0ffee \"\\\u00e9\b\f"', 'c0ffee "\\\xe9\b\f'),
    ("'fade\"', \"params\": {\"current\": false}", 'fade"'),
    ('/* it\'s */ 12e+1, "params": {"current": false}', 120),
])
def test_a_request_is_read_as_it_was_sent(target, text, value):
    """It is parsed once with its strings masked, in case they hold a key."""
    request = f'{{"method": "rpc_get_methods", "id": {text}}}'
    with target.rpc_socket() as client, ThreadPoolExecutor() as meanwhile:
        # The target reads 4096 bytes at a time, so each byte ends one read.
        meanwhile.submit(client.sendall,
                         request.rjust(4097).encode() * len(request))
        answers = client.makefile()
        for _ in request:
            answer = json.loads(answers.readline())
            assert answer["id"] == value and answer["result"]


def test_stalled_clients_hold_up_nobody(target):
    with target.rpc_socket() as silent, target.rpc_socket() as deaf:
        silent.sendall(b'{"method": ')
        deaf.sendall(b'{"id": 1, "method": "rpc_get_methods"}' * 2000)
        assert "nvmf_get_subsystems" in target.rpc("rpc_get_methods")


def test_the_rpc_command(target):
    def rpc(*arguments, run=slingstone):
        return run("rpc", *arguments, cwd=target.folder)

    assert json.loads(rpc("rpc.sock", "bdev_null_create",
                          '{"num_blocks": 8}').stdout) == "null0"
    assert "no volume x" in rpc("rpc.sock", "bdev_null_delete",
                                '{"name": "x"}', run=refusal)
    assert "not JSON" in rpc("rpc.sock", "bdev_resize", "{name", run=refusal)
    assert "cannot reach" in rpc("absent", "rpc_get_methods", run=refusal)


def test_a_reused_namespace_id_takes_no_writes_meant_for_the_old_disk(target):
    def put_in_place(volume):
        target.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
        target.rpc("nvmf_subsystem_add_ns", nqn=NQN,
                   namespace={"bdev_name": volume})

    controller = target.controller()
    queue = controller.io()
    target.rpc("bdev_malloc_create", name="other", num_blocks=8)
    put_in_place("mem0")
    queue.write(0, b"x" * 512)
    put_in_place("other")
    assert queue.call(nvme.WRITE, 1, nvme.blocks(0, 1),
                      b"x" * 512).status == 0x0b
    controller.identify(0, 1)
    assert queue.read(0, 1) == bytes(512)
