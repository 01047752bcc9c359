"""All that clients can make a server hold comes from one budget."""

import pytest

from programs import until
from rig import FOREVER, FREEZE, MIB, THAW, rogue
from test_invariants import block_nfsd, make_folders

SMALLEST = "server_buffer_mib=16"
# The rogue serves no reads, so each such call keeps its turn.
HOARD = f"""
def hoard(link, count):
    link.fabric.serves_reads = False
    for xid in range(count):
        link.send(header(xid, NOMSG, (1, 0, 5, {MIB}, 0, 0, 0, 0, 0)))
"""


def held(server):
    return sum(int(lane["buffer_bytes"]) for lane in server.table("nics"))


def assert_within_budget(server):
    accounts = server.table("budget")
    for account in accounts:
        assert int(account["used_bytes"]) <= int(account["limit_bytes"])
    assert held(server) <= sum(int(row["limit_bytes"]) for row in accounts)


def assert_stored(rig, job, count):
    expected = rig.finish(job).split()[0]
    stored = rig.server("cd /export; sha256sum *").splitlines()
    assert [line.split()[0] for line in stored] == [expected] * count


@pytest.mark.parametrize("wsize, mib, sign", [
    (MIB, 48, "calls_queued"), (16384, 12, "calls_turned_away")])
def test_writers_wait_for_a_frozen_export(rig, wsize, mib, sign):
    rig.server.reload(SMALLEST)
    rig.mount("3", f"nconnect=8,wsize={wsize}")
    rig.client("touch /mnt/file; stat -f" + " /mnt" * 8)
    before = rig.server.counters()
    rig.server(FREEZE)
    job = rig.client.start(
        f"head -c {mib}M /dev/urandom | tee /tmp/source | sha256sum;"
        f"dd if=/tmp/source of=/mnt/file bs={mib}M oflag=direct conv=notrunc"
        " status=none")
    rig.server.await_more(sign, before)
    rig.server("sleep 1")
    assert_within_budget(rig.server)
    rig.server(THAW)
    assert_stored(rig, job, 1)
    assert (rig.server.counters() - before)["connections_closed"] == 0


@pytest.mark.long
def test_readers_wait_for_their_replies_to_leave(rig):
    rig.server.reload(SMALLEST)
    rig.server("head -c 48M /dev/urandom >/export/file")
    rig.mount("3", "nconnect=8")
    rig.client("stat /mnt/file; stat -f" + " /mnt" * 8)
    before = rig.server.counters()
    rig.server.inject(f"slow,min_bytes={MIB},ms=600000")
    job = rig.client.start("dd if=/mnt/file bs=48M iflag=direct status=none"
                           " | sha256sum")
    rig.server.await_more("calls_queued", before)
    rig.server("sleep 2")
    assert (rig.server.counters() - before)["nic_fault_slow"] <= 5
    rig.server.inject("none")
    assert_stored(rig, job, 1)


def test_refusals_that_cannot_leave_yet_wait(rig):
    """More calls are turned away than the budget has room for refusals."""
    rig.server.reload(f"{SMALLEST} credits=512 peer_timeout=600")
    before = rig.server.counters()
    rig.server.inject(f"slow,min_bytes=256,{FOREVER}")
    job = rig.client.start(rogue("""
link = connect(credits=512)
for xid in range(8):
    link.fabric.tagged[link.ours["tag_base"] + 5 + xid] = (
        null_call(xid).ljust(1 << 20, b"\\0"))
    link.send(header(xid, NOMSG, (1, 0, 5 + xid, 1 << 20, 0, 0, 0, 0, 0)))
for xid in range(8, 400):
    link.send(header(xid) + null_call(xid) + bytes(8192))
    while link.fabric.acknowledged < xid - 32:
        link.fabric.step()
print("sent", flush=True)
refused = set()
while len(refused) < 250:
    xid, _, _, procedure, error = struct.unpack_from("!5I", link.receive())
    if procedure == ERROR:
        assert error == ERR_BUSY and xid not in refused
        refused.add(xid)"""))
    rig.await_output(job, "sent")
    assert_within_budget(rig.server)
    assert (rig.server.counters() - before)["connections_closed"] == 0
    rig.server.inject("none")
    rig.finish(job)


