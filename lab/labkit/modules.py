"""Build our modules for a guest kernel and lay them out for modprobe."""

import os
import shutil
from pathlib import Path

from .host import REPO, LabError, digest, locked, progress, run
from .kernels import Kernel

DEPMOD_INPUTS = ["modules.order", "modules.builtin", "modules.builtin.modinfo"]


def _kfabric_core(kfabric: Path, kernel: Kernel) -> Path:
    for module in sorted(kfabric.rglob("kfabric.ko")):
        vermagic = run("modinfo", "--field=vermagic", module)
        if vermagic.split()[0] == kernel.release:
            return module
    raise LabError(f"{kfabric} holds no kfabric.ko built for {kernel.release};"
                   f" build it against {kernel.headers}")


def _index(built: list[Path], kernel: Kernel, root: Path) -> None:
    """Make root/lib/modules/RELEASE name both stock modules and ours."""
    shutil.rmtree(root, ignore_errors=True)
    tree = root / "lib/modules" / kernel.release
    (tree / "extra").mkdir(parents=True)
    for module in built:
        run("strip", "--strip-debug", "-o", tree / "extra" / module.name,
            module)
    for name in DEPMOD_INPUTS:
        shutil.copy(kernel.modules / name, tree)
    # The guest mounts the stock modules where depmod saw them.
    (tree / "kernel").symlink_to(kernel.modules / "kernel")
    run("depmod", "-b", root, kernel.release)
    (tree / "kernel").unlink()
    (tree / "kernel").mkdir()


def stage_modules(kernel: Kernel, kfabric: Path | None, into: Path) -> None:
    """Build what is stale; copy it, so that a rebuild spares running labs."""
    flavour = f"-kfabric-{digest(str(kfabric))}" if kfabric else ""
    folder = REPO / "build/lab" / (kernel.release + flavour)
    objects, root, stamp = folder / "obj", folder / "root", folder / "stamp"
    core = [_kfabric_core(kfabric, kernel)] if kfabric else []

    with locked(folder):
        if not objects.exists():
            progress(f"building the modules for {kernel.release}")
        run("make", "-C", REPO, f"-j{os.cpu_count()}", "modules",
            f"KDIR={kernel.headers}", f"MODULES_OUT={objects}",
            f"KFABRIC_DIR={kfabric or ''}", "TEST_MODULES=y")
        built = sorted(objects.glob("*.ko")) + core
        state = digest(*(f"{ko} {ko.stat().st_mtime_ns}" for ko in built))
        if not stamp.exists() or stamp.read_text() != state:
            _index(built, kernel, root)
            stamp.write_text(state)
        shutil.copytree(root / "lib/modules" / kernel.release, into)
