"""How many connections there may be, and running out of descriptors."""

import contextlib
import os
import resource
import socket

import pytest

from peers import nvme
from peers.nvme import Queue, greeting
from programs import released, until
from test_vhost import CPUS

QUEUES, BUSY = 7, 0x181


def ask_for(controller, count):
    last = (count - 1) * 0x10001
    return 1 + (controller.ok(nvme.SET_FEATURES, 0, [QUEUES, last]).result
                & 0xffff)


def fill_with_discovery(target):
    """More than there is room for, each from an address of its own."""
    holders = []
    for number in range(2, 200):
        holders.append(Queue(target.port, source=f"127.0.0.{number}"))
        assert holders[-1].connect(nqn=nvme.DISCOVERY).status == 0
    return holders


def is_let_in(target):
    with contextlib.suppress(EOFError, ConnectionError):
        return Queue(target.port)


def test_the_default_fits_many_large_hosts(serve):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < 16384:
        pytest.skip("this needs 16,384 descriptors (see ulimit -Hn)")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    target = serve("null:1M", build=released)
    for host in range(500):
        controller = target.controller(host=f"nqn.{host}")
        granted = ask_for(controller, 128)
        assert granted == 128 if host < 40 else granted >= 4
        for _ in range(granted if host < 10 else 1):
            queue = controller.io()
        queue.read(0, 1)
    for controller in target.held:
        for queue in controller, *controller.queues:
            queue.socket.close()


@pytest.mark.parametrize("limit", ["connections", "descriptors"])
def test_what_is_granted_is_there(serve, limit):
    target = (serve("null:1M", more=["--max-connections", 96])
              if limit == "connections" else
              serve("null:1M", preexec_fn=lambda: resource.setrlimit(
                  resource.RLIMIT_NOFILE, (128, 128))))
    hosts = [target.controller(host=f"nqn.{host}") for host in range(5)]
    grants = [ask_for(host, 128) for host in hosts]
    assert grants[0] > 4 and grants[1:] == [4] * 4
    holders, unpromised = fill_with_discovery(target), 96 - 5 - sum(grants)
    for host, granted in zip(hosts, grants):
        # As Linux does, open them all before connecting any.
        host.queues = [Queue(target.port) for _ in range(granted)]
    for host in hosts:
        for number, queue in enumerate(host.queues, 1):
            assert queue.connect(number, controller=host.id,
                                 **host.names).status == 0
            queue.read(0, 1)
    for holder in holders[:unpromised]:
        holder.get(nvme.CSTS)
    assert all(holder.closed() for holder in holders[unpromised:])
    assert not is_let_in(target)
    hosts[0].socket.close()
    until(lambda: is_let_in(target))


def test_a_host_with_no_room_for_io_is_told_to_retry(serve):
    target = serve("null:1M", more=["--max-connections", 3])
    first = target.controller()
    answer = Queue(target.port).connect(host="nqn.second")
    assert (answer.status, answer.retry) == (BUSY, True)
    first.io().read(0, 1)


def test_accepting_goes_on_after_descriptors_ran_out(serve, tmp_path):
    target = serve("mem:1M", more=["--sma", "unix:sma.sock"])
    pid, files = target.process.pid, resource.RLIMIT_NOFILE
    usual = resource.prlimit(pid, files)
    resource.prlimit(pid, files, (3, usual[1]))
    folder = os.open(tmp_path, os.O_PATH)
    host = Queue(target.port, greet=False)
    agent = socket.socket(socket.AF_UNIX)
    with target.rpc_socket() as rpc, agent:
        agent.settimeout(nvme.PATIENCE)
        agent.connect(f"/proc/self/fd/{folder}/sma.sock")
        os.close(folder)
        agent.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        rpc.sendall(b'{"id": 1, "method": "framework_wait_init"}')
        host.send(greeting())
        until(lambda: target.log.count("Too many open files") >= 3)
        resource.prlimit(pid, files, usual)
        assert host.receive().kind == nvme.IC_RESP
        assert b"true" in rpc.recv(100)
        assert agent.recv(9)[3] == 4, "HTTP/2 begins with SETTINGS"


def test_hosts_with_one_queue_are_spread_over_the_threads(serve):
    target = serve("null:1M", more=["--cpus", CPUS])
    for _ in range(6):
        target.controller().io()
    counts = [group["current_io_qpairs"]
              for group in target.rpc("nvmf_get_stats")["poll_groups"]]
    assert counts == ([3, 3] if "," in CPUS else [6])
