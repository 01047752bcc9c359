"""The guests' disks: a Debian root and the exported file system."""

from pathlib import Path

from .host import (REPO, cached, digest, host_suite, refresh_package_lists,
                   run, unpack_packages)
from .kernels import Kernel
from .suites import source_line

PACKAGES = [
    "acl", "attr", "e2fsprogs", "fio", "iproute2", "iputils-ping", "kmod",
    "mawk", "mount", "nfs-common", "nfs-kernel-server", "nftables",
    "nvme-cli", "procps", "psmisc", "python3",
    "linux-perf",
    # For Kerberos mounts.
    "krb5-admin-server", "krb5-kdc", "krb5-user",
    # For the slingstone program, and for faults under its volumes.
    "dmsetup", "ibverbs-providers", "libaccel-config1", "libfabric1",
    "libisal2", "libjson-c5", "libnghttp2-14", "libprotobuf-c1",
    "librdmacm1", "libssl3", "liburing2",
]
# Only newer suites have a tlshd that works.
NEWER_PACKAGES = ["keyutils", "ktls-utils", "openssl"]
X86_ONLY = ["libaccel-config1", "linux-perf"]
# The target's own tests run in an arm64 guest, as no host can run them.
ARM64_ONLY = ["protobuf-compiler", "python3-grpcio", "python3-protobuf",
              "python3-pytest"]
FOR_ARM64 = ["--variant=extract", "--architectures=arm64"]
FINISH_UNPACKED = REPO / "lab/finish-unpacked-root"


def _debian_sources() -> list[str]:
    """The host's own Debian mirrors, as sources.list lines."""
    lines = run("apt-get", "indextargets", "--format",
                "deb $(REPO_URI) $(RELEASE) main", "Origin: Debian",
                "Created-By: Packages", "Component: main")
    return sorted(set(lines.splitlines()))


def bootstrap(target: Path, packages: list[str], *options: str,
              suite: str = "") -> None:
    """Make a Debian root: a folder, or an archive if it is named so.

    Without a suite, it is of the host's release.
    """
    refresh_package_lists()
    apt_options = target.with_name("apt.conf")
    apt_options.write_text(run("apt-config", "dump", "--no-empty",
                               "Acquire::http", "Acquire::https",
                               "Acquire::Check-Valid-Until",
                               "Acquire::Check-Date"))
    sources = [source_line(suite)] if suite else _debian_sources()
    run("mmdebstrap", "--variant=essential", f"--aptopt={apt_options}",
        "--include=" + ",".join(packages),
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        "--dpkgopt=path-exclude=/usr/share/man/*", *options,
        suite or host_suite(), target, *sources)


def _make_image(folder: Path, *prepare: str | Path) -> None:
    """Turn root.tar into root.img. The command prepare runs in between."""
    # One fakeroot for all steps, so that the image keeps the tar's owners.
    run("fakeroot", "sh", "-ec",
        "mkdir tree; tar -xf root.tar -C tree --exclude='./dev/*'; \"$@\";"
        "mke2fs -q -t ext4 -O ^has_journal -d tree root.img 8G;"
        "rm -rf tree root.tar", "sh", *prepare, cwd=folder)


def _arm64_root() -> Path:
    """The host cannot run the packages' scripts, so it only unpacks them."""
    packages = [name for name in PACKAGES + ARM64_ONLY if name not in X86_ONLY]

    def build(folder: Path) -> None:
        bootstrap(folder / "root.tar", packages, "--include=?essential",
                  *FOR_ARM64)
        _make_image(folder, FINISH_UNPACKED, "tree")

    return cached(
        f"root-arm64-{digest(FINISH_UNPACKED.read_text(), *packages)}",
        "building the root of arm64 guests", build)


def root_image(kernel: Kernel) -> Path:
    if kernel.arch == "arm64":
        return _arm64_root() / "root.img"
    packages = PACKAGES + NEWER_PACKAGES if kernel.suite else PACKAGES

    def build(folder: Path) -> None:
        bootstrap(folder / "root.tar", packages, suite=kernel.suite)
        _make_image(folder)

    return cached(f"root-{kernel.suite}{digest(*packages)}",
                  "building the guests' root", build) / "root.img"


def busybox(arch: str) -> Path:
    def fetch(folder: Path) -> None:
        if arch == "arm64":
            bootstrap(folder / "tree", ["busybox-static"], *FOR_ARM64)
        else:
            unpack_packages(["busybox-static"], folder)

    folder = cached(f"busybox-{arch}", "fetching busybox", fetch)
    return next(folder.glob("**/bin/busybox"))


def make_export_disk(image: Path) -> None:
    """ea_inode admits the 64 KiB xattrs that NFS 4.2 can carry."""
    run("mke2fs", "-q", "-t", "ext4", "-O", "ea_inode", "-m", "0",
        "-E", "root_owner=0:0", image, "16G")


def make_state_disk(image: Path) -> None:
    """For nfsd's record of the clients that may reclaim their locks."""
    run("mke2fs", "-q", "-t", "ext4", image, "32M")
