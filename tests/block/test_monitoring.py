"""Counters, fill and health, by JSON-RPC, in metrics and as hosts see them."""

import os
import random
import re
import struct
import subprocess

import pytest

from file_systems import fill, mounted
from peers import nvme
from peers.nvme import NQN, blocks
from programs import RpcError, sanitized, slingstone, until

SPARE, DEGRADED = 1, 4
SERIES = re.compile(
    r'slingstone_target_(\w+)(?:{((?:\w+="(?:[^"\\]|\\.)*",?)+)})? ([\d.]+)')


def iostat(target, name):
    [volume] = target.rpc("bdev_get_iostat", name=name)["bdevs"]
    return volume


def metrics(target, **options):
    text = slingstone("metrics", "--rpc", "rpc.sock", cwd=target.folder,
                      **options).stdout
    lines = [SERIES.fullmatch(line) for line in text.splitlines()
             if not line.startswith("# ")]
    series = {(line[1], line[2]): float(line[3]) for line in lines}
    assert len(series) == len(lines)
    return series


def warning(controller, nsid=nvme.ALL):
    return controller.log(2, 512, nsid=nsid).data[0]


def test_counters_match_what_hosts_did(serve):
    target = serve("mem:1M", "mem:1M", more=[
        "--cpus", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))])
    controller = target.controller()
    queues = [controller.io(), controller.io()]
    dice = random.Random(25)
    sizes = {"read": [], "write": []}
    for _ in range(100):
        action, count = dice.choice([*sizes]), dice.randint(1, 64)
        sizes[action].append(count * 512)
        if action == "read":
            dice.choice(queues).read(0, count)
        else:
            dice.choice(queues).write(0, bytes(count * 512))
    queues[0].ok(nvme.FLUSH, 1)
    queues[0].ok(nvme.DSM, 1, [0, 4], struct.pack("<IIQ", 0, 8, 0))
    assert queues[0].call(nvme.READ, 1, blocks(1 << 20, 1), length=512).status

    used, idle = target.rpc("bdev_get_iostat")["bdevs"]
    assert [used[name] for name in (
        "num_read_ops", "bytes_read", "num_write_ops", "bytes_written",
        "num_unmap_ops", "bytes_unmapped", "queue_depth")] == [
        len(sizes["read"]), sum(sizes["read"]), len(sizes["write"]),
        sum(sizes["write"]), 1, 4096, 0]
    assert idle["num_read_ops"] == idle["num_write_ops"] == 0
    groups = target.rpc("nvmf_get_stats")["poll_groups"]
    assert [sum(group[name] for group in groups) for name in (
        "admin_qpairs", "current_io_qpairs", "completed_nvme_io",
        "failed_commands")] == [1, 2, 103 + len(queues), 1]

    series = metrics(target)
    for action, each in sizes.items():
        labels = f'volume="mem0",operation="{action}"'
        assert series["volume_bytes_total", labels] == sum(each)
        assert series["volume_latency_seconds_count", labels] == len(each)
        assert series["volume_latency_seconds_bucket",
                      labels + ',le="+Inf"'] == len(each)
    assert series["subsystem_controllers", f'nqn="{NQN}"'] == 1
    assert series["namespace_info", f'nqn="{NQN}",nsid="2",volume="mem1"']


def test_latency_includes_waiting(serve):
    target = serve("null:1M,iops=20")
    queue = target.controller().io()
    for command in [queue.start(nvme.READ, 1, blocks(0, 1), length=512)
                    for _ in range(8)]:
        queue.finish(command)
    volume = iostat(target, "null0")
    longest = volume["max_read_latency_ticks"]
    histogram = volume["operations"]["read"]["histogram"]
    assert volume["read_latency_ticks"] > longest > 100e6
    assert 8192 << len(histogram) > longest >= 4096 << len(histogram)
    assert sum(histogram) == 8


def test_hosts_see_a_sparse_files_fill(serve):
    target = serve("file:disk,size=64M", "null:1M")
    controller = target.controller()
    queue = controller.io()
    queue.write(0, os.urandom(1 << 20))
    queue.ok(nvme.FLUSH, 1)
    until(lambda: iostat(target, "file0")["used_bytes"] >= 1 << 20)
    size, _, used, features = struct.unpack_from("<QQQB",
                                                 controller.identify(0, 1))
    assert (size, features) == (131072, 1) and 2048 <= used < 8192
    assert struct.unpack_from("<QQQB", controller.identify(0, 2)) == (
        2048, 2048, 2048, 0)


