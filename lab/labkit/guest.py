"""One QEMU guest: its process, its kernel log and the agent inside it."""

import base64
import contextlib
import ctypes
import itertools
import json
import re
import signal
import socket
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Sequence

from .clock import counter_khz
from .host import LabError

PR_SET_PDEATHSIG = 1
SILENCE_LIMIT = 120  # seconds; the agent reports every two
# QEMU 7.2's cmpxchg16b can leave stray bits in EFLAGS, and crash a guest.
EMULATED_CPU = "Nehalem,+rdrand,-cx16"
KERNEL_TROUBLE = re.compile(
    r"WARNING:|BUG:|kernel BUG|Oops|Kernel panic|general protection fault"
    r"|blocked for more than|detected .*stall|UBSAN:|kmemleak: \d+ new"
    r"|turning off the locking")
# kfi_cxi reads a pointer without its lock whenever a domain closes. That is
# HPE's to fix, and leaves the kernel's checks running, so it fails no test.
RCU_REPORT = r"WARNING: suspicious RCU usage.*\n"
HPE_REPORT = re.compile(RCU_REPORT + r"(.*\n){2}.*/prov/cxi/kcxi_if\.c:")
UNFINISHED_REPORT = re.compile(RCU_REPORT.encode() + rb"(.*\n){0,2}\Z")

Sink = Callable[[str, bytes], None]


class GuestFailure(LabError):
    """A guest's kernel warned, crashed or hung."""


@dataclass
class Port:
    """A guest's end of a link: a socket that carries Ethernet frames."""

    wire: socket.socket
    mac: str
    more_macs: Sequence[str] = ()  # further NICs on the same link


@dataclass(frozen=True)
class Devices:
    """A target's sockets. Such a guest shares its memory, and can reboot."""

    nvme: Sequence[Path] = ()  # these need a qemu of 10.1 or later
    vhost: Sequence[Path] = ()
    qemu_arguments: Sequence[str] = ()  # such as -qmp, to plug in more
    qemu: Path | None = None  # in place of the host's, such as newest_qemu()


@dataclass
class Machine:
    """What QEMU gives a guest."""

    kernel: Path
    initramfs: Path
    root: Path
    cpus: int
    kvm: bool
    arch: str = "x86_64"
    memory_mib: int = 2048
    disks: list[Path] = field(default_factory=list)
    ports: list[Port] = field(default_factory=list)
    folders: dict[str, Path] = field(default_factory=dict)  # by 9p tag
    share: Path | None = None
    window: Path | None = None  # a host file that appears as a PCI BAR
    nic_address: str = ""  # comes before the address of the guest's role
    devices: Devices | None = None
    poison: bool = False  # new slab objects hold 0x6b, and not zeroes
    isolates_last_cpu: bool = False  # it runs only what is bound to it


@dataclass
class Job:
    """A bash script in a guest; status is None while it runs."""

    number: int
    sink: Sink | None
    output: bytes = b""  # both streams, unless a sink takes them
    status: int | None = None

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")


def _escaped(path: Path) -> str:
    return str(path).replace(",", ",,")


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def nvme_function(path: Path, **more: object) -> list[str]:
    """QEMU's arguments for one. Only newest_qemu() is sure to take them."""
    return ["-device", json.dumps({
        "driver": "vfio-user-pci",
        "socket": {"type": "unix", "path": str(path)}, **more})]


def _device_arguments(machine: Machine) -> list[str]:
    if not machine.devices:
        return ["-no-reboot"]
    command = [
        "-object",
        f"memory-backend-memfd,id=ram,share=on,size={machine.memory_mib}M",
        "-machine", "memory-backend=ram"]
    for path in machine.devices.nvme:
        command += nvme_function(path)
    # QEMU 9.2 renamed this, and later ones know only the new name.
    reconnect = "reconnect-ms=1000" if machine.devices.qemu else "reconnect=1"
    for index, path in enumerate(machine.devices.vhost):
        command += [
            "-chardev",
            f"socket,id=vhost{index},path={_escaped(path)},{reconnect}",
            # In a late slot, or it would take the root disk's name.
            "-device", f"vhost-user-blk-pci,chardev=vhost{index},"
            f"addr={0x10 + index:x}"]
    return [*command, *machine.devices.qemu_arguments]


