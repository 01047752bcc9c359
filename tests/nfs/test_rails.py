"""Nodes with two NICs, and one server address."""

from collections import Counter

import pytest

from rig import MIB, Churn, soft_only

pytestmark = pytest.mark.long

INTERFACES = {"cxi0": "eth0", "cxi1": "eth1"}
LOSSES = {
    "link": ("ip link set {0} down", "ip link set {0} up"),
    "address": ("ip address flush dev {0}", None),
    # It keeps its carrier, but no neighbour can learn where it is.
    "silence": ("ip link set {0} arp off address 02:00:00:00:ff:ff", None),
}


def devices(side):
    return Counter(row["device"] for row in side.table("connections")
                   if row["state"] == "open")


def received(side, interface):
    return int(side(f"cat /sys/class/net/{interface}/statistics/rx_bytes"))


def near_cpus(side, interface):
    mask = side(f"cat /sys/class/net/{interface}/device/../local_cpus")
    return {cpu for cpu in range(4) if int(mask, 16) >> cpu & 1}


def use_every_connection(rig):
    rig.client("dd if=/dev/zero of=/mnt/file bs=1M count=8 oflag=direct;"
               "dd if=/mnt/file of=/dev/null bs=1M iflag=direct")


def test_connections_spread_over_nics_and_the_cpus_near_them(twin_rig, kernel):
    rig = twin_rig
    rig.mount("3", "nconnect=4")
    use_every_connection(rig)
    for side in rig.sides:
        assert devices(side) == {"cxi0": 2, "cxi1": 2}
        lanes = side.table("nics")
        for device, interface in INTERFACES.items():
            assert received(side, interface) > 4 * MIB
            near = near_cpus(side, interface)
            assert len(near) == (4 if kernel == "debug" else 2)  # no NUMA
            cpus = {int(lane["cpu"]) for lane in lanes
                    if lane["device"] == device}
            assert len(cpus) == 2 and cpus <= near

    rig.client("umount /mnt")
    rig.client.reload("nics=cxi1")
    rig.server.reload("nics=cxi0")
    rig.mount("3", "nconnect=4")
    use_every_connection(rig)
    assert devices(rig.client) == {"cxi1": 4}
    assert devices(rig.server) == {"cxi0": 4}


def test_a_nic_that_cannot_be_used_is_left_alone(twin_rig):
    """One that will not open, and then one on another subnet."""
    def check():
        rig.mount("3", "nconnect=4,retry=0")
        use_every_connection(rig)
        for side in rig.sides:
            assert devices(side) == {"cxi0": 4}
            assert side.counters()["connections_failed"] == 0
        rig.client("umount /mnt")
        rig.server.assert_holds_nothing()

    rig = twin_rig
    for side, address in (rig.server, "$SERVER_2"), (rig.client, "$CLIENT_2"):
        if rig.on_cxi:
            side("echo 0 >/sys/class/cxi/cxi1/device/properties/pct_eq")
            continue
        side.start("python3 -c \"import socket, signal; taken = socket."
                   f"create_server(('{address}', 20050)); signal.pause()\"")
        side.until("ss -Htln | grep :20050")
    check()
    for side, host in (rig.server, 1), (rig.client, 2):
        if rig.on_cxi:
            side("echo 1 >/sys/class/cxi/cxi1/device/properties/pct_eq")
        side("ip address flush dev eth1;"
             f"ip address add 198.51.100.{host}/24 dev eth1; sleep 1")
    check()


def test_a_mount_follows_its_route_to_another_subnet(twin_rig):
    rig = twin_rig
    for side, host in (rig.server, 1), (rig.client, 2):
        side("ip address flush dev eth1;"
             f"ip address add 198.51.100.{host}/24 dev eth1; sleep 1")
    rig.server("ip address add 203.0.113.1/32 dev lo")
    rig.client("""
        ip route add 203.0.113.1 via $SERVER metric 1
        ip route add 203.0.113.1 via 198.51.100.1 metric 2
        mount -o $MOUNT_OPTS,vers=4.2 203.0.113.1:/export /mnt""")
    use_every_connection(rig)
    assert set(devices(rig.client)) == {"cxi0"}
    rig.client("ip link set eth0 down")
    use_every_connection(rig)
    assert set(devices(rig.client)) == {"cxi1"}


@pytest.mark.parametrize("name, device, loss", [
    ("server", "cxi1", "link"), ("server", "cxi1", "silence"),
    ("client", "cxi0", "link"), ("client", "cxi1", "silence"),
    pytest.param("client", "cxi1", "address", marks=soft_only(
        "the model's NIC goes on working without an IP address"))])
def test_connections_leave_a_lost_nic(twin_rig, name, device, loss):
    """Without its eth0 the client comes from another IP address, and only
    the reply cache of a session follows it there."""
    rig, side = twin_rig, getattr(twin_rig, name)
    other, = INTERFACES.keys() - {device}
    lose, restore = LOSSES[loss]
    rig.mount("4.2" if device == "cxi0" else "3", "nconnect=4")
    use_every_connection(rig)
    assert devices(side)[device] == 2
    churn = Churn(rig)
    if rig.on_cxi and loss == "silence":
        lose = f"echo 1 >/sys/class/cxi/{device}/device/silent"
    side(lose.format(INTERFACES[device]))
    use_every_connection(rig)
    churn.finish()
    assert set(devices(side)) == {other}

    if restore:
        side(restore.format(INTERFACES[device]))
        side.until(f"grep up /sys/class/net/{INTERFACES[device]}/operstate")
        rig.disconnect()
        use_every_connection(rig)
        assert set(devices(side)) == set(INTERFACES)
    rig.assert_no_leak()
