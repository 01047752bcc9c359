"""The rings in the lab: ublk devices, verbs on Soft-RoCE, and a PCI BAR."""

import json
import shutil

import pytest

from fabrics import guest_program
from peers.nvme import NQN
from programs import released, until
from test_guests import FIO, SOFT_ROCE, Pair

OFI = f"ofi://192.0.2.1/{NQN}"


@pytest.fixture
def pair(rig, guests):
    """Sanitizers would make polling too slow under emulation."""
    shutil.copy(released() / "slingstone", guests.share)
    pair = Pair(rig, "ofi")
    yield pair
    if pair.job:
        pair.stop()


@pytest.fixture
def ublk(pair, kernel):
    if kernel != "6.12":
        pytest.skip("only the 6.12 kernel has ublk")
    yield pair
    assert pair.client("ls /dev | grep ublk").split() == ["ublk-control"]
    pair.client.until("! pgrep -f '^/share/slingstone attach'")


def slingstone(side, arguments, fails=False):
    return side(f"{'!' * fails} /share/slingstone {arguments} 2>&1").strip()


def verified_load(client):
    client("mke2fs -q -t ext4 /dev/ublkb0; mount /dev/ublkb0 /mnt")
    return client.start(f"""
        until [[ -e /run/enough ]]; do
            {FIO} --filename=/mnt/data --size=8M --rw=randwrite --iodepth=16 \\
                --bsrange=4k-1M --randseed=$RANDOM >/dev/null
        done
        rm /run/enough""")


def await_writes(client):
    client("""
        written() { awk '{print $7}' /sys/block/ublkb0/stat; }
        goal=$(($(written) + 4096))
        until (($(written) > goal)); do sleep 0.1; done""")


def finish_load(pair, load, uri):
    """Returns the checksum of the file."""
    await_writes(pair.client)
    pair.client("touch /run/enough")
    pair.rig.finish(load)
    assert "is mounted" in slingstone(pair.client, f"detach {uri}", fails=True)
    checksum = pair.client("fstrim /mnt; sha256sum </mnt/data; umount /mnt")
    assert not slingstone(pair.client, f"detach {uri}")
    return checksum


def checked(disk):
    return (f"e2fsck -fn {disk} >/dev/null 2>&1;"
            f"debugfs -R 'cat /data' {disk} 2>/dev/null | sha256sum")


@pytest.mark.long
@pytest.mark.parametrize("provider", ["tcp", "verbs"])
def test_ext4_and_fio_ride_out_restarts(ublk, provider):
    pair = ublk
    for side in pair.rig.sides if provider == "verbs" else []:
        side(SOFT_ROCE)
    pair.serve(f"--nqn {NQN} --volume file:/export/disk,size=128M --state"
               f" /export/state --listen ofi://$SERVER?provider={provider}"
               " --allow-any-host")
    pair.client("rm -f /run/slingstone/*.log")
    assert slingstone(pair.client, f"attach {OFI}") == "/dev/ublkb0"
    load = verified_load(pair.client)
    for signal in "KILL", "TERM":
        await_writes(pair.client)
        pair.stop(signal)
        pair.serve("--state /export/state")
    assert finish_load(pair, load, OFI) == pair.server(checked("/export/disk"))
    assert pair.client("grep -c reconnected /run/slingstone/ublkb0.log") == (
        "2\n")
    pair.stop()
    for side in pair.rig.sides if provider == "verbs" else []:
        side("rdma link delete rxe0")


@pytest.mark.long
@pytest.mark.parametrize("version", ["1", "2"])
def test_verbs_carries_every_size(pair, guests, version):
    prefix = guest_program(guests.share, version)
    for side in pair.rig.sides:
        side(SOFT_ROCE)
    pair.job = pair.server.start(
        f"echo $$ >/run/target.pid; exec {prefix} serve --nqn {NQN} --volume"
        " mem:8M --listen ofi://$SERVER?provider=verbs --allow-any-host")
    pair.rig.await_output(pair.job, "slingstone attach")
    pair.client(f"""
        uri='{OFI}?provider=verbs;ofi_rxm'
        for size in 512 8192 8704 5000000; do
            head -c $size /dev/urandom >/run/data
            {prefix} copy --quiet /run/data "$uri"
            {prefix} copy --quiet --size $size "$uri" - | cmp - /run/data
        done

        # A host that is killed in mid-transfer must not harm the next.
        sent() {{ cat /sys/class/net/eth0/statistics/tx_bytes; }}
        goal=$(($(sent) + (8 << 20)))
        {prefix} perf "$uri" --rw randrw --bs 1M --depth 4 --seconds 600 &
        until (($(sent) > goal)); do kill -0 $!; sleep 0.1; done
        kill -KILL $!
        wait $! || (($? == 137))
        {prefix} perf "$uri&tagged" --rw randrw --bs 64k --seconds 1""")
    pair.stop()
    for side in pair.rig.sides:
        side("rdma link delete rxe0")


