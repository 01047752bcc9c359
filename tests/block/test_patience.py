"""A libslingstone device that reconnects, waited for by its descriptor."""

import contextlib
import errno
import socket
import subprocess

import pytest

from chains import BACK, STATE, export, node, offer, paused
from fabrics import way
from peers.nvme import PATIENCE
from programs import readable, sanitized, until
from test_remote import DISK, back, relay, uri

__all__ = ["back", "node", "relay"]

LENGTH = 65536
PATIENT = 3_600_000


class User:
    def __init__(self, where, patience_ms=PATIENT, env=None):
        self.process = subprocess.Popen(
            [sanitized() / "tests/block/patient_user", where,
             str(patience_ms)], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, env=env)
        assert self.call("r 0")[0] == 0

    def start(self, line):
        self.process.stdin.write(line.encode() + b"\n")

    def has_answer(self, seconds=0):
        return readable([self.process.stdout], seconds)

    def finish(self):
        assert self.has_answer(PATIENCE)
        code, letter, text = self.process.stdout.readline().decode().split(
            " ", 2)
        return int(code), letter, text.strip()

    def call(self, line):
        self.start(line)
        return self.finish()

    def close(self):
        """Returns the last lines of its output."""
        output = self.process.communicate(timeout=PATIENCE)[0]
        assert self.process.returncode == 0
        return output.decode().splitlines()


@pytest.fixture
def user():
    with contextlib.ExitStack() as stack:
        def user(*arguments, **options):
            started = User(*arguments, **options)
            stack.callback(started.process.kill)
            return started
        yield user


@pytest.mark.parametrize("name", ["tcp", "bar", "tcp-1", "cxi-1"])
def test_it_rides_out_a_crash(node, user, name):
    listen, env = ("tcp://127.0.0.1:0", None) if name == "tcp" else way(name)
    back = node("back", "--nqn", BACK, "--volume", DISK, "--listen", listen,
                *STATE, env=env)
    app = user((back.ring_uris or [uri(back.port)])[0], env=env)
    assert app.call("w 1 a")[0] == 0
    with paused(back.process):
        app.start("w 2 b")
        back.kill()
    node("back", *STATE, env=env)
    assert app.finish()[0] == 0
    assert [app.call(line)[:2] for line in ("r 1", "r 2", "f")] == [
        (0, "a"), (0, "b"), (0, "b")]
    app.close()


@pytest.mark.parametrize("patience_ms", [0, PATIENT])
def test_the_descriptor_is_quiet_unless_there_is_work(back, user, patience_ms):
    app = user(uri(back.port), patience_ms)
    with paused(back.process):
        app.start("r 1")
        assert not app.has_answer(0.3)
    assert app.finish()[0] == 0
    back.stop()
    assert not app.has_answer(0.3)
    assert int(app.close()[-1].split()[0]) < 100


@pytest.mark.parametrize("name", ["tcp", "bar", "tcp-1"])
def test_without_patience_the_descriptor_tells_of_a_loss(node, user, name):
    listen, env = ("tcp://127.0.0.1:0", None) if name == "tcp" else way(name)
    back = node("back", "--nqn", BACK, "--volume", DISK, "--listen", listen,
                env=env)
    app = user((back.ring_uris or [uri(back.port)])[0], 0, env=env)
    with paused(back.process):
        app.start("r 1")
        back.kill()
    assert app.finish()[0] not in (0, errno.ETIMEDOUT)
    app.close()


def test_it_never_goes_on_into_another_disk(node, user):
    back = node("back", *offer(BACK, DISK))
    app = user(uri(back.port), 100)
    back.rpc("nvmf_subsystem_remove_ns", nqn=BACK, nsid=1)
    export(back, back.rpc("bdev_malloc_create", num_blocks=8192), BACK)
    code, _, text = app.call("w 0 a")
    assert code == errno.ETIMEDOUT and "another disk" in text
    assert back.controller(nqn=BACK).io().read(0, 1) == bytes(512)
    assert export(back, "file0", BACK) == 2
    until(lambda: app.call("w 0 b")[0] == 0)
    assert (back.folder / "disk").read_bytes()[:LENGTH] == b"b" * LENGTH
    app.close()


def test_no_flush_succeeds_over_lost_writes(node, back, user):
    app = user(uri(back.port))
    assert app.call("w 0 a")[0] == app.call("f")[0] == 0
    assert app.call("w 1 b")[0] == 0
    back.kill()
    with open(back.folder / "disk", "r+b") as disk:
        disk.seek(LENGTH)
        disk.write(bytes(512))
    node("back", *STATE)
    for line in "f", "r 1", "w 2 c":
        code, _, text = app.call(line)
        assert code == errno.EIO and "lost writes" in text
    assert app.call("r 0")[:2] == (0, "a")
    app.close()


def test_it_sends_nothing_while_an_earlier_write_could_land(back, relay, user):
    app = user(uri(relay.port))
    relay.cut_at = b"a" * 512
    app.start("w 0 a")
    until(lambda: relay.held)
    assert not app.has_answer(1)
    assert app.call("u")[0] == errno.EBUSY
    assert (back.folder / "disk").read_bytes()[:512] == bytes(512)
    for end in relay.stranded:
        end.shutdown(socket.SHUT_WR)
    assert app.finish()[0] == 0
    app.close()


def test_closing_cancels_what_waits_for_the_target(back, user):
    app = user(uri(back.port))
    back.kill()
    app.start("w 0 a")
    assert app.close()[0].startswith(f"{errno.ECANCELED} ")
