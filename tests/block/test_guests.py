"""The stock Linux drivers and nvme-cli, with the target in the other guest."""

import json
import lzma
import shutil
from pathlib import Path

import pytest

from peers.nvme import NQN
from programs import sanitized

FIO = ("fio --name=job --ioengine=libaio --direct=1 --verify=crc32c"
       " --verify_fatal=1 --verify_state_save=0 --minimal")
# It goes on until /run/enough appears.
VERIFIED_LOAD = f"""
    until [[ -e /run/enough ]]; do
        {FIO} --filename=/mnt/data --size=8M --rw=randwrite --iodepth=16 \\
            --bsrange=4k-1M --randseed=$RANDOM >/dev/null
    done
    rm /run/enough"""
SOFT_ROCE = "modprobe rdma_rxe; rdma link add rxe0 type rxe netdev eth0"


class Pair:
    def __init__(self, rig, transport):
        self.rig, self.transport = rig, transport
        self.client, self.server = rig.client, rig.server
        self.where = f"-t {transport} -a $SERVER -s 4420"
        self.job = None

    def serve(self, options):
        self.job = self.server.start(
            "echo $$ >/run/target.pid; exec /share/slingstone serve"
            f" --rpc /run/target.sock {options}")
        self.rig.await_output(self.job, "taking JSON-RPC")

    def serve_volumes(self, *volumes, more=""):
        self.serve(f"--nqn {NQN} --listen {self.transport}://$SERVER {more}"
                   + ("" if "--allow-host" in more else " --allow-any-host")
                   + "".join(f" --volume {volume}" for volume in volumes))

    def stop(self, signal="TERM", status=0):
        self.server(f"kill -{signal} $(cat /run/target.pid)")
        ended = self.rig.cluster.finish(self.job, 300)
        assert signal == "KILL" or ended == status, self.job.text
        self.job = None

    def rpc(self, method, **params):
        return self.server("/share/slingstone rpc /run/target.sock"
                           f" {method} '{json.dumps(params)}'")

    def connect(self, options=""):
        self.client(f"nvme connect {self.where} -n {NQN} {options}")
        self.disk(1)

    def disk(self, nsid):
        """Waits until a namespace's disk can be opened, and returns its path.

        Linux numbers disks in the order in which their scans finish, so only
        a subsystem's sole namespace is sure to be /dev/nvme0n1.
        """
        return self.client(f"""
            until found=$(grep -slx {nsid} /sys/block/nvme0n*/nsid) &&
                disk=/dev/$(basename $(dirname $found)) &&
                blockdev --getro $disk &>/dev/null
            do sleep 0.1; done
            echo $disk""").strip()


def in_flight(disk):
    """The file that counts a disk's running reads and writes."""
    return disk.replace("/dev/nvme0", "/sys/block/nvme0c0") + "/inflight"


def make_pair(rig, guests, transport):
    shutil.copy(sanitized() / "slingstone", guests.share)
    if transport == "rdma":
        for side in rig.sides:
            side(SOFT_ROCE)
    rig.client(f"modprobe nvme-{transport}")
    pair = Pair(rig, transport)
    yield pair
    rig.client("cd /; ! mountpoint -q /mnt || umount /mnt;"
               "nvme disconnect-all")
    rig.client.until('test -z "$(ls /sys/class/nvme-subsystem)"')
    if pair.job:
        pair.stop()
    if transport == "rdma":
        for side in rig.sides:
            side("rdma link delete rxe0")


@pytest.fixture(params=["tcp", "rdma"])
def pair(rig, guests, request):
    yield from make_pair(rig, guests, request.param)


@pytest.fixture
def tcp_pair(rig, guests):
    yield from make_pair(rig, guests, "tcp")


@pytest.mark.parametrize("kind", ["file", pytest.param(
    "packed", marks=pytest.mark.long)])
def test_ext4_and_fio_ride_out_restarts(pair, kind):
    pair.serve_volumes(f"{kind}:/export/disk,size=256M",
                       more="--state /export/state --cpus 0-1")
    found = json.loads(pair.client(f"nvme discover {pair.where} -o json"))
    assert [(entry["subnqn"], entry["trtype"], entry["traddr"].strip())
            for entry in found["records"]] == [
                (NQN, pair.transport, "192.0.2.1")]
    digests = "-g -G" if pair.transport == "tcp" else ""
    pair.connect(f"--reconnect-delay=1 --keep-alive-tmo=15 {digests}")
    pair.client("mke2fs -q -t ext4 /dev/nvme0n1; mount /dev/nvme0n1 /mnt")

    load = pair.client.start(VERIFIED_LOAD)
    for signal in "KILL", "TERM":
        pair.client("""
            written() { awk '{print $7}' /sys/block/nvme0c0n1/stat; }
            goal=$(($(written) + 4096))
            until (($(written) > goal)); do sleep 0.1; done""")
        pair.stop(signal)
        pair.serve("--state /export/state")
    pair.client("touch /run/enough")
    pair.rig.finish(load)
    pair.client("fstrim /mnt; sha256sum </mnt/data >/run/sum; umount /mnt")
    side, disk = ((pair.server, "/export/disk") if kind == "file"
                  else (pair.client, "/dev/nvme0n1"))
    assert side(f"""
        e2fsck -fn {disk} >/dev/null 2>&1
        debugfs -R 'cat /data' {disk} 2>/dev/null | sha256sum
        """) == pair.client("cat /run/sum")


