"""A node's root as a folder, in which the host installs and compiles.

Unlike the rest of the lab, this needs root.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from .host import CACHE, cached, digest, run
from .kernels import Kernel
from .rootfs import bootstrap

PACKAGES = [
    "systemd", "systemd-sysv", "udev", "dbus", "iproute2", "kmod", "mawk",
    "mount", "procps", "python3", "autofs", "nfs-kernel-server", "nvme-cli",
    "dkms", "gcc", "ccache", "libelf1", "apt", "rpm",
    "dracut-core", "dracut-network",
    # What our packages depend on, and apt would fetch.
    "libaccel-config1", "libfabric1", "libisal2", "libjson-c5",
    "libnghttp2-14", "libprotobuf-c1", "librdmacm1", "libssl3", "liburing2",
]
# With few modules, depmod and udev have little to do.
STOCK_MODULES = [
    "virtio_pci", "virtio_blk", "virtio_console", "virtio_net", "ext4",
    "9pnet_virtio", "9p", "autofs4", "nfsd", "nfsv3", "nfsv4", "rpcrdma",
    "rpcsec_gss_krb5", "rdma_rxe", "crc32_generic", "nvme-tcp",
    "nvme-rdma", "rdma_ucm",
]
ENTER = """
root=$1 script=$2
shift 2
for folder; do
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
done
exec chroot "$root" env -i HOME=/root DEBIAN_FRONTEND=noninteractive \
    PATH=/usr/lib/ccache:/usr/sbin:/usr/bin CCACHE_DIR="$1" \
    bash -euo pipefail -c "$script" 2>&1
"""


@dataclass(frozen=True)
class Chroot:
    root: Path
    kernel: Kernel

    def run(self, script: str) -> str:
        """Run a script that must succeed, and return all that it printed."""
        compiled = CACHE / "ccache"
        compiled.mkdir(exist_ok=True)
        # Its mounts and processes end with it.
        return run("unshare", "--mount", "--pid", "--fork", "--kill-child",
                   "--mount-proc", "sh", "-ec", ENTER, "enter", self.root,
                   script, compiled, self.kernel.root, "/proc", "/dev")

    def write(self, path: str, text: str) -> None:
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def copy(self, root: Path) -> "Chroot":
        run("cp", "-a", "--reflink=auto", self.root, root)
        return Chroot(root, self.kernel)


def _add_kernel(kernel: Kernel, root: Path) -> None:
    tree = root / "lib/modules" / kernel.release
    plan = run("modprobe", "--config=/dev/null", f"--dirname={kernel.root}",
               f"--set-version={kernel.release}", "--show-depends", "--all",
               *STOCK_MODULES)
    files = {Path(line.split()[1]) for line in plan.splitlines()
             if line.startswith("insmod ")}
    for file in [*files, *kernel.modules.glob("modules.*")]:
        copy = tree / file.relative_to(kernel.modules)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    (tree / "build").symlink_to(kernel.headers)
    run("depmod", "-b", root, kernel.release)


def clean_node(kernel: Kernel, root: Path) -> Chroot:
    """Debian with systemd and that kernel, and nothing of ours."""
    folder = cached("node-" + digest(*PACKAGES), "building a node's root",
                    lambda into: bootstrap(into / "tree", PACKAGES))
    node = Chroot(folder / "tree", kernel).copy(root)
    _add_kernel(kernel, root)
    return node