def test_stalled_client_leaves_room_for_others(rig):
    rig.server.reload(f"{SMALLEST} peer_timeout=600")
    before = rig.server.counters()
    job = rig.client.start(rogue(HOARD + """
from pacing import pause
links = [connect()]
links += [connect(links[0].fabric, conn_id=number, tag_base=number << 32)
          for number in range(2, 9)]
for link in links:
    link.ping()  # so that nfsd has accepted it
for link in links:
    hoard(link, 8)
pause("hoarded")"""))
    rig.await_output(job, "hoarded")
    rig.server.await_more("calls_queued", before)
    rig.mount()
    rig.verify_mib()
    # The hoard stays, but the mount's last reply may not have been freed yet.
    until(lambda: 0 < held(rig.server) <= 6 * MIB)
    rig.resume("hoarded")
    rig.finish(job)


@pytest.mark.long
def test_connection_that_nfsd_has_not_accepted_gets_no_turn(rig):
    def working():
        return int(rig.server.table("budget")[0]["used_bytes"])

    rig.mount("3")
    make_folders(rig)
    blocked = block_nfsd(rig)
    job = rig.client.start(rogue(HOARD + """
from pacing import pause
link = connect()
hoard(link, 4)
link.send(b"", ECHO)
assert link.receive(ECHO_REPLY) == b""
pause("hoarded")"""))
    rig.await_output(job, "hoarded")
    assert working() < MIB
    rig.server(THAW)
    until(lambda: working() > 4 * MIB)
    rig.resume("hoarded")
    rig.finish(job)
    rig.finish(blocked)


@pytest.mark.long
@pytest.mark.parametrize("version", [2, 3])
def test_client_is_turned_away_as_its_version_allows(rig, version):
    rig.server.reload(f"{SMALLEST} credits=512 peer_timeout=600")
    answer = rig.client(rogue(HOARD + f"""
link = connect(highest={version}, credits=512)
hoard(link, 8)
for xid in range(100, 170):
    link.send(header(xid) + null_call(xid) + bytes(16000))
reply = link.receive()
print(reply and reply[8:] == words(1, ERROR, ERR_BUSY))"""))
    assert answer == ("True\n" if version == 3 else "None\n")
    assert len(rig.server.complaints()) == (version == 2)


@pytest.mark.long
def test_640_connections_write_to_a_frozen_export(own_rig):
    """With default settings. They ask for more than the server's memory."""
    rig = own_rig
    rig.server("""
        for host in {101..140}; do
            ip address add 192.0.2.$host/24 dev eth0; touch /export/$host
        done
        echo 4096 >/proc/fs/nfsd/max_connections""")
    rig.client("""
        for host in {101..140}; do
            mkdir /m$host
            mount -o $MOUNT_OPTS,vers=3,nolock,nconnect=16,noresvport \\
                192.0.2.$host:/export /m$host
        done""")
    before = rig.server.counters()
    job = rig.client.start("""
        python3 -uSc '
import mmap, os, threading, sys
sys.path.append("/share")
from pacing import pause
data = mmap.mmap(-1, 48 << 20)
data.write(b"d" * len(data))
files = [os.open(f"/m{host}/{host}", os.O_WRONLY | os.O_DIRECT)
         for host in range(101, 141)]
pause("opened")
for file in files:
    threading.Thread(target=os.pwrite, args=(file, data, 0)).start()'""")
    rig.await_output(job, "opened")
    rig.server(FREEZE)
    rig.resume("opened")
    rig.server.await_more("calls_queued", before)
    rig.server("sleep 30")
    assert_within_budget(rig.server)
    assert len(rig.server.table("connections")) == 640
    free = int(rig.server("awk '/MemAvailable/ { print $2 }' /proc/meminfo"))
    print(f"{free >> 10} MiB free, {held(rig.server) >> 20} MiB in buffers")
    assert free > 1300 * 1024
    rig.server(THAW)
    rig.finish(job)
    assert rig.server("stat -c %s /export/* | uniq") == f"{48 * MIB}\n"
    assert rig.server("cat /export/* | tr -d d | wc -c") == "0\n"
