"""Secure channel concatenation: DH-HMAC-CHAP generates the key for TLS."""

import json

import pytest

from peers import nvme, secure
from peers.nvme import HOST, NQN
from peers.secure import (NEW_TLS_KEY, REPLACE_TLS_KEY, Key, Transaction,
                          challenged, negotiation)
from programs import released, until
from test_authentication import (BOTH, KEY, OTHER, OURS, WRONG, is_shut_out,
                                 key_files, log_in, reason_for)
from test_secrets import mappings_with
from test_tls import BAD_HOST, PSK, tunnel

__all__ = ["key_files", "tunnel"]

KEPT = 16


@pytest.fixture
def keyed(serve):
    return serve("mem:1M", more=["--state=state",
                                 f"--allow-host={HOST},{BOTH}",
                                 f"--allow-host={OTHER},dhchap_key=wrong"])


def begin(queue, how=NEW_TLS_KEY, host=HOST, hashes=(1,)):
    return Transaction(queue, host).begin(concatenation=how, groups=[0, 1],
                                          hashes=hashes)


def generate(target, key=KEY, controller_key=None, host=HOST):
    return begin(challenged(target.port, host=host), host=host).finish(
        key, controller_key)


@pytest.fixture
def over_tls(keyed, tunnel):
    return lambda secret, kind="G", **naming: tunnel(
        keyed.port, key=Key(secret, 0), kind=kind, **naming)


def admit(queue, qid=0, **names):
    """It must not be asked to authenticate."""
    answer = queue.greet().connect(qid, **names)
    assert (answer.status, answer.result >> 16) == (0, 0)
    queue.id = answer.result
    if not qid:
        secure.enable(queue)
    return queue


def is_refused(queue):
    return "decrypt error" in queue.complaint()


@pytest.mark.parametrize("controller_key", [None, OURS])
def test_the_key_serves_a_whole_controller(keyed, over_tls, controller_key):
    secret = generate(keyed, controller_key=controller_key)
    admin = admit(over_tls(secret))
    queue = admit(over_tls(secret), 1, controller=admin.id)
    queue.write(0, b"x" * 512)
    assert queue.read(0, 1) == b"x" * 512
    assert nvme.Queue(keyed.port).connect(
        2, controller=admin.id).status == BAD_HOST
    seen = (keyed.log + json.dumps(keyed.rpc("keyring_get_keys"))
            + "".join(path.read_text(errors="replace")
                      for path in (keyed.folder / "state").glob("*")
                      if path.is_file()))
    assert secret.hex() not in seen and "NVMe1G" not in seen


def test_the_hash_is_one_that_tls_has(keyed):
    assert begin(challenged(keyed.port), hashes=[1, 2, 3]).hash == 2
    assert reason_for(Transaction(challenged(keyed.port)), negotiation(
        [3], [1], concatenation=NEW_TLS_KEY)) == secure.HASH_UNUSABLE


def test_the_plain_connection_gets_nothing(keyed):
    queue = challenged(keyed.port)
    begin(queue).finish(KEY)
    assert is_shut_out(queue)
    assert queue.call(nvme.FABRICS, 0, [0, nvme.CC, 0x460001]
                      ).status == secure.AUTHENTICATION_REQUIRED
    assert nvme.Queue(keyed.port).connect(1, controller=queue.id).status
    assert reason_for(Transaction(queue),
                      negotiation()) == secure.CONCATENATION
    assert queue.closed()


def test_requests_that_do_not_fit_their_queue(keyed, over_tls):
    admin, secret = log_in(keyed.port), generate(keyed)
    secured = admit(over_tls(secret))
    for queue, how in [
            (challenged(keyed.port), 1), (challenged(keyed.port), 4),
            (challenged(keyed.port), REPLACE_TLS_KEY),
            (challenged(keyed.port, 1, controller=admin.id), NEW_TLS_KEY),
            (admin, NEW_TLS_KEY),
            (admit(over_tls(secret), 1, controller=secured.id),
             REPLACE_TLS_KEY),
            (secured, NEW_TLS_KEY)]:
        assert reason_for(Transaction(queue), negotiation(
            groups=[1], concatenation=how)) == secure.CONCATENATION


