"""DH-HMAC-CHAP, and the files that keys come from."""

import json
import random
import socket
import struct

import pytest

import fabrics
from peers import nvme, secure
from peers.nvme import HOST, NQN, Queue
from peers.secure import Refused, Transaction, challenged, negotiation
from programs import RpcError, refusal, slingstone, until

KEY, OURS, WRONG = map(secure.key, ("host", "controller", "wrong"))
BOTH = "dhchap_key=host,dhchap_ctrlr_key=controller"
OTHER = "nqn.2026-01.org.example:other"
DATA = random.Random(1).randbytes(1 << 20)


@pytest.fixture(autouse=True)
def key_files(tmp_path, monkeypatch):
    for name, key in ("host", KEY), ("controller", OURS), ("wrong", WRONG):
        key.save(tmp_path / name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def keyed(serve):
    return serve("mem:16M", more=[f"--allow-host={HOST},{BOTH}",
                                  f"--allow-host={OTHER}"])


def log_in(port, qid=0, key=KEY, **names):
    queue = challenged(port, qid, **names)
    Transaction(queue, nqn=names.get("nqn", NQN)).begin().finish(key)
    if not qid:
        secure.enable(queue)
    return queue


def is_shut_out(queue):
    return (queue.call(nvme.KEEP_ALIVE).status
            == secure.AUTHENTICATION_REQUIRED)


def test_every_hash_and_group_one_way_and_mutual(keyed):
    for group in range(6):
        for controller_key in None, OURS:
            queue = challenged(keyed.port)
            hash = 1 + (group + bool(controller_key)) % 3
            transaction = Transaction(queue).begin(hashes=[hash],
                                                   groups=[group])
            assert (transaction.hash, transaction.group) == (hash, group)
            assert is_shut_out(queue)
            transaction.finish(KEY, controller_key)
            secure.enable(queue)
    offered_all = Transaction(challenged(keyed.port)).begin(
        hashes=[1, 2, 3], groups=range(6))
    assert (offered_all.hash, offered_all.group) == (3, 1)


def test_every_length_and_transformation_of_a_key(target, tmp_path):
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=HOST)
    for length in 32, 48, 64:
        for hash in range(4):
            key, name = secure.key("key", length, hash), f"{length}-{hash}"
            target.rpc("keyring_file_add_key", name=name,
                       path=str(key.save(tmp_path / name)))
            target.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=HOST,
                       dhchap_key=name)
            log_in(target.port, key=key)


def test_each_queue_must_prove_itself(keyed):
    admin = log_in(keyed.port)
    stranger = challenged(keyed.port, 1, controller=admin.id)
    for opcode, data in (nvme.WRITE, DATA[:65536]), (nvme.READ, b""):
        assert stranger.call(opcode, 1, nvme.blocks(0, 128), data,
                             65536).status == secure.AUTHENTICATION_REQUIRED
    assert admin.log(1, 64).data == bytes(64)
    # The stranger has not taken the queue's ID from the host.
    queue = log_in(keyed.port, 1, controller=admin.id)
    assert queue.read(0, 128) == bytes(65536)
    with pytest.raises((EOFError, ConnectionError)):
        Transaction(stranger).begin().finish(KEY)
        stranger.read(0, 1)


def test_the_controller_is_not_ready_before_the_last_message(keyed):
    queue = challenged(keyed.port)
    transaction = Transaction(queue).begin()
    transaction.send(transaction.reply(KEY, bytes(range(32))))
    transaction.receive()
    assert is_shut_out(queue)
    transaction.send(secure.header(0, 0xf0) + b"\1\1")
    assert queue.closed()
    until(lambda: "does not accept our key" in keyed.log)


def changed(message, at, *values):
    return message[:at] + bytes(values) + message[at + len(values):]