def _port_arguments(machine: Machine, index: int) -> list[str]:
    port, net = machine.ports[index], f"net{index}"
    command = ["-netdev", f"socket,id={net},fd={port.wire.fileno()}"]
    if not port.more_macs:
        return [*command, "-device",
                f"virtio-net-pci,netdev={net},mac={port.mac},romfile="]

    command += ["-netdev", f"hubport,id=uplink,hubid=0,netdev={net}"]
    nodes = 1 if machine.cpus % 2 else 2
    cpus, memory = machine.cpus // nodes, machine.memory_mib // nodes
    for node in range(nodes):
        command += [
            "-object", f"memory-backend-ram,id=ram{node},size={memory}M",
            "-numa", f"node,memdev=ram{node},"
            f"cpus={node * cpus}-{(node + 1) * cpus - 1}"]
    for nic, mac in enumerate([port.mac, *port.more_macs]):
        command += [
            "-device", f"pxb-pcie,id=root{nic},bus=pcie.0,"
            f"numa_node={nic % nodes},bus_nr={32 * (nic + 1)}",
            "-device",
            f"pcie-root-port,id=slot{nic},bus=root{nic},chassis={nic + 1}",
            "-netdev", f"hubport,id=rail{nic},hubid=0",
            "-device", f"virtio-net-pci,netdev=rail{nic},mac={mac},"
            f"bus=slot{nic},romfile="]
    return command


def _platform(machine: Machine) -> tuple[list[str], str]:
    """The start of QEMU's command, and of the kernel's."""
    emulation = ["-accel", "tcg,thread=multi", "-cpu"]
    if machine.arch == "arm64":
        return (["qemu-system-aarch64", "-machine", "virt,gic-version=3",
                 *emulation, "neoverse-n1"], "console=ttyAMA0")
    return ([
        str((machine.devices or Devices()).qemu or "qemu-system-x86_64"),
        # The older chipset's interrupt routing takes minutes under KASAN.
        "-machine", "q35,sata=off,smbus=off",
        *(["-accel", "kvm", "-cpu", "host"] if machine.kvm else
          [*emulation, EMULATED_CPU])],
        # no_timer_check: a busy host makes the boot-time check misfire.
        # maxcpus: see start_other_cpus in guest/boot.
        # trust_cpu: RHEL 9.6 with a small NR_CPUS crashes seeking entropy.
        "console=ttyS0 no_timer_check tsc=reliable maxcpus=1"
        f" random.trust_cpu=on tsc_early_khz={counter_khz()}")


def _qemu_command(name: str, machine: Machine, console: Path,
                  agent: socket.socket) -> list[str]:
    command, boot_options = _platform(machine)
    command += [
        "-nodefaults", "-display", "none", "-name", f"{name},debug-threads=on",
        "-smp", str(machine.cpus), "-m", str(machine.memory_mib),
        "-kernel", str(machine.kernel), "-initrd", str(machine.initramfs),
        # norandmaps: QEMU translates a library anew for each address that it
        # is mapped at, and a write to its freed pages walks all of those.
        "-append", f"{boot_options} loglevel=5 panic=-1 mitigations=off "
        f"norandmaps LAB_GUEST={name} LAB_NIC_ADDRESS={machine.nic_address}"
        + (" slub_debug=P" if machine.poison else "")
        + (f" isolcpus={machine.cpus - 1} irqaffinity=0-{machine.cpus - 2}"
           if machine.isolates_last_cpu else ""),
        "-chardev", f"file,id=console,path={_escaped(console)},append=on",
        "-serial", "chardev:console",
        "-chardev", f"socket,id=agent,fd={agent.fileno()}",
        "-device", "virtio-serial-pci",
        "-device", "virtserialport,chardev=agent,nr=1",
    ]
    for index, disk in enumerate([machine.root, *machine.disks]):
        command += [
            "-drive", f"file={_escaped(disk)},format=raw,if=none,id=vd{index},"
            + ("cache=unsafe" if index else "snapshot=on"),
            "-device", f"virtio-blk-pci,drive=vd{index}"]
    if machine.window:
        command += [
            "-object", "memory-backend-file,id=window,share=on,"
            f"mem-path={_escaped(machine.window)},"
            f"size={machine.window.stat().st_size}",
            "-device", "ivshmem-plain,memdev=window"]
    folders = [(tag, path, "on") for tag, path in machine.folders.items()]
    if machine.share:
        folders.append(("share", machine.share, "off"))
    for tag, path, readonly in folders:
        command += ["-virtfs", f"local,path={_escaped(path)},mount_tag={tag},"
                    f"security_model=none,multidevs=remap,readonly={readonly}"]
    # Last, or the devices above would default to the buses that these add.
    for index in range(len(machine.ports)):
        command += _port_arguments(machine, index)
    return command