def test_management_with_nvme_cli(pair):
    pair.serve_volumes("mem:8M,block=4096")
    pair.connect("--keep-alive-tmo=15")
    pair.rpc("bdev_null_create", num_blocks=2048, readonly=True)
    pair.rpc("nvmf_subsystem_add_ns", nqn=NQN,
             namespace={"bdev_name": "null0"})
    added = pair.disk(2)
    assert pair.client(f"blockdev --getss --getro /dev/nvme0n1 {added}"
                       ).split() == ["4096", "0", "512", "1"]
    pair.client("""
        head -c 1M /dev/urandom >/run/data
        dd if=/run/data of=/dev/nvme0n1 bs=1M oflag=direct,dsync status=none
        blkdiscard -z -o 8192 -l 65536 /dev/nvme0n1
        dd if=/dev/zero of=/run/data bs=4k seek=2 count=16 conv=notrunc
        nvme reset /dev/nvme0
        dd if=/dev/nvme0n1 bs=1M count=1 iflag=direct | cmp - /run/data
        for log in id-ctrl error-log fw-log effects-log list-ns; do
            nvme $log /dev/nvme0
        done
        nvme get-log /dev/nvme0 -i 2 -l 4096 >/dev/null""")
    health = json.loads(pair.client("nvme smart-log /dev/nvme0 -o json"))
    assert int(health["data_units_written"]) == 3

    pair.rpc("bdev_resize", name="mem0", new_size=16)
    pair.client.until("test $(blockdev --getsize64 /dev/nvme0n1) = 16777216")
    pair.rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=2)
    pair.client.until(f"test ! -b {added}")

    pair.client(f"nvme disconnect-all; nvme connect-all {pair.where}")
    pair.client.until("blockdev --getro /dev/nvme?n1")
    pair.client("dd if=/dev/$(cd /dev; echo nvme?n1) bs=1M count=1"
                " | cmp - /run/data")


@pytest.mark.long
def test_largest_writes_through_the_smallest_pool(pair):
    pair.serve_volumes("mem:32M", more="--buffers 1M")
    pair.connect("--queue-size=256 --keep-alive-tmo=15")
    pair.client(f"{FIO} --filename=/dev/nvme0n1 --rw=write --bs=4M"
                " --iodepth=16")
    assert "closing" not in pair.job.text


def test_a_packed_volume_is_whole_on_another_cpu(rig, guests):
    """The emulated one has SSE4.2, but no carry-less multiplication."""
    shutil.copy(sanitized() / "slingstone", guests.share)
    (guests.share / "old").write_bytes(lzma.decompress(
        Path(__file__).with_name("packed-1.xz").read_bytes()))
    assert "no damage" in rig.server(
        "cp /share/old /export; /share/slingstone volume check /export/old")


# The loop device's file shows what has left the page cache above it.
CACHED_DISK = """
    truncate -s 8M /export/backing
    modprobe loop
    losetup /dev/loop0 /export/backing"""


