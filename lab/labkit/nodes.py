"""Guests that boot systemd from a Chroot, as a site's nodes would."""

import contextlib
import shutil
import socket
import time
from pathlib import Path
from typing import Iterator, Sequence

from .chroot import Chroot
from .cluster import ADDRESSES, BOOT_LIMIT, Cluster
from .guest import KERNEL_TROUBLE, Guest, GuestFailure, Machine, Port
from .host import REPO, require_packages, run
from .initramfs import initramfs
from .kernels import Kernel

FILES = REPO / "lab/systemd"
RETRY_HANDLER = "cxi_rh@cxi1.service"
# They only cost time, or would rename the interfaces.
MASKED = ["network/99-default.link", *(f"system/{unit}" for unit in [
    "getty.target", "timers.target", "systemd-logind.service",
    "e2scrub_reap.service", "nvmf-autoconnect.service", "nfs-blkmap.service",
    "systemd-binfmt.service", "proc-sys-fs-binfmt_misc.automount",
    "modprobe@.service", "sys-kernel-debug.mount", "sys-kernel-tracing.mount",
    "dev-hugepages.mount", "dev-mqueue.mount", "systemd-pstore.service"])]


def make_bootable(node: Chroot, name: str) -> None:
    """Give it the name's address on eth0, and the lab's agent."""
    node.write("/etc/hostname", f"{name}\n")
    node.write("/etc/hosts", "127.0.0.1 localhost\n" + "".join(
        f"{address} {host}\n" for host, address in ADDRESSES.items()))
    node.write("/etc/resolv.conf", "")
    node.write("/etc/systemd/network/eth0.network",
               f"[Match]\nName=eth0\n[Network]\nAddress={ADDRESSES[name]}/24\n"
               "LinkLocalAddressing=no\nIPv6AcceptRA=no\n")
    units, lib = node.root / "etc/systemd/system", node.root / "usr/local/lib"
    for unit in FILES.glob("*.service"):
        shutil.copy(unit, units)
    shutil.copy(FILES / "fabric-nic", lib)
    shutil.copy(REPO / "lab/guest/agent.py", lib / "lab-agent.py")
    for unit_path in MASKED:
        (node.root / "etc/systemd" / unit_path).symlink_to("/dev/null")
    node.run("systemctl enable systemd-networkd\n"
             "systemctl add-wants sysinit.target lab-agent.service")


def disk_image(node: Chroot) -> Path:
    image = node.root.with_suffix(".img")
    run("mke2fs", "-q", "-F", "-t", "ext4", "-O", "^has_journal", "-d",
        node.root, image, "4G")
    return image


class Node(Guest):
    """Its agent is silent for much of a shutdown."""

    stopping = False

    @property
    def log(self) -> str:
        return self.console.read_text(errors="replace")

    @property
    def is_off(self) -> bool:
        return "reboot: Power down" in self.log

    def poll(self) -> None:
        if self.stopping:
            self._heard = time.monotonic()
        try:
            super().poll()
        except GuestFailure:
            if (not self.stopping or not self.is_off
                    or KERNEL_TROUBLE.search(self.log)):
                raise


class Nodes(Cluster):
    """A server and a client on two links, each switched on when asked."""

    def __init__(self, kernel: Kernel, folder: Path,
                 stack: contextlib.ExitStack) -> None:
        super().__init__({})
        self._kernel, self._folder, self._stack = kernel, folder, stack
        self._boots = 0
        self._ports: dict[str, list[Port]] = {name: [] for name in ADDRESSES}
        for link in range(2):
            wires = socket.socketpair(type=socket.SOCK_DGRAM)
            for end, (name, wire) in enumerate(zip(ADDRESSES, wires), 1):
                self._ports[name].append(Port(
                    stack.enter_context(wire), f"02:00:00:00:0{link}:0{end}"))

    @property
    def client(self) -> Guest:
        """Whose console a timeout shows: that of the last to be started."""
        return list(self._latest.values())[-1]

    def switch_on(self, name: str, root: Path, disks: Sequence[Path] = (),
                  own_initramfs: Path | None = None) -> Node:
        """Return when its agent answers. What it writes to root is lost."""
        if name in self.guests:
            self.guests.pop(name).power_off()
        self._boots += 1
        node = Node(name, Machine(
            self._kernel.image, own_initramfs or initramfs(self._kernel), root,
            cpus=1, kvm=False, memory_mib=1024, disks=list(disks),
            ports=self._ports[name], folders={"lab": FILES}),
            self._folder / f"{name}-{self._boots}.log")
        self._stack.callback(node.power_off)
        self._latest.pop(name, None)
        self.guests[name] = self._latest[name] = node
        self.wait(lambda: node.ready, BOOT_LIMIT, f"the {name} to boot")
        return node

    def await_boot(self, node: Node) -> None:
        self.run(node, "systemctl is-system-running --wait ||"
                 " { systemctl --failed; journalctl -b -p warning; exit 1; }")

    def shut_down(self, node: Node) -> None:
        node.stopping = True
        node.start(b"systemctl start --no-block poweroff.target"
                   b" --job-mode=replace-irreversibly")
        self.wait(lambda: node.is_off, BOOT_LIMIT, "a shutdown")
        self.cut_power(node.name)


@contextlib.contextmanager
def nodes(kernel: Kernel, folder: Path) -> Iterator[Nodes]:
    """Consoles are kept in folder."""
    require_packages("lab")
    with contextlib.ExitStack() as stack:
        cluster = Nodes(kernel, folder, stack)
        yield cluster
        cluster.check_kernels()