BAD_OPENINGS = [
    (negotiation()[:4], secure.BAD_PAYLOAD),
    (negotiation()[:-1], secure.BAD_PAYLOAD),
    (changed(negotiation(), 7, 2), secure.BAD_PAYLOAD),
    (changed(negotiation(), 10, 31), secure.BAD_PAYLOAD),
    (negotiation(protocol=2), secure.PROTOCOL_UNUSABLE),
    (negotiation(concatenation=2), secure.CONCATENATION),
    (negotiation(hashes=[0, 4]), secure.HASH_UNUSABLE),
    (negotiation(groups=[6]), secure.GROUP_UNUSABLE),
    (secure.header(1, 4) + bytes(10), secure.BAD_MESSAGE),
    (secure.header(1, 2) + bytes(74), secure.BAD_MESSAGE),
]
BAD_REPLIES = [
    (lambda t: t.reply(WRONG), secure.FAILED),
    (lambda t: t.reply(KEY, t.challenge), secure.FAILED),
    (lambda t: t.reply(KEY)[:-4], secure.BAD_PAYLOAD),
    (lambda t: changed(t.reply(KEY), 4, 0), secure.BAD_PAYLOAD),
    (lambda t: changed(t.reply(KEY), 6, 48), secure.BAD_PAYLOAD),
    (lambda t: changed(t.reply(KEY), 8, 2), secure.BAD_PAYLOAD),
    (lambda t: changed(t.reply(KEY), 10, 0, 0), secure.BAD_PAYLOAD),
    *((lambda t, value=value: t.reply(KEY)[:-256]
       + (value % secure.prime(1)).to_bytes(256, "big"), secure.BAD_PAYLOAD)
      for value in (0, 1, -1)),
    (lambda t: negotiation(), secure.BAD_MESSAGE),
    (lambda t: secure.header(1, 4) + bytes(10), secure.BAD_MESSAGE),
]


def reason_for(transaction, message):
    transaction.send(message)
    with pytest.raises(Refused) as refused:
        transaction.receive()
    return refused.value.args[0]


def test_bad_messages_get_their_reason_and_end_the_connection(keyed):
    bystander = keyed.controller(host=OTHER).io()
    queues = []
    for message, reason in BAD_OPENINGS + BAD_REPLIES:
        queues.append(challenged(keyed.port))
        transaction = Transaction(queues[-1])
        if callable(message):
            message = message(transaction.begin(groups=[1]))
        assert reason_for(transaction, message) == reason, len(queues)
    assert all(queue.closed() for queue in queues)
    assert bystander.read(0, 1) == bytes(512)
    assert "is not the dhchap_key" in keyed.log


@pytest.mark.parametrize("group", [0, 1])
def test_a_replayed_reply_fails_and_there_is_no_second_try(keyed, group):
    first = Transaction(challenged(keyed.port)).begin(groups=[group])
    recorded = first.reply(KEY)
    first.send(recorded)
    first.receive()
    again = Transaction(challenged(keyed.port)).begin(groups=[group])
    again.send(recorded)
    assert reason_for(again, again.reply(KEY)) == secure.FAILED
    assert again.queue.closed()


def test_bad_commands(keyed):
    queue = challenged(keyed.port)
    for dwords, length in (([0xe8010100, 64], 64), ([secure.PROTOCOL, 8], 64),
                           ([secure.PROTOCOL, 65536], 65536)):
        assert queue.call(nvme.FABRICS, secure.RECEIVE, dwords,
                          length=length).status == 2
    transaction = Transaction(queue)
    transaction.send(negotiation(groups=[1]))
    with pytest.raises(Refused, match=str(secure.BAD_PAYLOAD)):
        transaction.receive(room=64)
    with pytest.raises(Refused, match=str(secure.BAD_MESSAGE)):
        Transaction(challenged(keyed.port)).receive()
    assert keyed.controller(host=OTHER).call(
        nvme.FABRICS, secure.RECEIVE, [secure.PROTOCOL, 64],
        length=64).status == 2


def test_costly_groups_delay_no_other_host(keyed):
    """Others log in and do I/O while such challenges are still being made."""
    secure.prime(1)
    flood = [challenged(keyed.port) for _ in range(200)]
    for queue in flood:
        Transaction(queue).send(negotiation(groups=[5]))
    for queue in flood:
        queue.start(nvme.FABRICS, secure.RECEIVE, [secure.PROTOCOL, 4096],
                    length=4096)
    Transaction(challenged(keyed.port)).begin(groups=[1]).finish(KEY)
    keyed.controller(host=OTHER).io().read(0, 1)
    flood[-1].socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        flood[-1].socket.recv(1, socket.MSG_PEEK)


def test_failures_do_not_flood_the_log(keyed):
    def fail_more():
        for _ in range(30):
            reason_for(Transaction(challenged(keyed.port)), bytes(4))
        return "too many messages" in keyed.log
    until(fail_more)


