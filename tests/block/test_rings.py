"""libslingstone against the target, over every way to run the rings."""

import json
import random
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from fabrics import LOOPBACK, debian_names, way
from peers.nvme import H2C, HOST, NQN, PATIENCE, WRITE, blocks, pdu, transfer
from programs import RpcError, refusal, sanitized, slingstone, until
from ring_target import OTHER_HOST, succeeds

MIB = 1 << 20
REAL = ["bar", "tcp-1", "shm-1", "tcp-2", "shm-2", "lnx-2",
        pytest.param("lnx-2.1", marks=pytest.mark.long)]


@pytest.mark.parametrize("name", [*REAL, "tcp+tagged-1", "cxi-1", "cxi-2",
                                  "cxi+tagged-2"])
def test_verified_io(ring, name):
    served = ring(name, "file:disk,size=4M", more=["--buffers", "1M"])
    served.run("library_user", served.uri, 1500)
    served.run("ring_user", "buffers", served.uri)
    assert "closing" not in served.target.log


@pytest.mark.parametrize("name", ["bar", "tcp-1"])
def test_copy_and_perf(ring, name, tmp_path):
    served, data = ring(name), random.Random(1).randbytes(3 * MIB + 5)
    slingstone("copy", "-", served.uri, input=data)
    assert slingstone("copy", "--size", len(data), served.target.uri, "-",
                      text=False).stdout == data
    slingstone("copy", served.uri, tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data.ljust(4 * MIB, b"\0")
    before = served.operations()
    report = json.loads(slingstone(
        "perf", served.uri, "--depth", 255, "--rw", "randrw", "--seconds", 0.1,
        "--json").stdout)
    assert served.operations() == before + report["ios"]


def rounds(quick, long):
    return pytest.mark.parametrize(
        "rounds", [quick, pytest.param(long, marks=pytest.mark.long)])


@rounds(2, 25)
@pytest.mark.parametrize("name", REAL)
def test_killed_hosts_harm_nobody_and_leave_nothing(ring, name, rounds):
    served = ring(name, "mem:4M", "mem:4M", "mem:4M")
    served.run("library_user", served.uri, 1)
    served.operations()
    files = set(Path("/dev/shm").iterdir())
    until(lambda: not served.queues())
    descriptors = served.descriptors()
    bystander = served.command("tests/block/library_user",
                               f"{served.uri}?nsid=2", 500 * rounds)
    for number in range(rounds):
        with served.load("4k" if number % 2 else "1M"):
            time.sleep(random.Random(number).random() / 100)
        until(lambda: not served.queues(OTHER_HOST))
    succeeds(bystander)
    until(lambda: served.descriptors() <= descriptors)
    # lnx does not tell the name of its link's file.
    assert "lnx" in name or set(Path("/dev/shm").iterdir()) <= files
    served.run("library_user", f"{served.uri}?nsid=3", 100)


@rounds(1, 10)
@pytest.mark.parametrize("name", REAL)
def test_a_killed_target_ends_the_run_with_an_error(ring, name, rounds):
    for number in range(rounds):
        served = ring(name)
        with served.load("4k" if number % 2 else "1M") as host:
            served.target.kill()
            complaint = host.communicate(timeout=PATIENCE / 2)[1]
        assert host.returncode == 1, complaint
        assert "closed the connection" in complaint or "transfer" in complaint


@rounds(2, 20)
@pytest.mark.parametrize("name", [*REAL, "cxi-2"])
def test_no_late_transfer_meets_a_reused_buffer(ring, name, rounds):
    served = ring(name)
    try:
        served.run("ring_user", "abandon", served.uri,
                   served.target.process.pid, rounds)
    finally:
        served.target.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("name", REAL)
def test_a_frozen_host_is_evicted_and_does_not_hold_up_the_end(ring, name):
    other = OTHER_HOST.partition("=")[2]
    served = ring(name, "mem:4M", "mem:4M",
                  more=["--allow-host", HOST, "--allow-host", other])
    with served.load() as host:
        host.send_signal(signal.SIGSTOP)
        served.target.rpc("nvmf_subsystem_remove_host", nqn=NQN, host=other)
        served.run("library_user", f"{served.uri}?nsid=2&hostnqn={HOST}", 200)
        served.target.stop()
        host.send_signal(signal.SIGCONT)
        complaint = host.communicate(timeout=PATIENCE / 2)[1]
        assert host.returncode == 1, complaint


@pytest.mark.long
@pytest.mark.parametrize("name", ["tcp-1", "tcp-2"])
def test_an_abandoned_write_never_lands_on_a_newer_one(name):
    if subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("this user cannot make a network namespace")
    listen, environment = way(name)
    succeeds(subprocess.Popen(["unshare", "-rn", "bash", "-ec", f"""
        ip link set lo up
        exec 3< <(exec {sanitized()}/slingstone serve --nqn {NQN} \\
            --volume mem:1M --listen '{listen}')
        trap "kill $!" EXIT
        read -ru 3 _ _ uri
        {sanitized()}/tests/block/ring_user partition $uri
        """], env=environment, stderr=subprocess.PIPE, text=True))


@pytest.mark.long
@pytest.mark.parametrize("name", ["shm-2", "lnx-2"])
def test_an_evicted_host_cannot_write_into_anothers_buffer(ring, name):
    """Over shm, the host's own process copies to and from our buffers."""
    other = OTHER_HOST.partition("=")[2]
    served = ring(name, "mem:4M", "mem:4M", more=["--allow-host", HOST])
    data = b"k" * MIB
    for _ in range(4):
        served.target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=other)
        with served.load(kind="write") as host:
            host.send_signal(signal.SIGSTOP)
            served.target.rpc("nvmf_subsystem_remove_host", nqn=NQN,
                              host=other)
            queue = served.target.controller().io()
            waiting = []
            for index in range(4):
                queue.start(WRITE, 2, blocks(2048 * index, 2048), data)
                command, tag = struct.unpack_from("<HH",
                                                  queue.receive().header, 8)
                queue.send(pdu(H2C, transfer(command, tag, 0, MIB - 512),
                               data[512:]))
                waiting.append((command, tag))
            queue.read(0, 1)
            host.send_signal(signal.SIGCONT)
            host.wait(PATIENCE)
        for command, tag in waiting:
            queue.supply(command, tag, MIB - 512, 512)
            assert queue.finish(command).status == 0
        assert all(queue.read(2048 * index, 2048, nsid=2) == data
                   for index in range(4))


