"""A session with several queues, as attach has, without the kernel."""

import contextlib
import errno
import subprocess

import pytest

from chains import BACK, STATE, export, node, offer, paused
from fabrics import way
from peers.machine import add_lockable_volume
from peers.nvme import NQN, PATIENCE
from programs import readable, sanitized, until
from test_failover import FENCED, back, gateways
from test_remote import DISK, uri
from test_replaced import Witness

__all__ = ["back", "gateways", "node"]

PATIENT = 3_600_000


class Team:
    def __init__(self, log, where, silence_ms=PATIENT, patience_ms=PATIENT,
                 env=None):
        self.log = log
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [sanitized() / "tests/block/team_user", where, str(silence_ms),
                 str(patience_ms)], stdin=subprocess.PIPE, stderr=errors,
                stdout=subprocess.PIPE, bufsize=0, env=env)
        assert self.call("r 0 0")[0] == 0

    def start(self, line):
        self.process.stdin.write(line.encode() + b"\n")

    def has_answer(self, seconds=0):
        return readable([self.process.stdout], seconds)

    def finish(self):
        assert self.has_answer(PATIENCE), self.log.read_text()
        line = self.process.stdout.readline().decode()
        assert line, self.log.read_text()
        return int(line.split(" ")[0]), line.split(" ")[1].strip()

    def call(self, line):
        self.start(line)
        return self.finish()

    def close(self):
        try:
            self.process.communicate(timeout=PATIENCE)
            assert self.process.returncode == 0, self.log.read_text()
        finally:
            self.process.kill()


@pytest.fixture
def team(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            contextlib.closing(Team(tmp_path / "team.log", *arguments,
                                    **options)))


def io_queues(target, nqn=BACK):
    return [controller["num_io_qpairs"] for controller
            in target.rpc("nvmf_subsystem_get_controllers", nqn=nqn)]


@pytest.mark.parametrize("name", [
    "tcp", "bar", pytest.param("tcp-1", marks=pytest.mark.long)])
def test_a_load_rides_out_growth_and_a_restart(node, team, tmp_path, name):
    listener, env = (None, None) if name == "tcp" else way(name)
    back = node("back", "--nqn", BACK, "--volume", DISK, *STATE, "--listen",
                listener or "tcp://127.0.0.1:0", env=env)
    user = team(back.ring_uris[0] if listener else uri(back.port), env=env)
    assert user.call("l")[0] == 0 and io_queues(back) == [4]
    back.rpc("bdev_resize", name="file0", new_size=5)
    until(lambda: user.call("s") == (0, str(5 << 20)))
    assert user.call("l")[0] == 0
    back.kill()
    back = node("back", *STATE, env=env)
    assert user.call("l")[0] == user.call("q")[0] == 0
    assert io_queues(back) == [4]


def test_an_idle_team_finds_growth(node, team):
    back = node("back", *offer(BACK, DISK), *STATE)
    user = team(uri(back.port))
    back.rpc("bdev_resize", name="file0", new_size=5)
    until(lambda: user.call("s") == (0, str(5 << 20)))
    back.stop()
    with (back.folder / "disk").open("ab") as disk:
        disk.truncate(6 << 20)
    node("back", *STATE)
    until(lambda: user.call("s") == (0, str(6 << 20)))


def test_members_share_the_queues_of_a_target_that_grants_fewer(node, team):
    back = node("back", *offer(BACK, DISK), *STATE)
    user = team(uri(back.port))
    assert user.call("l")[0] == 0
    back.stop()
    back = node("back", *STATE, "--max-connections", 3)
    assert user.call("l")[0] == user.call("q")[0] == 0
    assert io_queues(back) in ([1], [2])


@pytest.mark.parametrize("flushed", [False, True])
def test_a_flush_answers_for_every_members_writes(node, team, flushed):
    """The file gets back what it had before the write, as in a power loss."""
    back = node("back", *offer(BACK, DISK), *STATE)
    user = team(uri(back.port))
    assert user.call("w 2 1 a")[0] == user.call("w 3 1 b")[0] == 0
    back.kill()
    back = node("back", *STATE)
    assert user.call("r 1 1") == (0, "b")
    assert user.call("w 2 1 c")[0] == 0
    assert not flushed or user.call("f 1")[0] == 0
    back.kill()
    with (back.folder / "disk").open("r+b") as disk:
        disk.write(b"b" * 65536)
    node("back", *STATE)
    for member in range(4):
        assert [user.call(line.format(member))[0] for line in [
            "f {}", "w {} 2 d", "r {} 1", "r {} 0"]] == (
                [0] * 4 if flushed else [errno.EIO] * 3 + [0])


def test_one_members_unanswered_write_holds_up_all(gateways, team):
    user = team(gateways.uri, silence_ms=2000)
    with paused(gateways[0].process):
        user.start("w 2 1 a")
        until(lambda: FENCED in user.log.read_text())
        user.start("w 1 2 b")
        assert not user.has_answer(0.1) and io_queues(
            gateways[1], "nqn.2026-01.org.example:gateway") in ([], [0])
    assert user.finish()[0] == user.finish()[0] == 0
    assert [user.call("r 3 1"), user.call("r 0 2")] == [(0, "a"), (0, "b")]


def test_all_members_change_paths_together(gateways, team):
    user = team(gateways.uri)
    assert user.call("l")[0] == 0 and gateways.in_use() == [0]
    gateways.set_state(0, "inaccessible")
    until(lambda: gateways.in_use() == [1])
    gateways.set_state(0, "non_optimized")
    assert user.call("l")[0] == 0
    gateways[1].kill()
    assert user.call("l")[0] == user.call("q")[0] == 0
    assert gateways.in_use() == [0]


def test_patience_runs_out_for_every_member(node, team):
    back = node("back", *offer(BACK, DISK), *STATE)
    user = team(uri(back.port), patience_ms=50)
    back.stop()
    assert [user.call(f"w {member} 0 a")[0] for member in (3, 0, 1)] == (
        [errno.ETIMEDOUT] * 3)
    node("back", *STATE)
    until(lambda: user.call("w 3 0 a")[0] == 0)


@pytest.mark.long
def test_patience_runs_out_at_a_target_that_connects_but_stalls(node, team):
    """The target lets a host back in 3 s after it has left a stalled read."""
    back = node("back", *offer(BACK, "null:1M"), *STATE)
    back.rpc("nvmf_subsystem_remove_ns", nqn=BACK, nsid=1)
    add_lockable_volume(back)
    export(back, "slow", BACK)
    user = team(uri(back.port), silence_ms=4000, patience_ms=9000)
    back.stop()
    node("back", *STATE)
    assert user.call("r 1 0")[0] == errno.ETIMEDOUT


@pytest.mark.parametrize("foreign", [False, True])
def test_no_member_writes_to_the_next_disk(serve, team, foreign):
    target = serve("mem:1M")
    with contextlib.closing(Witness(target.port)) as relay:
        relay.foreign = foreign
        user = team(f"tcp://127.0.0.1:{relay.port}/{NQN}", patience_ms=200)
        assert user.call("w 2 0 a")[0] == user.call("f 2")[0] == 0
        with paused(user.process):
            target.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
            export(target, target.rpc("bdev_malloc_create", num_blocks=4096))
            until(lambda: relay.delivered)
            user.start("w 2 0 b")
        assert user.finish()[0] == errno.ETIMEDOUT
        assert "is now another disk" in user.log.read_text()
    assert target.controller().io().read(0, 1) == bytes(512)