@pytest.mark.long
def test_a_queue_that_never_authenticates_is_closed(keyed):
    queue = challenged(keyed.port)
    queue.socket.settimeout(3 * nvme.PATIENCE)
    assert queue.closed()
    until(lambda: "did not authenticate in time" in keyed.log)


def test_keys_change_under_a_running_host(keyed, tmp_path):
    admin = log_in(keyed.port)
    queue = log_in(keyed.port, 1, controller=admin.id)
    keyed.rpc("keyring_file_add_key", name="new", path=str(tmp_path / "wrong"))
    keyed.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=HOST, dhchap_key="new")
    transaction = Transaction(queue).begin()
    queue.write(0, DATA[:512])
    transaction.finish(WRONG)
    assert queue.read(0, 1) == DATA[:512]
    with pytest.raises(Refused):
        Transaction(admin).begin().finish(KEY)
    assert admin.closed() and queue.closed()


@pytest.mark.parametrize("method", ["add_host", "set_keys"])
def test_a_new_key_ends_connections_that_proved_none(target, method):
    admin, other = target.controller(), target.controller(host=OTHER)
    target.rpc("keyring_file_add_key", name="key", path="host")
    if method == "set_keys":
        target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=HOST)
    target.rpc(f"nvmf_subsystem_{method}", nqn=NQN, host=HOST,
               dhchap_key="key")
    assert admin.closed()
    other.identify(1)
    log_in(target.port)


def test_the_keyring_is_saved_without_its_keys(start, serve, tmp_path):
    first = serve("file:disk,size=1M",
                  more=["--state=state", f"--allow-host={HOST},{BOTH}"])
    first.rpc("keyring_file_add_key", name="spare", path="wrong")
    first.rpc("keyring_file_add_key", name="gone", path="wrong")
    first.rpc("keyring_file_remove_key", name="gone")
    before = first.rpc("keyring_get_keys"), first.configuration()
    assert before[0][2]["path"] == str(tmp_path / "wrong")
    first.stop()
    second = start("--state=state")
    assert (second.rpc("keyring_get_keys"), second.configuration()) == before
    Transaction(challenged(second.port)).begin().finish(KEY, OURS)
    seen = (json.dumps(before) + second.log
            + (tmp_path / "state/config.json").read_text())
    for key in KEY, OURS, WRONG:
        assert key.text[10:30] not in seen and key.secret.hex() not in seen
    second.stop()
    (tmp_path / "host").unlink()
    assert "cannot read the key file" in refusal("serve", "--state=state")


def test_refused_calls_change_nothing(keyed, tmp_path):
    keyed.rpc("keyring_file_add_key", name="chap", path="host")
    keyed.rpc("keyring_file_add_key", name="tls",
              path=str(secure.psk("tls").save(tmp_path / "tls")))
    before = keyed.rpc("keyring_get_keys"), keyed.configuration()
    new = {"nqn": NQN, "host": HOST + "2"}
    for method, params, complaint in [
            ("keyring_file_add_key", {"name": "chap", "path": "host"},
             "exists already"),
            ("keyring_file_add_key", {"name": "k", "path": KEY.text},
             "put it in a file"),
            ("keyring_file_remove_key", {"name": str(tmp_path / "host")},
             "give it another key"),
            ("keyring_file_remove_key", {"name": "none"}, "there is no key"),
            ("nvmf_subsystem_add_host", new | {"psk": "chap"}, "gen-tls-key"),
            ("nvmf_subsystem_add_host", new | {"dhchap_key": "tls"},
             "gen-dhchap-key"),
            ("nvmf_subsystem_add_host", new | {"dhchap_key": KEY.text},
             "put it in a file"),
            ("nvmf_subsystem_add_host", new | {"dhchap_ctrlr_key": "chap"},
             "needs dhchap_key"),
            ("nvmf_subsystem_set_keys", new, "does not list")]:
        with pytest.raises(RpcError, match=complaint) as refused:
            keyed.rpc(method, **params)
        assert KEY.text[10:30] not in str(refused.value)
    assert (keyed.rpc("keyring_get_keys"), keyed.configuration()) == before


