"""Connections that are never admitted must not keep a host out."""

import resource
import socket
import threading

import pytest

from peers import nvme, secure
from peers.nvme import DISCOVERY, HOST, Queue
from peers.secure import Transaction, challenged, negotiation
from programs import until
from test_connections import BUSY, ask_for

KEY = secure.key("host")
OTHER = "nqn.2026-01.org.example:other"
LIMIT = 24
HOME, ELSEWHERE = "127.0.0.1", "127.0.0.2"


def silent(port, source):
    return Queue(port, source=source)


def in_handshake(port, source):
    queue = Queue(port, greet=False, source=source)
    queue.send(b"\x16\x03\x01\x02\x00\x01")
    return queue


def unproven(port, source):
    return challenged(port, source=source)


def computing(port, source):
    """It is evicted while a worker has yet to make its challenge."""
    queue = challenged(port, source=source)
    Transaction(queue).send(negotiation(groups=[5]))
    queue.start(nvme.FABRICS, secure.RECEIVE, [secure.PROTOCOL, 4096],
                length=4096)
    return queue


def discovering(port, source):
    queue = Queue(port, source=source)
    assert queue.connect(nqn=DISCOVERY).status == 0
    return queue


@pytest.fixture
def small(serve, tmp_path):
    KEY.save(tmp_path / "key")
    return lambda limit=LIMIT, **options: serve("mem:1M", more=[
        f"--max-connections={limit}", f"--allow-host={HOST},dhchap_key=key",
        f"--allow-host={OTHER}"], **options)


def log_in(target, meanwhile):
    """Connects as Linux does, and calls meanwhile() between the steps."""
    def prove(queue, qid=0, **names):
        meanwhile()
        answer = queue.connect(qid, **names)
        assert answer.status == 0
        meanwhile()
        Transaction(queue).begin().finish(KEY)
        return answer.result & 0xffff

    meanwhile()
    admin = Queue(target.port)
    controller = prove(admin)
    secure.enable(admin)
    meanwhile()
    assert ask_for(admin, 4) == 4
    queues = [Queue(target.port) for _ in range(4)]
    for qid, queue in enumerate(queues, 1):
        prove(queue, qid, controller=controller)
        assert queue.read(0, 1) == bytes(512)
    return admin, queues


@pytest.mark.parametrize("kind", [silent, in_handshake, unproven, computing,
                                  discovering])
def test_a_flood_pushes_out_only_its_own(small, kind):
    def flood():
        crowd.extend(kind(target.port, ELSEWHERE) for _ in range(LIMIT))

    target, crowd = small(), []
    earlier = target.controller(host=OTHER).io()
    log_in(target, flood)
    assert earlier.read(0, 1) == bytes(512)
    until(lambda: "others need its room" in target.log)


@pytest.mark.parametrize("sources", [
    [HOME] * LIMIT, [f"127.0.1.{number + 1}" for number in range(LIMIT)]],
    ids=["the host's address", "many addresses"])
def test_the_oldest_makes_way(small, sources):
    target = small()
    crowd = [unproven(target.port, source) for source in sources]
    admin, _ = log_in(target, lambda: None)
    assert all(queue.closed() for queue in crowd[:5])
    for queue in crowd[5:]:
        Transaction(queue).begin()
    # Once admitted, the host is safe even from its own address.
    crowd += [unproven(target.port, source) for source in sources]
    admin.identify(1)


def test_room_that_went_during_authentication_is_not_given_twice(small):
    target = small(3)
    slow = challenged(target.port)
    quick = target.controller(host=OTHER)
    assert Queue(target.port, source=ELSEWHERE).connect().status == BUSY
    with pytest.raises((EOFError, ConnectionError)):
        Transaction(slow).begin().finish(KEY)
    until(lambda: "closing the connection from 127.0.0.1" in target.log)
    assert quick.io().read(0, 1) == bytes(512)


@pytest.mark.long
def test_a_flood_that_never_pauses_exhausts_no_descriptors(small):
    def flood():
        held = []
        for _ in range(10000):
            if enough.is_set():
                return
            held = held[-300:] + [socket.create_connection(
                (HOME, target.port), source_address=(ELSEWHERE, 0))]

    target = small(65536, preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_NOFILE, (256, 256)))
    enough, flooder = threading.Event(), threading.Thread(target=flood)
    flooder.start()
    try:
        until(lambda: "others need its room" in target.log)
        log_in(target, lambda: None)
    finally:
        enough.set()
        flooder.join()
    assert "open files" not in target.log and "refusing" not in target.log


def test_a_newcomer_does_not_push_out_a_promised_queue(small):
    target = small(5)
    admin = target.controller(host=OTHER)
    assert ask_for(admin, 4) == 4
    promised = [Queue(target.port) for _ in range(4)]
    assert Queue(target.port, greet=False).closed()
    for qid, queue in enumerate(promised, 1):
        assert not queue.connect(qid, controller=admin.id,
                                 **admin.names).status
