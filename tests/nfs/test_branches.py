"""One connection's bulk data takes all the NICs of both nodes."""

import pytest

from rig import FOREVER, MIB, Churn, rogue

pytestmark = pytest.mark.long

LOAD = """
head -c 8M /dev/urandom >/tmp/source
dd if=/tmp/source of=/mnt/file bs=8M oflag=direct conv=notrunc
dd if=/mnt/file bs=8M iflag=direct | cmp - /tmp/source"""


def connection(side):
    row, = [row for row in side.table("connections") if row["state"] == "open"]
    return row


def bulk_by_nic(side):
    moved = {}
    for lane in side.table("nics"):
        moved[lane["device"]] = (moved.get(lane["device"], 0) + int(
            lane["bulk_bytes_in"]) + int(lane["bulk_bytes_out"]))
    return moved


def branch_out(rig):
    rig.client("until grep state=open.*paths=2"
               " /proc/fs/rpcrdma_kfi_connections; do"
               " dd if=/dev/zero of=/mnt/file bs=64k count=1 oflag=direct;"
               "done")


def assert_spread(rig, side):
    before = bulk_by_nic(side)
    rig.client(LOAD)
    after = bulk_by_nic(side)
    assert len(after) == 2
    assert all(after[nic] - before[nic] >= 4 * MIB for nic in after), after


def test_one_connection_uses_every_nic(twin_rig):
    rig = twin_rig
    rig.mount()
    assert connection(rig.client)["paths"] == "1"
    branch_out(rig)
    for side in rig.sides:
        assert_spread(rig, side)
    moved = connection(rig.client)
    assert int(moved["bulk_bytes_in"]) == 16 * MIB
    for side in rig.sides:
        own = connection(side)
        assert {(lane["device"], lane["lane"]) for lane in side.table("nics")
                if int(lane["messages_received"])} == {
                    (own["device"], own["lane"])}
    rig.client("umount /mnt")

    # A node with one NIC still uses both of the other's.
    for narrow, wide in rig.sides, rig.sides[::-1]:
        narrow.reload("nics=cxi0")
        wide.reload()
        rig.mount("3")
        branch_out(rig)
        assert_spread(rig, wide)
        rig.client("umount /mnt")
        wide.assert_holds_nothing()
    rig.assert_no_leak()


@pytest.mark.parametrize("name", ["client", "server"])
def test_losing_a_branch_costs_one_reconnect(twin_rig, name):
    """The main connection is on the NIC that stays."""
    rig, side = twin_rig, getattr(twin_rig, name)
    rig.mount()
    if connection(side)["device"] != "cxi0":
        # Dialers take the NICs in turn, and these mounts make an odd number.
        for options in "nconnect=2", "":
            rig.client("umount /mnt")
            rig.server.until("! grep -q . /proc/fs/rpcrdma_kfi_connections")
            rig.mount(options=options)
    assert connection(side)["device"] == "cxi0"
    branch_out(rig)
    before = rig.client.counters()
    churn = Churn(rig)
    rig.client(LOAD)
    side("echo 1 >/sys/class/cxi/cxi1/device/silent" if rig.on_cxi else
         "ip link set eth1 arp off address 02:00:00:00:ff:ff")
    rig.client(LOAD)
    churn.finish()
    assert (rig.client.counters() - before)["connections_opened"] == 1
    assert connection(rig.client)["paths"] == "1"
    rig.assert_no_leak()


def test_faults_on_every_path_lose_nothing(twin_rig):
    rig = twin_rig
    rig.mount()
    branch_out(rig)
    churn = Churn(rig)
    for side in rig.sides:
        side.inject("all,one_in=60,ms=50,min_bytes=32768,seed=5")
    while rig.client.counters()["branches_opened"] < 8:
        rig.client(LOAD)
        churn.check()
    for side in rig.sides:
        side.inject("none")
    churn.finish()
    rig.assert_no_leak()


def test_branch_must_belong_to_its_client(rig):
    rig.mount("3")
    victim = connection(rig.server)["id"]
    rig.server.complaints()
    rig.client(rogue(f"""
def branch(main, main_id, secret):
    control = dial(PORT)
    ours = terms(ROGUE_CLIENT, conn_id=2, length=80,
                 tag_base=int.from_bytes(os.urandom(6), "big"))
    control.sendall(encode(ours) + struct.pack("!IIQ", 1, main_id, secret))
    link = Link(control, main.fabric, ours, read_handshake(control))
    link.send_hello()
    return link

main = connect()
await_close(branch(main, {victim}, 1).control)
own = main.theirs["conn_id"], main.theirs["secret"]
first = branch(main, *own)
first.await_hello()
await_close(branch(main, *own).control)
first.send(header(1) + null_call(1))
await_close(first.control)
main.ping()
main.send(header(2, NOMSG, (1, 0, 5, 40, 0, 2, 0, 0, 0)))
await_close(main.control)"""))
    for line, cause in zip(rig.server.complaints(), (
            "a branch of no connection", "a branch takes no messages",
            "needs branch 2"), strict=True):
        assert cause in line
    assert connection(rig.server)["id"] == victim


def test_small_call_passes_large_ones(rig):
    """The large ones fill their part of the connection, and stay there."""
    rig.server.reload("peer_timeout=600")
    rig.client.reload("peer_timeout=600")
    rig.server("head -c 24M /dev/zero >/export/file")
    rig.mount("3")
    before = rig.server.counters()
    rig.server.inject(f"slow,min_bytes={MIB},{FOREVER}")
    job = rig.client.start("dd if=/mnt/file of=/dev/null bs=24M iflag=direct")
    rig.server.until("grep -w transmits=24 /proc/fs/rpcrdma_kfi_connections")
    rig.client("stat -f /mnt")
    assert (rig.server.counters() - before)["nic_fault_slow"] == 8
    rig.server.inject("none")
    rig.finish(job)


def test_branches_that_stall_leave_room_for_other_handshakes(rig):
    """They are never greeted, as when one of the server's NICs is silent."""
    rig.server.complaints()
    ended = rig.client(rogue("""
main = connect()
controls = [dial(PORT) for _ in range(120)]
for number, control in enumerate(controls, 2):
    control.sendall(
        encode(terms(ROGUE_CLIENT, conn_id=number, length=80))
        + struct.pack("!IIQ", 1, main.theirs["conn_id"],
                      main.theirs["secret"]))
for control in controls:
    assert read_handshake(control)["verdict"] == 0
time.sleep(1)
print(len(select.select(controls, [], [], 0)[0]))"""))
    assert int(ended) == 120 - 96
    assert "no hello came" in rig.server.complaints()[0]