def test_an_endpoint_closes_only_when_the_nic_has_given_its_rma_up(ring,
                                                                   tmp_path):
    stall = tmp_path / "stall"
    served = ring("cxi-2", STRICT_STALL=str(stall))
    served.run("library_user", served.uri, 1)
    served.operations()
    until(lambda: not served.queues())
    descriptors = served.descriptors()

    def is_stalled():
        before = served.operations()
        slingstone("copy", "--size", 512, served.uri, "/dev/null",
                   env=served.environment)
        return served.operations() == before + 1

    with served.load(kind="read"):
        stall.write_text(str(MIB))
        until(is_stalled)
    until(lambda: len(served.target.rpc(
        "nvmf_subsystem_get_qpairs", nqn=NQN)) <= 2)
    assert is_stalled(), "it serves others meanwhile"
    stall.unlink()
    until(lambda: served.descriptors() <= descriptors)
    assert "may still use a buffer" not in served.target.log


@pytest.mark.parametrize("name", ["cxi-2", "cxi+tagged-2"])
def test_device_memory(ring, name):
    served = ring(name)
    served.run("ring_user", "device_memory", served.uri + "?hmem")


def test_device_memory_is_refused_where_there_is_none(ring):
    assert debian_names("provider {tcp} of this libfabric cannot use device") \
        in refusal("perf", ring("tcp-1").uri + "?hmem")


def test_service_and_vni(ring):
    served = ring("cxi-1", options="&service=7&vni=300", STRICT_KEY="7:300")
    job = {"SLINGSHOT_VNIS": "200,300", "SLINGSHOT_DEVICES": "cxi0,cxi1",
           "SLINGSHOT_SVC_IDS": "4,5"}
    for query, variables, key in [
            ("", {}, "3:300"), ("", job, "5:300"),
            ("?service=9", job, "9:300"), ("?vni=300&service=2", {}, "2:300")]:
        slingstone("copy", "--size", "64k", served.uri + query, "/dev/null",
                   env=served.environment | variables | {"STRICT_KEY": key})
    for query, vnis, cause in [
            ("?vni=5", "", "target is on VNI 300, and the host on VNI 5"),
            ("", "8,9", "VNI 300, and the host's SLINGSHOT_VNIS is 8,9"),
            ("", "many", "SLINGSHOT_VNIS: ")]:
        assert cause in refusal(
            "perf", served.uri + query,
            env=served.environment | {"SLINGSHOT_VNIS": vnis})
        until(lambda: cause in served.target.log)
    served.target.stop()
    served = ring("cxi-1", STRICT_KEY="5:200", **job)
    served.run("library_user", served.uri, 10)


def test_a_machine_with_cxi_keeps_its_universe_size(ring):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this user cannot make a mount namespace")
    served = ring("cxi-1")
    succeeds(subprocess.Popen(["unshare", "-rm", "sh", "-ec", f"""
        mount -t tmpfs none /sys/class; mkdir /sys/class/cxi
        {sanitized()}/slingstone copy --size 64k {served.uri} /dev/null
        """], env=served.environment, stderr=subprocess.PIPE, text=True))


