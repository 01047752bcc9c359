"""libslingstone, and the copy and perf commands on it."""

import contextlib
import json
import os
import pty
import random
import signal
import socket
import struct
import subprocess
import threading

import pytest

from peers import nvme
from peers.nvme import HOST, NQN, Wire, pdu, transfer
from programs import REPO, refusal, released, sanitized, slingstone, until

MIB = 1 << 20


def noise(size):
    return random.Random(size).randbytes(size)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A program built against the installed library, through pkg-config."""
    root = tmp_path_factory.mktemp("installed")
    subprocess.run(["meson", "install", "-C", released(), "--destdir", root],
                   check=True)
    [description] = root.rglob("slingstone.pc")
    library = description.parents[1]
    flags = subprocess.check_output(
        ["pkg-config", f"--define-variable=prefix={root}/usr/local",
         "--cflags", "--libs", description], text=True).split()
    for name, source in [("user", "tests/block/library_user.c"),
                         ("example", "examples/first_block.c")]:
        subprocess.run(["cc", "-Wall", "-Werror", "-o", root / name,
                        REPO / source, *flags, f"-Wl,-rpath,{library}"],
                       check=True)
    return root / "user", library / "libslingstone.so"


@pytest.mark.parametrize("volume, options", [
    ("mem:4M", ""), ("file:disk,size=4M,block=4096", "?hdgst&ddgst")])
def test_an_application(serve, installed, volume, options):
    subprocess.run([installed[0], serve(volume).uri + options, "3000"],
                   check=True, timeout=300)


def test_the_example(serve, installed, tmp_path):
    (tmp_path / "disk").write_bytes(noise(MIB))
    target = serve("file:disk", more=["--listen", "bar://window",
                                      "--listen", "ofi://127.0.0.1:0"])
    for uri in target.uri, *target.ring_uris:
        assert subprocess.check_output(
            [installed[0].with_name("example"), uri]) == noise(MIB)[:4096]


def test_the_library_exports_only_its_interface(installed):
    names = subprocess.check_output(
        ["nm", "-Dj", "--defined-only", installed[1]], text=True).split()
    assert names and all(name.startswith("slingstone_") for name in names)
    needed = subprocess.check_output(["ldd", installed[1]])
    assert b"uring" not in needed and b"fabric" not in needed


@pytest.mark.parametrize("size", [0, 1, 4096, MIB // 2, 5 * MIB + 4097,
                                  8 * MIB])
def test_copy_both_ways_keeps_what_lies_beyond(serve, tmp_path, size):
    (tmp_path / "disk").write_bytes(b"o" * 8 * MIB)
    target, data = serve("file:disk,block=4096"), noise(size)
    (tmp_path / "in").write_bytes(data)
    (tmp_path / "out").write_bytes(b"longer" * 2 * MIB)
    slingstone("copy", tmp_path / "in", target.uri)
    assert "100%" in slingstone("copy", target.uri, tmp_path / "out").stderr
    assert (tmp_path / "out").read_bytes() == data.ljust(8 * MIB, b"o")


def test_copy_through_pipes_and_to_a_chosen_namespace(serve):
    target, data = serve("null:1M", "mem:4M"), noise(3 * MIB + 5)
    uri = f"{target.uri.replace(':disk', '%3adisk')}/?nsid=2&ddgst=yes"
    assert not slingstone("copy", "--quiet", "-", uri, input=data).stderr
    assert slingstone("copy", "--size", len(data), uri, "-",
                      text=False).stdout == data
    assert b"is overwritten" in refusal("copy", "-", uri, input=data * 2)


def test_copy_draws_a_bar_on_a_terminal(target):
    target.controller().io().write(0, noise(MIB))
    ours, theirs = pty.openpty()
    subprocess.run([sanitized() / "slingstone", "copy", target.uri,
                    "/dev/null"], stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while True:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"\r\033[K[#    " in shown and b"#] 100% 16.0 MiB" in shown


def test_refused_copies_lose_nothing(serve, tmp_path):
    files = {"disk": noise(MIB), "fixed": noise(512), "big": bytes(MIB + 1)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    target = serve("file:disk", "file:fixed,ro", more=["--allow-host", HOST])
    uri = f"{target.uri}?hostnqn={HOST}"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"tcp://127.0.0.1:{unused.getsockname()[1]}/{NQN}"
        for source, destination, cause in [
            ("big", uri, "nothing was written"),
            ("absent", uri, "absent: No such file"),
            (".", uri, "is a directory"),
            ("fixed", uri + "&nsid=2", "read-only"),
            (uri, "disk", "disk is in use"),
            (uri, "/dev/full", "No space left"),
            (uri + "&nsid=3", "big", "no namespace 3"),
            (uri + "&fast", "big", "option 'fast'"),
            (uri.replace(":disk", ":dsik"), "big", "no subsystem"),
            (uri.replace(":disk", "%00"), "big", "%25"),
            (target.uri, "big", "does not allow the host"),
            (target.uri.rpartition("/")[0], "big", "names no subsystem"),
            (closed, "big", "Connection refused"),
            ("rdma" + uri[3:], "big", "no initiator for rdma"),
        ]:
            assert cause in refusal("copy", source, destination, cwd=tmp_path)
    assert {name: (tmp_path / name).read_bytes() for name in files} == files


@pytest.mark.parametrize("load, reads, writes", [
    ("randread", 1, 0), ("write", 0, 1), ("randrw", 1, 1)])
def test_perf_reports_what_the_target_counted(target, load, reads, writes):
    report = json.loads(slingstone(
        "perf", target.uri, "--rw", load, "--bs", "16KiB", "--depth", 8,
        "--seconds", 0.2, "--json").stdout)
    counted = struct.unpack_from("<Q8xQ", target.controller().log(2, 512).data,
                                 64)
    assert sum(counted) == report["ios"]
    assert tuple(map(bool, counted)) == (reads, writes)
    assert report["iops"] * report["seconds"] == pytest.approx(report["ios"],
                                                               rel=0.01)
    assert report["mib_per_s"] == pytest.approx(report["iops"] / 64, rel=0.01)
    latency = report["latency_us"]
    assert 0 < latency["p50"] <= latency["p99"] <= latency["max"]


@pytest.mark.parametrize("load, reads", [("randrw", 80), ("rw", 0)])
def test_perf_adds_up_its_jobs_and_verifies_their_writes(serve, load, reads):
    target = serve("mem:256K")
    report = json.loads(slingstone(
        "perf", target.uri, "--rw", load, "--reads", reads, "--jobs", 3,
        "--depth", 16, "--verify", "--seconds", 0.2, "--json").stdout)
    _, writes = counted = struct.unpack_from(
        "<Q8xQ", target.controller().log(2, 512).data, 64)
    assert report["writes"] == writes
    # The bound is more than six standard deviations.
    assert abs(writes - report["ios"] * (1 - reads / 100)) < (
        3 * report["ios"] ** 0.5)
    read_back = sum(counted) - report["ios"]
    data = target.controller().io().read(0, 512)
    assert report["verified"] >= read_back == sum(
        any(data[at:at + 4096]) for at in range(0, len(data), 4096))
    assert reads or read_back == 48


def test_perf_notices_writes_that_are_lost(serve):
    assert "is not what was written" in refusal(
        "perf", serve("null:1M").uri, "--rw", "write", "--verify", "--jobs", 2,
        "--seconds", 0.01)


def test_perf_refuses_what_the_target_cannot_do(target):
    assert "namespace of 33554432 bytes" in refusal(
        "perf", target.uri, "--rw", "write", "--verify", "--bs", "1M")
    assert "at most 255" in refusal("perf", target.uri, "--depth", 256)
    assert "multiple of 512" in refusal("perf", target.uri, "--bs", 1000)


def test_a_killed_target_ends_the_run_with_an_error(target):
    with subprocess.Popen([sanitized() / "slingstone", "perf", target.uri,
                           "--seconds", "60"], stderr=subprocess.PIPE) as run:
        until(lambda: any(target.controller().log(2, 512).data[64:72]))
        target.kill()
        assert b"connection" in run.communicate()[1]
    assert run.returncode == 1


@pytest.mark.long
def test_a_silent_target_times_out(target):
    with subprocess.Popen([sanitized() / "slingstone", "perf", target.uri,
                           "--seconds", "60"], stderr=subprocess.PIPE) as run:
        until(lambda: any(target.controller().log(2, 512).data[64:72]))
        target.process.send_signal(signal.SIGSTOP)
        complaint = run.communicate()[1]
        target.process.send_signal(signal.SIGCONT)
    assert b"has not answered for 60 seconds" in complaint


@contextlib.contextmanager
def meddled(target, meddle):
    """A URI whose I/O queue has each PDU from the target rewritten."""
    def forward(source, sink, rewrite):
        with contextlib.suppress(OSError, EOFError):
            while True:
                raw = source.take(8)
                raw += source.take(struct.unpack_from("<I", raw, 4)[0] - 8)
                sink.send(rewrite(raw))
        with contextlib.suppress(OSError):
            sink.socket.shutdown(socket.SHUT_RDWR)

    def note(raw):
        sent.append(raw)
        return raw

    def accept():
        for rewrite in bytes, meddle:
            host = Wire(listener.accept()[0])
            real = nvme.Queue(target.port, greet=False)
            for arguments in (host, real, note), (real, host, rewrite):
                threading.Thread(target=forward, args=arguments,
                                 daemon=True).start()

    sent = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}/{NQN}", sent


def on(kind, change):
    return lambda raw: change(raw) if raw[0] == kind else raw


def test_copy_flushes_last_and_obeys_a_fussy_target(target, tmp_path):
    data = noise(MIB)
    (tmp_path / "in").write_bytes(data)
    fussy = nvme.greeting(nvme.IC_RESP, alignment=7, limit=4100)
    with meddled(target, on(nvme.IC_RESP, lambda raw: fussy)) as (uri, sent):
        slingstone("copy", tmp_path / "in", uri)
    assert (sent[-1][0], sent[-1][8]) == (nvme.CAPSULE, nvme.FLUSH)
    assert {(raw[3], len(raw) <= 32 + 4100)
            for raw in sent if raw[0] == nvme.H2C} == {(32, True)}
    assert target.controller().io().read(0, 2048) == data


@pytest.mark.parametrize("options, meddle, cause", [
    ("?ddgst", on(nvme.C2H, lambda raw: raw[:50] + b"!" + raw[51:]),
     "damaged in transit"),
    ("?hdgst", on(nvme.C2H, lambda raw: raw[:20] + b"!" + raw[21:]),
     "wrong header digest"),
    ("?hdgst", on(nvme.IC_RESP, lambda raw: raw[:11] + b"\0" + raw[12:]),
     "does not offer these digests"),
    ("", on(nvme.IC_RESP, lambda raw: b"SSH-2.0-OpenSSH\r\n"),
     "not an NVMe/TCP target"),
    ("", on(nvme.C2H, lambda raw: raw[:8] + b"\xff\xff" + raw[10:]),
     "invalid field"),
    ("", on(nvme.C2H, lambda raw: pdu(nvme.C2H, transfer(0, 0, 0, 8192),
                                      bytes(8192))), "outside the requested"),
    ("", on(nvme.C2H, lambda raw: pdu(nvme.C2H, transfer(0, 0, 0, 512),
                                      bytes(512), 12)), "out of sequence"),
    ("", on(nvme.C2H, lambda raw: pdu(nvme.R2T, transfer(0, 0, 0, 512))),
     "out of sequence"),
], ids=range(8))
def test_a_wrong_target_never_passes_for_a_right_one(target, options, meddle,
                                                     cause):
    with meddled(target, meddle) as (uri, _):
        assert cause in refusal("copy", "--size", "4k", uri + options,
                                "/dev/null")