class Guest:
    """A running guest. Nothing happens unless the owner calls poll()."""

    def __init__(self, name: str, machine: Machine, console: Path) -> None:
        self.name = name
        self.machine = machine
        self.console = console
        self.ready = False
        # A test that provokes warnings says beforehand how many.
        self.warnings_due = 0
        self.warned = False
        self._numbers = itertools.count()
        self._jobs: dict[int, Job] = {}
        self._partial = b""
        self._checked = 0  # bytes of the console already judged
        self._heard = time.monotonic()

        self.agent, theirs = socket.socketpair()
        with theirs, console.open("ab") as log:
            self._qemu = subprocess.Popen(
                _qemu_command(name, machine, console, theirs)
                + _device_arguments(machine),
                pass_fds=[theirs.fileno(),
                          *(port.wire.fileno() for port in machine.ports)],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True, preexec_fn=_die_with_parent)

    def power_off(self) -> None:
        self._qemu.kill()
        self._qemu.wait()
        self.agent.close()

    def cpu_seconds(self) -> float:
        """The host's time in the guest's CPUs, apart from an isolated one."""
        counted = self.machine.cpus - self.machine.isolates_last_cpu
        nanoseconds = 0
        for task in Path(f"/proc/{self._qemu.pid}/task").iterdir():
            # QEMU's threads for disk I/O come and go.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                cpu = re.match(r"CPU (\d+)/", (task / "comm").read_text())
                if cpu and int(cpu[1]) < counted:
                    nanoseconds += int(
                        (task / "schedstat").read_text().split()[0])
        return nanoseconds / 1e9

    def forget_boot(self) -> None:
        """After a reset: the next agent to speak is a new one."""
        with contextlib.suppress(BlockingIOError):
            while self.agent.recv(1 << 20, socket.MSG_DONTWAIT):
                pass
        self._partial = b""
        self.ready = False

    def start(self, script: bytes, sink: Sink | None = None,
              terminal: tuple[int, int] | None = None) -> Job:
        """Run a script; on a terminal of (columns, rows) if one is given."""
        job = Job(next(self._numbers), sink)
        self._jobs[job.number] = job
        self._send(job=job.number, script=base64.b64encode(script).decode(),
                   terminal=terminal)
        return job

    def type_into(self, job: Job, keys: bytes) -> None:
        self._send(job=job.number, keys=base64.b64encode(keys).decode())

    def poll(self) -> None:
        """Take in what the agent sent; raise if the kernel is in trouble."""
        try:
            data = self.agent.recv(1 << 20, socket.MSG_DONTWAIT)
            if not data:
                raise self.failure("stopped")
        except BlockingIOError:
            data = b""
        except ConnectionResetError:
            raise self.failure("stopped") from None
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self._receive(json.loads(line))

        for trouble in KERNEL_TROUBLE.findall(self._unchecked_lines()):
            if trouble != "WARNING:" or not self.warnings_due:
                time.sleep(3)  # the stack trace is still being printed
                raise self.failure("had a kernel warning or crash")
            self.warnings_due -= 1
            self.warned = True
        # Until the agent starts, the limit is that of whoever awaits the boot.
        if self.ready and time.monotonic() - self._heard > SILENCE_LIMIT:
            raise self.failure(f"hung: silent for {SILENCE_LIMIT} s")

    def failure(self, what: str) -> GuestFailure:
        log = self.console.read_text(errors="replace").splitlines()
        first = next((number for number, line in enumerate(log)
                      if KERNEL_TROUBLE.search(line)), len(log))
        return GuestFailure("\n".join([
            f"the {self.name} {what}. Its console:",
            *log[max(0, first - 40):first + 200]]))

    def _unchecked_lines(self) -> str:
        with self.console.open("rb") as log:
            log.seek(self._checked)
            lines = b"".join(log.read().rpartition(b"\n")[:2])
        lines = UNFINISHED_REPORT.sub(b"", lines)
        self._checked += len(lines)
        return HPE_REPORT.sub("", lines.decode(errors="replace"))

    def _send(self, **message: Any) -> None:
        try:
            self.agent.sendall(json.dumps(message).encode() + b"\n")
        except OSError:
            raise self.failure("stopped") from None

    def _receive(self, message: dict[str, Any]) -> None:
        self._heard = time.monotonic()
        self.ready = True
        if "job" not in message:
            return
        job = self._jobs[message["job"]]
        if "status" in message:
            job.status = message["status"]
        elif job.sink:
            job.sink(message["stream"], base64.b64decode(message["data"]))
        else:
            job.output += base64.b64decode(message["data"])
