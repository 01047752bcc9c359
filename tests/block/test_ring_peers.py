"""Each side of the rings against a peer that breaks the rules."""

import contextlib
import os
import random
import signal
import socket
import struct
import subprocess
import threading
import time

import pytest

from peers import nvme
from peers import ring as rings
from peers.nvme import NQN, PATIENCE, blocks
from programs import refusal, sanitized, slingstone, until
from peers.ring import MIB, Channel, Socket, Window, entry

BAD_LENGTH, BAD_TYPE, BAD_OFFSET = 0x0f, 0x11, 0x16


@pytest.fixture
def bar(serve, tmp_path):
    """A window with two lanes."""
    target = serve("mem:4M", more=["--listen", "bar://window?size=20M"])
    target.window, [target.uri] = Window(tmp_path / "window"), target.ring_uris
    return target


def still_serves(uri):
    slingstone("copy", "--size", "64k", uri, "/dev/null")


def test_data_must_lie_within_the_channel(bar):
    admin, io = bar.window.controller()
    assert io.call(nvme.WRITE, 1, blocks(0, 1), data=b"x" * 512) == 0
    for fields, status in [
            ({"address": io.size - 504}, BAD_LENGTH),
            ({"address": io.size + 8}, BAD_OFFSET),
            ({"address": 2 ** 64 - 8}, BAD_OFFSET),
            ({"address": 4}, BAD_OFFSET),
            ({"length": 2 ** 32 - 4}, BAD_LENGTH),
            ({"length": 514}, BAD_LENGTH),
            ({"sgl": nvme.IN_CAPSULE}, BAD_TYPE),
            ({"address": io.size - 512}, 0)]:
        assert io.call(nvme.READ, 1, blocks(0, 1),
                       **{"length": 512} | fields) == status
    end = io.data + io.size
    assert io.memory[end - 520:end + 8] == bytes(8) + b"x" * 512 + bytes(8)
    assert admin.call(nvme.IDENTIFY, 0, [1], length=4096,
                      address=4104) == BAD_LENGTH


def test_a_marked_command_runs_once_and_before_its_doorbell(bar):
    _, io = bar.window.controller()

    def put_marked():
        place = rings.COMMANDS + io.sent % 256 * 64
        io.put(entry(io.generation, nvme.FLUSH, 1))
        io[place + rings.MARK] = io.generation + io.sent

    def is_answered(number):
        return io[rings.RECORDS + (number - 1) % 256 * 64 + 56] == number

    put_marked()
    io.ring()
    until(lambda: is_answered(io.sent))
    put_marked()
    until(lambda: is_answered(io.sent))
    io.ring()
    io.heard = io.sent
    assert io.call(nvme.READ, 1, blocks(0, 1), length=512) == 0
    assert not is_answered(io.sent + 1) and not io[rings.CLOSED]


def ring_too_far(io):
    io[rings.DOORBELL] = io.generation + io.sent + 257


def ring_backwards(io):
    io[rings.DOORBELL] = io.generation


def send_stale_write(io):
    io.put(entry(io.generation + 2, nvme.WRITE, 1, blocks(0, 1), length=512))
    io.ring()


def exceed_depth(io):
    for _ in range(3):  # these do not finish at once
        io.put(entry(io.generation, nvme.WRITE_ZEROES, 1, blocks(64, 64)))
    io.ring()


@pytest.mark.parametrize("misdeed, cause", [
    (ring_too_far, "out of range"), (ring_backwards, "out of range"),
    (send_stale_write, "another connection"), (exceed_depth, "more commands")])
def test_a_broken_ring_ends_that_queue_alone(bar, misdeed, cause):
    _, io = bar.window.controller(depth=2)
    _, neighbour = bar.window.controller(lane=1)
    io.memory[io.data:io.data + 512] = b"x" * 512
    misdeed(io)
    io.await_close()
    until(lambda: cause in bar.log)
    assert neighbour.call(nvme.READ, 1, blocks(0, 1), length=512) == 0
    assert not any(io.memory[neighbour.data:neighbour.data + 512])


