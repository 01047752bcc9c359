"""Disks from which a machine starts by itself: firmware, loader, Linux."""

import shutil

from labkit.clock import counter_khz
from labkit.host import cached, run, unpack_packages
from labkit.rootfs import busybox

FIRST_INIT = """#!/busybox sh
/busybox mount -t devtmpfs dev /dev
for driver in /drivers/*; do /busybox insmod $driver 2>/dev/null; done
until /busybox mount -t ext4 LABEL=root /root; do /busybox sleep 0.2; done
exec /busybox switch_root /root /init
"""


def make_tree(folder, init):
    for name in "dev", "drivers", "root", "sys":
        (folder / name).mkdir(parents=True)
    shutil.copy(busybox("x86_64"), folder)
    (folder / "init").write_text(init)
    (folder / "init").chmod(0o755)
    return folder


def make_initrd(folder, kernel):
    tree = make_tree(folder / "initrd-tree", FIRST_INIT)
    plan = run("modprobe", "-C", "/dev/null", "-d", kernel.root, "-S",
               kernel.release, "-aD", "nvme", "ext4").split()
    for order, path in enumerate(word for word in plan if ".ko" in word):
        shutil.copy(path, tree / f"drivers/{order:02}")
    run("cpio", "-oH", "newc", "-F", "../initrd", cwd=tree,
        stdin=run("find", cwd=tree))


def make_disks(folder, kernel, script):
    """Makes "boot" and "root" there. The latter's init runs the script."""
    tools = cached("syslinux", "fetching a boot loader", lambda into:
                   unpack_packages(["mtools", "syslinux"], into)) / "usr/bin"
    make_initrd(folder, kernel)
    shutil.copy(kernel.image, folder / "linux")
    # On a busy host, the check of the timer misfires.
    (folder / "syslinux.cfg").write_text(
        "default linux initrd=initrd console=ttyS0 quiet no_timer_check"
        f" tsc_early_khz={counter_khz()}\n")
    make_tree(folder / "root-tree", f"#!/busybox sh\n{script}\n")
    run("sh", "-ec", f"""PATH={tools}:$PATH
        mformat -C -i boot -t 64 -h 64 -s 32
        mcopy -i boot linux initrd syslinux.cfg ::
        syslinux --install boot
        mke2fs -q -t ext4 -L root -d root-tree root 16M""", cwd=folder)
