"""A server and a client guest, joined only to each other."""

import contextlib
import ipaddress
import selectors
import shlex
import shutil
import socket
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable, Iterator

from .guest import Devices, Guest, Job, Machine, Port
from .host import REPO, LabError, progress, require_packages
from .initramfs import initramfs, with_copies
from .kernels import Kernel, by_role, kernel_named
from .modules import stage_modules
from .provider import Provider
from .rootfs import make_export_disk, make_state_disk, root_image

ADDRESSES = {"server": "192.0.2.1", "client": "192.0.2.2"}
MAX_NICS = 4
MOUNT_OPTIONS = {
    "kfi": "proto=rdma,port=20049",
    "tcp": "proto=tcp",
    "roce": "proto=rdma,port=20049",
}
BOOT_LIMIT = 600
# Taints tell of trouble even when a script has silenced the console.
TAINT_WARNING = 1 << 9
TAINT_CRASH = 1 << 14 | 1 << 7 | 1 << 5  # soft lockup, oops, bad page


@dataclass(frozen=True)
class Options:
    kernel: str = "6.12"  # as for by_role
    transport: str = "kfi"
    provider: Provider = Provider()
    share: Path | None = None
    cpus: int = 2
    kvm: bool = False
    window: Path | None = None  # for the client; its size is a power of two
    outages: bool = False  # lets guests lose power and start again
    nics: int = 1  # on one subnet; in two NUMA nodes if cpus is even
    poison: bool = False  # as in Machine


def _address(name: str, nic: int) -> str:
    """Each further NIC's is ten higher."""
    return str(ipaddress.ip_address(ADDRESSES[name]) + 10 * nic)


def _mac(address: str) -> str:
    return "02:00:00:00:" + socket.inet_aton(address)[2:].hex(":")


class Cluster:
    """Booted guests. Waiting on any of them watches all of them."""

    def __init__(self, guests: dict[str, Guest]) -> None:
        self.guests = guests  # those that have power
        self._latest = dict(guests)

    @property
    def server(self) -> Guest:
        return self._latest["server"]

    @property
    def client(self) -> Guest:
        return self._latest["client"]

    def cut_power(self, name: str) -> None:
        """Only the server's export and its record of clients survive."""
        self.guests[name].poll()
        self.guests.pop(name).power_off()

    def restore_power(self, name: str, nic_address: str = "") -> None:
        """With nic_address, another machine takes over the disks and IP."""
        old = self._latest[name]
        ports = [
            Port(port.wire, _mac(nic_address)) if nic_address else port
            for port in old.machine.ports]
        machine = replace(old.machine, ports=ports, nic_address=nic_address)
        guest = Guest(name, machine, old.console.with_stem(
            old.console.stem + "-again"))
        self.guests[name] = self._latest[name] = guest
        self.wait(lambda: guest.ready, BOOT_LIMIT, f"the {name} to boot")

    def reset(self, guest: Guest) -> None:
        """Reset a guest that has Devices, with no warning to its drivers."""
        def resets() -> int:
            return guest.console.read_bytes().count(b"sysrq: Resetting")

        before = resets()
        guest.start(b"fsfreeze --freeze /; echo b >/proc/sysrq-trigger")
        self.wait(lambda: resets() > before, BOOT_LIMIT, "a reset")
        guest.forget_boot()
        self.wait(lambda: guest.ready, BOOT_LIMIT, f"the {guest.name} to boot")

    def _drop_unheard_frames(self) -> None:
        """A full wire would stall its sender, as no real link does."""
        for name in self._latest.keys() - self.guests.keys():
            for port in self._latest[name].machine.ports:
                with contextlib.suppress(BlockingIOError):
                    while True:
                        port.wire.recv(1, socket.MSG_DONTWAIT)

    def wait(self, done: Callable[[], bool], limit: float | None,
             what: str) -> None:
        started = time.monotonic()
        while not done():
            if limit and time.monotonic() - started > limit:
                suspect = next((guest for guest in self.guests.values()
                                if not guest.ready), self.client)
                raise suspect.failure(f"waited over {limit:g} s for {what}")
            # A long run has descriptors that are too high for select().
            with selectors.PollSelector() as selector:
                for guest in self.guests.values():
                    selector.register(guest.agent, selectors.EVENT_READ)
                selector.select(0.05)
            for guest in self.guests.values():
                guest.poll()
            self._drop_unheard_frames()

    def finish(self, job: Job, limit: float | None) -> int:
        self.wait(lambda: job.status is not None, limit, "a script")
        assert job.status is not None
        return job.status

    def run(self, guest: Guest, script: str, limit: float = 600) -> str:
        """Run a script that must succeed, and return its output."""
        job = guest.start(f"set -euo pipefail\n{script}".encode())
        try:
            status = self.finish(job, limit)
        except LabError as error:
            raise LabError(f"{error}\nwhile the {guest.name} ran:\n{script}\n"
                           f"It printed:\n{job.text}") from None
        if status:
            raise LabError(f"status {status} on the {guest.name} from:\n"
                           f"{script}\nIt printed:\n{job.text}")
        return job.text

    def check_kernels(self) -> None:
        for guest in self.guests.values():
            taint = int(self.run(guest, "cat /proc/sys/kernel/tainted"))
            if taint & TAINT_CRASH or (taint & TAINT_WARNING
                                       and not guest.warned):
                raise LabError(f"the {guest.name} had a kernel warning:\n"
                               + self.run(guest, "dmesg | tail -n 200"))