def test_a_failed_disk_shows_everywhere_until_it_is_back(serve, tmp_path):
    target = serve("file:disk,size=1M", "mem:1M")
    controller = target.controller()
    queue = controller.io()
    assert warning(controller) == 0
    os.truncate(tmp_path / "disk", 0)
    assert queue.call(nvme.READ, 1, blocks(0, 1), length=512).status
    assert [volume["health"] for volume in target.rpc("bdev_get_bdevs")] == [
        "failed", "ok"]
    series = metrics(target)
    assert series["volume_health", 'volume="file0",state="failed"'] == 1
    assert series["volume_health", 'volume="file0",state="ok"'] == 0
    assert series["volume_errors_total",
                  'volume="file0",operation="read"'] == 1
    assert [warning(controller, nsid) for nsid in (nvme.ALL, 1, 2)] == [
        DEGRADED, DEGRADED, 0]
    assert controller.log(2, 512).data[160] == 1

    os.truncate(tmp_path / "disk", 1 << 20)
    queue.read(0, 1)
    until(lambda: not warning(controller))


def test_an_idle_disk_that_goes_is_noticed_through_its_layers(serve, tmp_path):
    (tmp_path / "key").write_text(os.urandom(64).hex())
    (tmp_path / "key").chmod(0o600)
    target = serve("file:disk,size=1M,keyfile=key")
    os.truncate(tmp_path / "disk", 0)
    until(lambda: iostat(target, "crypto0")["health"] == "failed")
    until(lambda: "the volume file0 has failed" in target.log)


def test_a_full_disk_has_no_spare(serve, tmp_path):
    with mounted(tmp_path / "small", "4M") as folder:
        target = serve(f"file:{folder}/disk,size=64M")
        controller = target.controller()
        fill(folder / "ballast")
        assert controller.io().call(nvme.WRITE, 1, blocks(0, 2048),
                                    bytes(1 << 20)).status
        assert iostat(target, "file0")["health"] == "full"
        assert warning(controller) == SPARE
        target.kill()


def test_a_remote_volume_is_away_while_its_target_is(serve, start, tmp_path):
    far = serve("mem:1M")
    (tmp_path / "rpc.sock").unlink()
    near = start("--nqn", NQN + "2", "--volume", far.uri)
    until(lambda: iostat(near, "nvme0")["health"] == "ok")
    far.kill()
    until(lambda: iostat(near, "nvme0")["health"] == "away")


def test_names_stay_text_and_a_stopped_target_is_down(start):
    target = start()
    target.rpc("bdev_null_create", name='a"} 1\n\x1b\\', num_blocks=1)
    assert metrics(target)["volume_size_bytes",
                           r'volume="a\"} 1\\x0a\\x1b\\"'] == 512
    shown = slingstone("top", "rpc.sock", "--count=1", "--interval=0.01",
                       cwd=target.folder).stdout
    assert r'''a"} 1\x0a\x1b''' in shown
    with pytest.raises(RpcError, match="cannot be reset"):
        target.rpc("bdev_get_iostat", reset_mode="all")
    target.stop()
    assert metrics(target, status=1) == {("up", None): 0}


def test_top_puts_trouble_first_and_then_the_busiest(serve, tmp_path):
    target = serve("mem:1M", "mem:1M", "file:disk,size=1M")
    queue = target.controller().io()
    os.truncate(tmp_path / "disk", 0)
    queue.call(nvme.READ, 3, blocks(0, 1), length=512)
    with subprocess.Popen(
            [sanitized() / "slingstone", "top", "rpc.sock", "--count=3",
             "--interval=0.1"], cwd=tmp_path, stdout=subprocess.PIPE,
            text=True) as top:
        while top.poll() is None:
            queue.read(0, 8, nsid=2)
        screens = top.stdout.read().split("Controllers: 1 ")[1:]
    assert (top.returncode, len(screens)) == (0, 3)
    tables = [[line.split() for line in screen.splitlines()[3:6]]
              for screen in screens]
    failed, busy, idle = max(tables, key=lambda rows: int(rows[1][1]))
    assert (failed[0], failed[-1], busy[0], idle[0]) == (
        "file0", "failed", "mem1", "mem0")
    assert int(busy[1]) > 0 == int(idle[1])


def test_memory_is_as_full_as_the_pages_that_were_written(target):
    def used():
        [found] = target.rpc("bdev_get_iostat")["bdevs"]
        return found["used_bytes"] // os.sysconf("SC_PAGE_SIZE")

    queue, page = target.controller().io(), os.sysconf("SC_PAGE_SIZE") // 512
    assert used() == 0
    for _ in range(2):
        queue.write(64 * page - 1, b"x" * 1024)
    assert used() == 2
    queue.ok(nvme.WRITE_ZEROES, 1, nvme.blocks(0, 64 * page + 1))
    assert used() == 1