@pytest.mark.long
def test_a_guest_reaches_a_target_on_the_host_through_a_bar(
        ublk, guests, start, tmp_path):
    client = ublk.client
    target = start("--nqn", NQN, "--volume", "file:disk,size=128M", "--state",
                   "state", "--listen", f"bar://{guests.window}")
    uri = "bar://" + client("""
        cd $(dirname $(grep -l 0x1110 /sys/bus/pci/devices/*/device))
        echo 1 >enable; echo $PWD/resource2""").strip()

    def has_io_queue(host):
        return any(each["hostnqn"] == host and each["num_io_qpairs"]
                   for each in target.rpc("nvmf_subsystem_get_controllers",
                                          nqn=NQN))

    # Each of these leaves two channels that only the next host can free.
    for host in (f"nqn.killed-{number}" for number in range(8)):
        job = client.start(
            f"/share/slingstone perf '{uri}?hostnqn={host}' --seconds 600 &"
            " echo $! >/run/perf.pid; echo started; wait $! || (($? == 137))")
        ublk.rig.await_output(job, "started")
        until(lambda: has_io_queue(host))
        client("kill -KILL $(cat /run/perf.pid)")
        ublk.rig.finish(job)
    client(f"/share/slingstone perf {uri}_wc/{NQN} --seconds 0.2")
    assert slingstone(client, f"attach {uri}") == "/dev/ublkb0"
    load = verified_load(client)
    await_writes(client)
    target.kill()
    start("--state", "state")
    checksum = finish_load(ublk, load, uri)
    shutil.copy(tmp_path / "disk", guests.share / "disk")
    assert checksum == client(checked("/share/disk"))


def test_attach_and_detach_can_be_repeated(ublk):
    pair, client = ublk, ublk.client
    tcp = f"tcp://192.0.2.1:4421/{NQN}"
    assert "refused" in slingstone(client, f"attach {OFI}", fails=True)
    memory = "mem:8M,uuid=01234567-89ab-cdef-0123-456789abcdef"
    pair.serve_volumes(memory, "null:4M,block=4096,readonly",
                       more="--listen tcp://$SERVER:4421")
    assert client(f"""
        for _ in 1 2 3; do /share/slingstone attach {OFI} & done; wait
        /share/slingstone attach ofi://192.0.2.1:4420/{NQN}?nsid=1
        /share/slingstone attach {tcp}?nsid=2
        blockdev --getss --getro --getsize64 /dev/ublkb0 /dev/ublkb1
        """).split() == [*["/dev/ublkb0"] * 4, "/dev/ublkb1",
                         "512", "0", "8388608", "4096", "1", "4194304"]
    listed = json.loads(slingstone(client, "attach --list --json"))
    assert [(each["device"], each["state"], each["size_bytes"], each["queues"])
            for each in listed] == [("/dev/ublkb0", "served", 8 << 20, 2),
                                    ("/dev/ublkb1", "served", 4 << 20, 2)]
    assert (listed[0]["serial"], listed[0]["uri"]) == (memory[-36:], OFI)
    assert client("ls /sys/block/ublkb1/mq").split() == ["0", "1"]
    client(f"""
        head -c 1M /dev/urandom >/run/data
        dd if=/run/data of=/dev/ublkb0 bs=1M oflag=direct,dsync status=none
        blkdiscard -z -o 8192 -l 65536 /dev/ublkb0
        dd if=/dev/zero of=/run/data bs=4k seek=2 count=16 conv=notrunc
        /share/slingstone detach /dev/ublkb1
        /share/slingstone detach {OFI}/
        /share/slingstone copy --size 1M {tcp} - | cmp - /run/data""")
    for name in OFI, "/dev/ublkb0":
        assert "is not attached" in slingstone(client, f"detach {name}")

    # The same options give another server's disk the same UUID.
    twin = client.start(f"exec /share/slingstone serve --nqn {NQN} --volume"
                        f" {memory} --listen tcp://127.0.0.1")
    pair.rig.await_output(twin, "nvme connect")
    assert client(f"""
        for uri in {tcp} tcp://127.0.0.1/{NQN}; do
            /share/slingstone attach $uri
        done
        /share/slingstone detach ublkb0; /share/slingstone detach ublkb1
        pkill -f '^/share/slingstone serve'
        """).split() == ["/dev/ublkb0", "/dev/ublkb1"]
    pair.rig.finish(twin)

    for command, fails in ("attach", False), ("detach", True):
        slingstone(client, f"attach {tcp}")
        client("pkill -KILL -f '^/share/slingstone attach'")
        client.until("test ! -b /dev/ublkb0")
        client.until("/share/slingstone attach --list | grep 'ublkb0 *dead'")
        assert "may be lost" in slingstone(client, f"{command} {tcp}", fails)
    assert "is not attached" in slingstone(client, f"detach {tcp}")