def _write_guest_files(options: Options, folder: Path) -> None:
    shutil.copytree(REPO / "lab/guest", folder)
    shutil.copytree(REPO / "packaging/modprobe.d", folder / "modprobe.d")
    if options.provider.nic_cpu:
        (folder / "modprobe.d/nic-cpu.conf").write_text(
            f"options cassini_model cpu={options.cpus}\n"
            f"options rpcrdma_kfi cpus=0-{options.cpus - 1}\n")
    settings = {
        "SERVER": ADDRESSES["server"],
        "CLIENT": ADDRESSES["client"],
        **{f"{name.upper()}_{nic + 1}": _address(name, nic)
           for name in ADDRESSES for nic in range(1, MAX_NICS)},
        "TRANSPORT": options.transport,
        "PROVIDER": options.provider.module,
        "STAND_IN": options.provider.stand_in,
        "MOUNT_OPTS": MOUNT_OPTIONS[options.transport],
        "LAB_SHARE": "yes" if options.share else "",
        "LAB_NIC_CPU": str(options.cpus) if options.provider.nic_cpu else "",
        "LAB_OUTAGES": "yes" if options.outages else "",
    }
    (folder / "settings").write_text("".join(
        f"export {name}={shlex.quote(value)}\n"
        for name, value in settings.items()))


def _images(kernel: Kernel) -> tuple[Path, Path, Path]:
    if kernel.arch == "arm64":
        require_packages("arm64")
    return kernel.image, initramfs(kernel), root_image(kernel)


def _describe(kernels: dict[str, Kernel]) -> str:
    if kernels["client"] == kernels["server"]:
        return f"Linux {kernels['client'].release}"
    return ", ".join(f"{name} Linux {kernel.release} on {kernel.arch}"
                     for name, kernel in kernels.items())


def _power_off(guests: dict[str, Guest]) -> None:
    for guest in guests.values():
        guest.power_off()


@contextlib.contextmanager
def boot(options: Options) -> Iterator[Cluster]:
    """Build what is stale, boot both guests, and power them off after."""
    if options.provider.obstacle:
        raise LabError(options.provider.obstacle)
    if options.provider.nic_cpu and options.nics > 1:
        raise LabError("--nic-cpu goes with only one NIC")
    require_packages("lab")
    kernels = {name: kernel_named(kernel)
               for name, kernel in by_role(options.kernel).items()}
    images = {name: _images(kernel) for name, kernel in kernels.items()}

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(
            tempfile.TemporaryDirectory(prefix="slingstone-lab-")))
        for name, kernel in kernels.items():
            _write_guest_files(options, folder / name)
            stage_modules(kernel, options.provider, folder / name / "modules")
        disks = [folder / "export.img"]
        make_export_disk(disks[0])
        if options.outages:
            disks.append(folder / "state.img")
            make_state_disk(disks[1])

        progress(f"booting two guests: {_describe(kernels)}, "
                 f"transport {options.transport}")
        guests: dict[str, Guest] = {}
        stack.callback(_power_off, guests)
        # A stream would lose its framing when a guest dies in mid-frame.
        wires = socket.socketpair(
            type=socket.SOCK_DGRAM if options.outages else socket.SOCK_STREAM)
        for (name, address), wire in zip(ADDRESSES.items(), wires):
            more = [_mac(_address(name, nic))
                    for nic in range(1, options.nics)]
            machine = Machine(
                *images[name], arch=kernels[name].arch,
                cpus=options.cpus + options.provider.nic_cpu,
                isolates_last_cpu=options.provider.nic_cpu, kvm=options.kvm,
                disks=disks if name == "server" else [],
                ports=[Port(stack.enter_context(wire), _mac(address), more)],
                folders={"lab": folder / name,
                         "stock": kernels[name].modules / "kernel"},
                share=options.share, poison=options.poison,
                window=options.window if name == "client" else None)
            if not kernels[name].has_9p:
                machine.initramfs = with_copies(kernels[name], folder / name,
                                                options.share)
            guests[name] = Guest(name, machine, folder / f"{name}.log")

        cluster = Cluster(guests)
        cluster.wait(lambda: all(guest.ready for guest in guests.values()),
                     BOOT_LIMIT, "both guests to boot")
        yield cluster
        cluster.check_kernels()


@contextlib.contextmanager
def boot_alone(devices: Devices, kernel_name: str = "6.12", cpus: int = 1,
               kvm: bool = False) -> Iterator[Cluster]:
    """Only a client, with stock modules, for a target on this machine."""
    require_packages("lab")
    kernel = kernel_named(kernel_name)
    images = _images(kernel)

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(
            tempfile.TemporaryDirectory(prefix="slingstone-lab-")))
        _write_guest_files(Options(transport="tcp"), folder / "lab")
        (folder / "lab/modules/kernel").mkdir(parents=True)
        for index in kernel.modules.glob("modules.*"):
            shutil.copy(index, folder / "lab/modules")

        progress(f"booting one guest: Linux {kernel.release}")
        wire, _ = [stack.enter_context(end) for end in socket.socketpair()]
        guest = Guest("client", Machine(
            *images, arch=kernel.arch, cpus=cpus, kvm=kvm, devices=devices,
            ports=[Port(wire, _mac(ADDRESSES["client"]))],
            folders={"lab": folder / "lab",
                     "stock": kernel.modules / "kernel"}),
            folder / "client.log")
        stack.callback(guest.power_off)

        cluster = Cluster({"client": guest})
        cluster.wait(lambda: guest.ready, BOOT_LIMIT, "the guest to boot")
        yield cluster
        cluster.check_kernels()