def test_outside_a_job_each_side_takes_the_service_that_cxi_finds(ring):
    served = ring("cxi-1", STRICT_FOUND="6:44")
    host = served.environment | {"STRICT_FOUND": "8:55", "STRICT_KEY": "8:44"}
    slingstone("copy", "--size", "64k", served.uri, "/dev/null", env=host)
    for variables, cause in [
            ({"STRICT_DENIED": "8:44"}, "with service 8 and VNI 44 on cxi1"),
            ({"STRICT_FOUND": "0:0"}, "cxi1 has no CXI service for this user"),
            ({"SLINGSHOT_VNIS": "9"}, "the target is on VNI 44")]:
        assert cause in refusal("perf", served.uri, env=host | variables)
        until(lambda: cause in served.target.log)


@pytest.mark.parametrize("ours, theirs, query, names", [
    ("tcp-1", "tcp-1", "?provider=shm", ["provider {tcp} of", "host shm"]),
    ("tcp-1", "tcp-2", "", ["libfabric {version}", "libfabric 2.6"]),
    ("shm-2", "shm-1", "", ["libfabric 2.6", "libfabric {version}"]),
    ("cxi-1", "tcp-1", "",
     ["target uses cxi", "{version} has no provider cxi"]),
    ("tcp-1", "tcp-1", "?provider=cxi", ["uses tcp", "no provider cxi"])])
def test_a_mismatch_names_both_sides(ring, ours, theirs, query, names):
    served, names = ring(ours), [debian_names(name) for name in names]
    complaint = refusal("perf", served.uri + query, env=way(theirs)[1])
    assert all(name in complaint for name in names), complaint
    until(lambda: all(name in served.target.log for name in names))


@pytest.mark.parametrize("listen, cause", [
    (f"{LOOPBACK}?provider=none", "has no provider none"),
    (f"{LOOPBACK}?provider=", "needs a name"),
    (f"{LOOPBACK}?provider=tcp&vni=3", "are for cxi"),
    (f"{LOOPBACK}?vni=65536", "option 'vni'"),
    (f"{LOOPBACK}?hmem", "for hosts"),
    (f"{LOOPBACK}?fast", "option 'fast'"),
    (f"{LOOPBACK}?domain={'x' * 130}", "the options 127"),
    ("tcp://127.0.0.1:0?provider=tcp", "is tls"),
    ("bar://", "has a path"),
    ("bar://window?size=1M", "from 2M"),
    ("bar://absent/window", "No such file"),
    ("bar:///dev/null", "a file or PCI resource"),
    ("bar://data", "holds data"),
    ("bar://small", "at least 2 MiB"),
])
def test_refused_listeners_lose_nothing(tmp_path, listen, cause):
    files = {"data": bytes(3 * MIB) + b"x", "small": b"notes"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    mistyped = cause in ["option 'fast'", "the options 127", "has a path",
                         "is tls", "from 2M", "needs a name",
                         "option 'vni'", "for hosts"]
    assert cause in refusal("serve", "--nqn", NQN, "--volume", "mem:1M",
                            "--listen", listen, cwd=tmp_path,
                            status=2 if mistyped else 1)
    assert {path.name: path.read_bytes()
            for path in tmp_path.iterdir()} == files


def test_listeners_by_rpc_are_saved_with_their_options(serve, start, tmp_path):
    target = serve("file:disk,size=4M", more=["--state", "state"])
    for address in [
            {"trtype": "ofi", "traddr": "127.0.0.1", "trsvcid": "0",
             "options": "provider=shm"},
            {"trtype": "BAR", "traddr": "a:b c", "options": "size=2M"}]:
        target.rpc("nvmf_subsystem_add_listener", nqn=NQN,
                   listen_address=address)
    _, ofi, bar = (each["address"] for each in target.rpc(
        "nvmf_subsystem_get_listeners", nqn=NQN))
    assert bar == {"trtype": "BAR", "traddr": str(tmp_path / "a:b c"),
                   "options": "size=2M"}
    target.rpc("nvmf_create_subsystem", nqn=NQN + "2")
    with pytest.raises(RpcError, match="with the options 'provider=shm'"):
        target.rpc("nvmf_subsystem_add_listener", nqn=NQN + "2",
                   listen_address=ofi | {"options": "provider=tcp"})
    before = target.configuration()
    target.kill()
    target = start("--state", "state")
    assert target.configuration() == before
    for uri in target.ring_uris[0] + "?provider=shm", target.ring_uris[1]:
        slingstone("copy", "--size=1M", uri, "/dev/null")
    for address, uri in zip([ofi, bar], target.ring_uris):
        del address["options"]
        target.rpc("nvmf_subsystem_remove_listener", nqn=NQN,
                   listen_address=address)
        complaint = refusal("perf", uri)
        assert "refused" in complaint or "no target is serving" in complaint