def test_only_a_finished_transaction_gives_a_key(keyed, over_tls):
    challenge = bytes(range(32))
    wrong, unfinished, bare = (begin(challenged(keyed.port)) for _ in range(3))
    assert reason_for(wrong, wrong.reply(WRONG, challenge, 0)) == secure.FAILED
    assert reason_for(bare, bare.reply(KEY, b"", 0)) == secure.BAD_PAYLOAD
    unfinished.send(unfinished.reply(KEY, challenge))
    unfinished.receive()
    for transaction in wrong, unfinished:
        assert is_refused(over_tls(transaction.generated(challenge)))
    until(lambda: "is not one that" in keyed.log)
    unfinished.send(secure.header(1, 4) + bytes(10))
    admit(over_tls(unfinished.generated(challenge)))


def test_a_key_is_replaced_under_running_queues(keyed, over_tls):
    old = generate(keyed)
    admin = admit(over_tls(old))
    queue = admit(over_tls(old), 1, controller=admin.id)
    for qid in 2, 3:
        new = begin(admin, REPLACE_TLS_KEY).finish(KEY)
        assert is_refused(over_tls(old))
        admit(over_tls(new), qid, controller=admin.id).read(0, 1)
        old = new
    Transaction(admin).begin().finish(KEY)
    assert queue.read(0, 1) == bytes(512)


def test_a_key_is_for_its_own_host_and_kind(keyed, over_tls):
    secret = generate(keyed)
    for naming in {"host": OTHER}, {"nqn": nvme.DISCOVERY}, {"kind": "R"}:
        assert is_refused(over_tls(secret, **naming))
    assert over_tls(secret).greet().connect(host=OTHER).status == BAD_HOST


def test_a_host_pushes_out_only_its_own_oldest_key(keyed, over_tls):
    others = generate(keyed, WRONG, host=OTHER)
    secrets = [generate(keyed) for _ in range(KEPT + 1)]
    assert is_refused(over_tls(secrets[0]))
    admit(over_tls(secrets[1]))
    admit(over_tls(secrets[-1]))
    admit(over_tls(others, host=OTHER), host=OTHER)


@pytest.mark.parametrize("change", ["dhchap_key", "psk", "removal"])
def test_a_key_goes_with_what_it_came_from(keyed, over_tls, tmp_path, change):
    secret, names = generate(keyed), {"nqn": NQN, "host": HOST}
    admin, early = admit(over_tls(secret)), over_tls(secret).greet()
    keys = {"dhchap_key": str(tmp_path / "host")}
    if change == "removal":
        keyed.rpc("nvmf_subsystem_remove_host", **names)
        keyed.rpc("nvmf_subsystem_add_host", **names, **keys)
    else:
        new = PSK if change == "psk" else WRONG
        keyed.rpc("keyring_file_add_key", name="new",
                  path=str(new.save(tmp_path / "new")))
        keyed.rpc("nvmf_subsystem_set_keys", **names, **keys | {change: "new"})
    assert early.connect().status == BAD_HOST
    if change == "dhchap_key":
        assert is_refused(over_tls(secret))
        admin.identify(1)
    else:
        assert admin.closed()


@pytest.mark.long
def test_a_key_is_in_locked_memory_and_then_nowhere(serve, tunnel):
    target = serve("mem:1M", build=released,
                   more=["--buffers=1M", f"--allow-host={HOST},{BOTH}"])
    secret = generate(target)
    admit(tunnel(target.port, key=Key(secret, 0), kind="G"))
    found = mappings_with(target, [secret])
    assert found and all("lo" in flags for flags in found)
    target.rpc("nvmf_subsystem_remove_host", nqn=NQN, host=HOST)
    assert not mappings_with(target, [secret])
