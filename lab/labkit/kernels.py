"""Guest kernels: Debian's own, unpacked, and a debug build of 6.12."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .host import (REPO, LabError, cached, digest, refresh_package_lists,
                   require_packages, run, unpack_packages)

METAPACKAGE_SUFFIX = {"6.1": "amd64", "6.12": "6.12-amd64"}
NAMES = [*METAPACKAGE_SUFFIX, "debug"]
DEBUG_CONFIG = REPO / "lab/debug.config"


@dataclass(frozen=True)
class Kernel:
    """An unpacked kernel: boot/, lib/modules/ and usr/src/ under root."""

    root: Path

    @property
    def release(self) -> str:
        return next((self.root / "lib/modules").iterdir()).name

    @property
    def image(self) -> Path:
        return self.root / f"boot/vmlinuz-{self.release}"

    @property
    def modules(self) -> Path:
        return self.root / "lib/modules" / self.release

    @property
    def headers(self) -> Path:
        return self.root / f"usr/src/linux-headers-{self.release}"


def _dependencies(package: str, prefix: str) -> list[str]:
    listing = run("apt-cache", "depends", package)
    found = re.findall(rf"^ +Depends: ({prefix}\S+)", listing, re.MULTILINE)
    if not found:
        raise LabError(f"apt knows no {prefix}* behind {package}; "
                       "the lab needs Debian 12 with its security updates")
    return found


def _unpack_stock(name: str, root: Path) -> None:
    refresh_package_lists()
    suffix = METAPACKAGE_SUFFIX[name]
    image = _dependencies(f"linux-image-{suffix}", "linux-image")
    headers = _dependencies(f"linux-headers-{suffix}", "linux-headers")
    common = _dependencies(headers[0], "linux-headers")
    kbuild = _dependencies(headers[0], "linux-kbuild")
    unpack_packages(image + headers + common + kbuild, root)
    if not (root / "lib/modules").exists():
        (root / "lib").symlink_to("usr/lib")

    kernel = Kernel(root)
    makefile = kernel.headers / "Makefile"
    makefile.write_text(
        makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))
    # Without it Kbuild skips module BTF, which would need pahole.
    (kernel.headers / "vmlinux").unlink(missing_ok=True)
    # An emulated CPU is slow to decompress; do it once, here.
    packed = [str(path) for path in kernel.modules.rglob("*.ko.xz")]
    run("xargs", "-0", "-r", "-n200", f"-P{os.cpu_count()}", "xz", "-d",
        stdin="\0".join(packed))
    run("depmod", "-b", root, kernel.release)


def _build_debug(root: Path) -> None:
    require_packages("debug-kernel")
    refresh_package_lists()
    unpack_packages(["linux-source-6.12"], root)
    archive = root / "usr/src/linux-source-6.12.tar.xz"
    run("tar", "-xf", archive, "-C", archive.parent)
    archive.unlink()

    source = root / "usr/src/linux-source-6.12"
    run("make", f"KCONFIG_ALLCONFIG={DEBUG_CONFIG}", "allnoconfig", cwd=source)
    wanted = {line for line in DEBUG_CONFIG.read_text().splitlines()
              if line.startswith("CONFIG_")}
    dropped = wanted - set((source / ".config").read_text().splitlines())
    if dropped:
        raise LabError(f"Kconfig dropped {', '.join(sorted(dropped))}")
    run("make", f"-j{os.cpu_count()}", "bzImage", "modules", cwd=source)
    run("make", f"INSTALL_MOD_PATH={root}", "modules_install", cwd=source)

    kernel = Kernel(root)
    kernel.image.parent.mkdir()
    shutil.copy(source / "arch/x86/boot/bzImage", kernel.image)
    kernel.headers.symlink_to(source.name)


def kernel_named(name: str) -> Kernel:
    if name == "debug":
        return Kernel(cached(
            "kernel-debug-" + digest(DEBUG_CONFIG.read_text()),
            "building the debug kernel, about 15 minutes", _build_debug))
    return Kernel(cached(f"kernel-{name}", f"fetching Debian's Linux {name}",
                         lambda root: _unpack_stock(name, root)))