def test_a_host_that_scribbles_harms_only_itself(bar):
    """Commands change while the target reads them, and then all else does."""
    chance, words = random.Random(1), bar.window.words
    for _ in range(12):
        admin, io = bar.window.controller(depth=256)
        for _ in range(400):
            io.put(entry(io.generation, chance.choice([0, 1, 2, 8, 9]), 1,
                         blocks(chance.randrange(8192), 16), length=8192,
                         address=chance.randrange(io.size) & ~7))
            io.ring()
            place = rings.COMMANDS + (io.sent - 1) % 256 * 64
            io[place + 8 * chance.choice([0, 2, 3, 4, 5, 6, 7])] ^= (
                1 << chance.randrange(64))
        for channel in io, admin:
            channel[rings.RELEASED] = channel.generation
            until(lambda: not channel[rings.GRANTED])
    for _ in range(20):
        for index in range(4096 // 8, bar.window.start // 8, 97):
            words[index] = chance.getrandbits(64)
        for index in range(4):
            for word in range(48):
                words[(4096 + index * rings.CHANNEL) // 8 + word] = (
                    chance.getrandbits(chance.choice([1, 64])))
        time.sleep(0.01)
    bar.controller().io().write(0, bytes(512))


def test_a_truncated_window_does_not_kill_the_target(bar, tmp_path):
    bar.window.controller()
    os.truncate(tmp_path / "window", 0)
    until(lambda: "was truncated" in bar.log)
    bar.controller().io().write(0, bytes(512))
    for method in "remove", "add":
        bar.rpc(f"nvmf_subsystem_{method}_listener", nqn=NQN, listen_address={
            "trtype": "bar", "traddr": "window", "options": "size=2M"})
    still_serves(bar.uri)


def test_a_write_whose_data_was_cut_off_is_not_stored(bar, tmp_path):
    _, io = bar.window.controller()
    assert io.call(nvme.WRITE, 1, blocks(0, 1), data=b"x" * 512) == 0
    io.put(entry(io.generation, nvme.WRITE, 1, blocks(0, 1), length=512))
    os.truncate(tmp_path / "window", bar.window.start)
    io.ring()
    until(lambda: "was truncated" in bar.log)
    assert bar.controller().io().read(0, 1) == b"x" * 512


def test_a_channel_stays_its_owners_until_it_lets_go(bar, serve, tmp_path):
    first, second = (bar.window.controller(lane) for lane in range(2))
    assert Channel(bar.window, 0, machine=2)[rings.GRANTED] == (
        first[0].generation)
    assert first[0].call(nvme.KEEP_ALIVE) == 0
    assert "another target has that window" in refusal(
        "serve", "--nqn", NQN, "--volume", "mem:1M", "--listen",
        f"bar://{tmp_path}/window")
    bar.kill()
    assert "no target is serving" in refusal("perf", bar.uri)
    serve("mem:4M", more=["--listen", "bar://window"])
    for channel in *first, *second:
        channel.await_close()
    assert "room for 2 hosts, and is full" in refusal("perf", bar.uri)
    for channel in second:
        channel[rings.RELEASED] = channel.generation
    still_serves(bar.uri)


def test_a_rebooted_machine_gets_its_channels_back_if_it_needs_them(bar):
    ours = bar.window.words[4]
    twin, _ = bar.window.controller(0, machine=ours, boot=1)
    still_serves(bar.uri)
    assert twin.call(nvme.KEEP_ALIVE) == 0
    until(lambda: not any(bar.window.words[
        (4096 + index * rings.CHANNEL + rings.GRANTED) // 8]
        for index in (2, 3)))
    bar.window.controller(1, machine=ours, boot=1)
    still_serves(bar.uri)


def test_ways_to_name_a_window(bar, tmp_path):
    for uri in "bar://window", f"BAR://./window/{NQN}/", "bar://window?nsid=1":
        slingstone("copy", "--size", 512, uri, "/dev/null", cwd=tmp_path)
    (tmp_path / "blank").write_bytes(bytes(2 * MIB))
    for uri, cause in [("bar://", "names no window"),
                       ("bar://wndow", "wndow: No such file"),
                       ("bar://.", "Is a directory"),
                       ("bar://blank", "no target has served"),
                       (f"bar://window/{NQN}x", "no subsystem"),
                       ("bar://window?ddgst", "option 'ddgst'")]:
        assert cause in refusal("perf", uri, cwd=tmp_path)
    bar.window.words[1] = 2
    assert "version 2 of the rings, and this program version 1" in refusal(
        "perf", bar.uri)


def test_a_host_refuses_a_forged_completion(bar):
    words, at = bar.window.words, (4096 + rings.CHANNEL) // 8
    with subprocess.Popen([sanitized() / "slingstone", "perf", bar.uri,
                           "--seconds", "99"], stderr=subprocess.PIPE) as host:
        until(lambda: words[at + rings.RECORDS // 8 + 7] > 1)
        bar.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, bar.process.pid, os.WSTOPPED | os.WNOWAIT)
        records = at + rings.RECORDS // 8
        done = max(words[records + 8 * index + 7] for index in range(256))
        words[records + done % 256 * 8 + 1] = 0x7fff << 32
        words[records + done % 256 * 8 + 7] = done + 1
        complaint = host.communicate(timeout=PATIENCE)[1]
        bar.process.send_signal(signal.SIGCONT)
    assert b"a record for no command" in complaint


@pytest.fixture
def ofi(serve):
    target = serve("mem:4M", more=["--listen",
                                   "ofi://127.0.0.1:0?provider=tcp"])
    [target.uri] = target.ring_uris
    target.port = int(target.uri.split(":")[2].split("/")[0])
    return target


def test_bad_greetings(ofi):
    for hello, cause in [
            (rings.greeting(version=9)[:12],
             "host has version 9 of the rings, and this program version 1"),
            (nvme.greeting(), "not an ofi:// host"),
            (rings.greeting(provider=b"e\nfa"), "the host e\\x0afa of")]:
        peer = Socket(ofi.port)
        peer.send(hello)
        until(lambda: cause in ofi.log)
    for address in (struct.pack("<HH4B", socket.AF_INET, 9, 127, 0, 0, 2),
                    b"\xff" * 1024, b""):
        peer = Socket(ofi.port)
        assert "not at 127.0.0.1" in peer.greet(
            flags=peer.offer[12], terms=peer.offer[24:40],
            provider=peer.offer[64:128], address=address)
        assert peer.closed()
    still_serves(ofi.uri)


def test_bad_commands(ofi):
    def connected():
        peer = Socket(ofi.port)
        assert not peer.greet(flags=rings.ON_SOCKET)
        assert not peer.call(nvme.FABRICS, 1, [0, 1], data=nvme.connect_data())
        assert peer.call(nvme.FABRICS, 0, [0, nvme.CC, 0x460001]) == 0
        return peer

    peer = connected()
    for fields, status in [({"length": 4100}, BAD_LENGTH),
                           ({"length": 4096, "sgl": 0x40}, BAD_TYPE),
                           ({"length": 4096, "sgl": 0x5a}, BAD_TYPE),
                           ({"length": 4096}, 0)]:
        assert peer.call(nvme.IDENTIFY, 0, [1], **fields) == status
    for commands, fields, cause in [
            ([nvme.KEEP_ALIVE], {"generation": 8}, "another connection"),
            ([nvme.SET_FEATURES], {"length": 4097}, "does not fit"),
            ([nvme.SET_FEATURES], {"length": 2 ** 32 - 1}, "does not fit"),
            ([nvme.AER] * 3, {}, "more commands")]:
        peer = connected()
        for opcode in commands:
            peer.put(opcode, **fields)
        assert peer.closed()
        until(lambda: cause in ofi.log)
    still_serves(ofi.uri)


def record(generation, command=0, kind=0, length=0):
    return struct.pack("<12xHHQII", command, 0, generation, kind,
                       length).ljust(rings.FRAME, b"\0")


@pytest.mark.parametrize("offer, answer, cause", [
    (rings.greeting(version=3), None,
     "target has version 3 of the rings, and this program version 1"),
    (b"SSH-2.0-OpenSSH\r\n", None, "not an ofi:// target"),
    (rings.greeting(), lambda ours: record(ours + 1), "another connection"),
    (rings.greeting(), lambda ours: record(ours, 1), "for no command"),
    (rings.greeting(), lambda ours: record(ours, kind=1), "needless request"),
    (rings.greeting(), lambda ours: record(ours, length=64), "bad completion"),
], ids=range(6))
def test_a_wrong_target_never_passes_for_a_right_one(offer, answer, cause):
    def pretend():
        host = nvme.Wire(listener.accept()[0])
        with contextlib.suppress(OSError, EOFError):
            host.send(offer)
            [generation] = struct.unpack_from("<Q", host.take(2048), 16)
            if answer:
                host.send(rings.greeting())
                host.take(rings.FRAME)
                host.send(answer(generation))
            host.closed()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=pretend, daemon=True).start()
        assert cause in refusal(
            "perf", f"ofi://127.0.0.1:{listener.getsockname()[1]}/{NQN}")