def test_flush_and_fua_reach_the_disk(tcp_pair):
    pair = tcp_pair
    pair.server(CACHED_DISK + """
        echo 360000 >/proc/sys/vm/dirty_writeback_centisecs""")

    def write(marker, block, options=""):
        pair.client(f"yes {marker} | head -c 4096 >/run/data || true;"
                    f"nvme write /dev/nvme0n1 -s {block} -c 7 -z 4096"
                    f" -d /run/data {options}")

    def on_disk():
        return pair.server("tr -d '\\0' </export/backing | grep -x '[a-z]..'"
                           " | uniq || true").split()

    def flushes():
        return int(pair.server("cat /sys/block/loop0/stat").split()[15])

    pair.serve_volumes("file:/dev/loop0,direct=no")
    pair.connect()
    write("one", 0)
    before = flushes()
    assert on_disk() == []
    pair.client("nvme flush /dev/nvme0n1")
    assert on_disk() == ["one"] and flushes() > before
    before = flushes()
    write("two", 8192, "--force-unit-access")
    assert on_disk() == ["one", "two"] and flushes() > before
    pair.client("nvme disconnect-all")
    pair.stop()

    pair.serve_volumes("file:/dev/loop0")
    pair.connect()
    before = flushes()
    write("six", 12288)
    assert on_disk()[-1] == "six" and flushes() == before
    write("ten", 14336, "--force-unit-access")
    assert flushes() > before
    assert "is in use" in pair.server(
        f"! /share/slingstone serve --nqn {NQN} --volume file:/dev/loop0"
        " --listen tcp://127.0.0.1:0 2>&1")
    pair.client("blkdiscard -f /dev/nvme0n1")
    assert pair.server("stat -c %b /export/backing") == "0\n"
    pair.server("truncate -s 9M /export/backing; losetup -c /dev/loop0")
    pair.client.until("test $(blockdev --getsize64 /dev/nvme0n1) = 9437184")
    pair.client("nvme disconnect-all")
    pair.stop()
    pair.server("losetup -d /dev/loop0;"
                "echo 500 >/proc/sys/vm/dirty_writeback_centisecs")


def test_no_flush_succeeds_after_a_lost_write(tcp_pair):
    pair = tcp_pair
    table = ("dmsetup --noudevsync reload disk --table '0 16384 {}';"
             "dmsetup --noudevsync resume --nolockfs disk")
    pair.server(CACHED_DISK + """
        modprobe dm-mod
        dmsetup --noudevsync create disk --table '0 16384 linear /dev/loop0 0'
        """)
    pair.serve_volumes("file:/dev/dm-0,direct=no")
    pair.connect()
    pair.client("nvme flush /dev/nvme0n1")
    pair.server(table.format("error"))
    pair.client("dd if=/dev/zero of=/dev/nvme0n1 bs=4k count=1 oflag=direct;"
                "! nvme flush /dev/nvme0n1")
    pair.server(table.format("linear /dev/loop0 0"))
    assert "Write Fault" in pair.client("! nvme flush /dev/nvme0n1 2>&1")
    pair.client("nvme disconnect-all")
    pair.stop(status=1)
    pair.server("dmsetup --noudevsync remove disk; losetup -d /dev/loop0")


@pytest.mark.long
def test_linux_is_served_beside_a_full_pool(pair):
    """Over RDMA, the memory that then serves it has to be registered."""
    pair.serve_volumes("mem:8M", "null:8M", "null:8M", more="--buffers 1M")
    pair.connect()
    healthy, two, three = map(pair.disk, (1, 2, 3))
    for name in "null0", "null1":
        pair.rpc("bdev_set_qos_limit", name=name, r_ios_per_sec=1)
    crowd = pair.client.start(
        "fio --ioengine=libaio --direct=1 --rw=read --bs=1M --iodepth=8"
        f" --time_based --runtime=3600 --name=two --filename={two}"
        f" --name=three --filename={three} >/dev/null &"
        " echo $! >/run/crowd.pid; wait $! || true")
    pair.client.until("awk '$1 > 1 { n++ } END { exit n < 2 }'"
                      f" {in_flight(two)} {in_flight(three)}")
    pair.client(f"{FIO} --filename={healthy} --rw=randwrite --iodepth=4"
                " --bsrange=16k-1M")
    for name in "null0", "null1":
        pair.rpc("bdev_set_qos_limit", name=name, r_ios_per_sec=0)
    pair.client("kill $(cat /run/crowd.pid)")
    pair.rig.finish(crowd)


@pytest.mark.long
@pytest.mark.parametrize("order", [1, -1])
def test_linux_is_served_beside_a_frozen_file_system(tcp_pair, order):
    """Kernels differ in whether a frozen write stops its submitter."""
    pair = tcp_pair
    pair.serve_volumes(*["file:/export/cold,size=8M,direct",
                         "file:/run/healthy,size=1M"][::order])
    pair.connect()
    cold, healthy = map(pair.disk, [1, 2][::order])
    pair.server("fsfreeze --freeze /export")
    try:
        writers = pair.client.start(
            f"{FIO} --filename={cold} --rw=write --iodepth=32 --size=128k")
        pair.client.until(f"awk '{{ exit $2 < 32 }}' {in_flight(cold)}")
        pair.client(f"{FIO} --filename={healthy} --rw=write --bs=64k"
                    " --fsync=1")
        assert pair.client(f"cat {in_flight(cold)}").split()[1] == "32"
    finally:
        pair.server("fsfreeze --unfreeze /export")
    pair.rig.finish(writers)
    pair.server("rm /export/cold /run/healthy")