def test_key_files_as_people_write_them(target, tmp_path):
    path = KEY.save(tmp_path / "key")
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=HOST)
    for number, text in enumerate([KEY.text, KEY.text[:-1] + "\n",
                                   f"\ufeff {KEY.text}\r\n\r\n"]):
        path.write_text(text)
        target.rpc("keyring_file_add_key", name=str(number), path="key")
        target.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=HOST,
                   dhchap_key=str(number))
        log_in(target.port)
    for text, complaint in [
            ("", "must hold one key"), (KEY.secret.hex(), "must hold one key"),
            (KEY.text[:-9], "cut short"), (KEY.text + "\n" + KEY.text, "text"),
            (KEY.text[:12] + KEY.text[12:20].swapcase() + KEY.text[20:],
             "checksum"),
            (KEY.text.replace(":01:", ":04:"), "unknown hash"),
            (secure.psk("key", 48, 1).text, "wrong length")]:
        path.write_text(text)
        with pytest.raises(RpcError, match=f"file {path}: .*{complaint}"):
            target.rpc("keyring_file_add_key", name="bad", path="key")
    KEY.save(path).chmod(0o644)
    for name, complaint in ("key", "chmod 600"), (".", "not a regular file"):
        with pytest.raises(RpcError, match=complaint):
            target.rpc("keyring_file_add_key", name="bad", path=name)


@pytest.mark.parametrize("options, complaint", [
    ("key=host", "the options are"), ("dhchap_key", "needs the path"),
    (f"dhchap_key={KEY.text}", "put it in a file"),
    ("dhchap_ctrlr_key=host", "needs dhchap_key"), ("nsid=2", "nsid")])
def test_mistakes_in_allow_host(options, complaint):
    line = refusal("serve", "--nqn", NQN, "--volume=mem:1M",
                   "--listen=tcp://127.0.0.1:0",
                   f"--allow-host={HOST},{options}", status=2)
    assert complaint in line and KEY.text[10:30] not in line


def with_keys(uri, keys):
    return f"{uri}?hostnqn={HOST}&{keys.replace(',', '&')}"


@pytest.mark.parametrize("fabric", ["tcp", "bar", "tcp-1"])
def test_our_host_on_every_fabric(serve, fabric):
    listener, environment = (("tcp://127.0.0.2:0", None) if fabric == "tcp"
                             else fabrics.way(fabric))
    target = serve("mem:16M", env=environment, more=[
        f"--allow-host={HOST},{BOTH}", f"--listen={listener}"])
    uri = [*target.ring_uris, target.uri][0]
    slingstone("copy", "-", with_keys(uri, BOTH), input=DATA, env=environment)
    assert slingstone("copy", "--size=1M", with_keys(uri, "dhchap_key=host"),
                      "-", text=False, env=environment).stdout == DATA
    for keys, complaint in [
            ("", "give it dhchap_key=FILE"),
            ("dhchap_key=wrong", "does not accept our key"),
            ("dhchap_key=host,dhchap_ctrlr_key=wrong",
             "does not have our dhchap_ctrlr_key")]:
        assert complaint in refusal("copy", with_keys(uri, keys), "-",
                                    env=environment)


def test_our_host_refuses_a_target_that_skips_its_proof(target):
    slingstone("copy", "--size=4k", with_keys(target.uri, "dhchap_key=host"),
               "-")
    for keys, complaint in [(BOTH, "does not authenticate"),
                            ("dhchap_key=none", "cannot read the key file"),
                            ("psk=host", "gen-tls-key")]:
        assert complaint in refusal("copy", with_keys(target.uri, keys), "-")


def test_discovery_needs_no_key(keyed):
    queue = Queue(keyed.port)
    assert queue.connect(nqn=nvme.DISCOVERY).result >> 16 == 0
    secure.enable(queue)
    assert struct.unpack_from("<8xQ", queue.log(0x70, 1024).data) == (1,)


def test_strangers_cannot_hold_every_controller_id(target):
    names = {"nqn": "nqn.few"}
    target.rpc("nvmf_create_subsystem", **names, min_cntlid=1, max_cntlid=2)
    target.rpc("keyring_file_add_key", name="key", path="host")
    target.rpc("nvmf_subsystem_add_host", **names, host=HOST, dhchap_key="key")
    target.rpc("nvmf_subsystem_add_listener", **names, listen_address={
        "trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": str(target.port)})
    strangers = [challenged(target.port, **names) for _ in range(2)]
    hosts = []
    for stranger in strangers:
        hosts.append(log_in(target.port, **names))
        with pytest.raises((EOFError, ConnectionError)):
            stranger.receive()
    assert Queue(target.port).connect(**names).status == 0x181
    assert not any(map(is_shut_out, hosts))