@pytest.mark.long
def test_a_target_that_stays_away_or_comes_back_changed(ublk):
    pair, client = ublk, ublk.client
    write = "dd if=/dev/urandom of=/dev/ublkb0 bs=4k count=1 oflag=direct"
    pair.serve_volumes("file:/export/one,size=1M")
    slingstone(client, f"attach --patience 2 {OFI}")
    pair.stop()
    pair.serve_volumes("file:/export/other,size=1M")
    assert "Input/output error" in client(f"! {write} 2>&1")
    assert "another disk" in client("cat /run/slingstone/ublkb0.log")
    pair.server("cmp -n 1M /export/other /dev/zero")
    pair.stop()
    pair.serve_volumes("file:/export/one,size=1M")
    client.until(write)
    pair.stop()
    assert "may be lost" in slingstone(client, f"detach {OFI}", fails=True)

    pair.serve_volumes("file:/export/one,size=1M")
    slingstone(client, f"attach --patience 0 {OFI}")
    pair.stop()
    client(write.replace("oflag=direct", "status=none"))
    assert "may be lost" in slingstone(client, f"detach {OFI}", fails=True)

    pair.serve_volumes("file:/export/one,size=1M")
    slingstone(client, f"attach {OFI}")
    client(f"{write} conv=fsync")
    pair.stop()
    assert not slingstone(client, f"detach {OFI}")


@pytest.mark.long
@pytest.mark.parametrize("uri", [OFI, f"tcp://192.0.2.1:4421/{NQN}"],
                         ids=["ofi", "tcp"])
def test_no_flush_succeeds_over_writes_that_the_target_lost(ublk, uri):
    pair, client = ublk, ublk.client
    # The write and the flush go through different queues.
    write = ("taskset -c 1 dd if=/dev/urandom of=/dev/ublkb0 bs=4k seek=1"
             " count=1 oflag=direct")
    sync = "taskset -c 0 sync /dev/ublkb0"
    read = "dd if=/dev/ublkb0 of=/dev/null bs=4k count=1 iflag=direct"

    def serve():
        pair.serve_volumes("file:/export/cached,size=1M",
                           more="--listen tcp://$SERVER:4421")

    serve()
    slingstone(client, f"attach {uri}")
    client(write)
    pair.stop("KILL")
    serve()
    client(sync)

    # A power loss leaves the file as it was at the last flush.
    pair.server("cp /export/cached /export/stable")
    client(write)
    pair.stop("KILL")
    pair.server("dd if=/export/stable of=/export/cached conv=notrunc")
    serve()
    for command in [sync, sync, write, f"{read} skip=1"]:
        assert "Input/output error" in client(f"! {command} 2>&1")
    client(read)
    assert "may be lost" in slingstone(client, f"detach {uri}", fails=True)


@pytest.mark.long
def test_attach_says_when_the_kernel_cannot_grow_a_device(ublk):
    ublk.serve_volumes("mem:1M")
    slingstone(ublk.client, f"attach --queues 1 {OFI}")
    assert ublk.client("ls /sys/block/ublkb0/mq").split() == ["0"]
    ublk.rpc("bdev_resize", name="mem0", new_size=2)
    ublk.client.until("grep 'Linux 6.16' /run/slingstone/ublkb0.log")
    assert not slingstone(ublk.client, f"detach {OFI}")


@pytest.mark.long
def test_attach_says_when_the_kernel_lacks_ublk(pair, kernel):
    if kernel == "6.12":
        pytest.skip("this kernel has ublk")
    assert "this kernel lacks ublk" in slingstone(pair.client, f"attach {OFI}",
                                                  fails=True)
    assert "is not attached" in slingstone(pair.client, f"detach {OFI}")
