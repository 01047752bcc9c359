"""The ways to run the rings here, each a listener and an environment."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from labkit.host import cached
from programs import REPO, sanitized

LOOPBACK = "ofi://127.0.0.1:0"


def lnx_settings(links, leaks):
    return {"FI_LNX_PROV_LINKS": links,
            "LSAN_OPTIONS": "print_suppressions=0:suppressions="
            + str(Path(__file__).with_name(leaks))}


LNX = lnx_settings("shm+tcp;ofi_rxm:lo", "lnx-leaks.txt")
EARLY_LNX = lnx_settings("shm+tcp;ofi_rxm", "lnx-2.1-leaks.txt")


@functools.cache
def debian_libfabric():
    return Path(subprocess.check_output(
        ["pkg-config", "--variable=libdir", "libfabric"], text=True).strip())


def debian_names(text):
    """Fills in {version}, and {tcp}: what Debian's libfabric calls that."""
    version = ".".join(subprocess.check_output(
        ["pkg-config", "--modversion", "libfabric"], text=True).split(".")[:2])
    return text.format(version=version,
                       tcp="tcp;ofi_rxm" if version == "1.17" else "tcp")


@functools.cache
def newer_libfabric(version="2"):
    """The version is a minor release, or 2 for the newest that is tested."""
    if not shutil.which("micromamba"):
        pytest.skip("libfabric 2 comes from conda-forge, through micromamba")

    def install(folder):
        subprocess.run(["micromamba", "create", "-qy", "-p", folder / "env",
                        "-c", "conda-forge",
                        f"libfabric={'2.6' if version == '2' else version}"],
                       check=True)
    return cached(f"libfabric-{version}", f"fetching libfabric {version}",
                  install) / "env/lib"


def guest_program(share, version):
    """The command for `slingstone` on Soft-RoCE, with libfabric 1 or 2."""
    if version == "1":
        return "/share/slingstone"
    if not (share / "lib").exists():
        shutil.copytree(newer_libfabric(), share / "lib", symlinks=True)
    return ("env RDMAV_DRIVERS=/share/lib/libibverbs/librxe"
            " LD_LIBRARY_PATH=/share/lib /share/slingstone")


def strict():
    folder = sanitized() / "strict"
    if not folder.exists():
        folder.mkdir()
        (folder / "libfabric.so.1").symlink_to(
            "../tests/block/libstrict_fabric.so")
    return folder


def plain_strict(folder):
    """The stand-in for cxi, for programs that have no sanitizers."""
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-D_GNU_SOURCE",
                    f"-I{REPO}/src", "-Wl,-Bsymbolic",
                    *REPO.glob("tests/block/models/strict_fabric/*.c"),
                    "-o", folder / "libfabric.so.1"], check=True)
    return folder


def way(name, stand_in=None):
    """bar, or PROVIDER[+OPTION]-1, -2 or -2.1, by the version of libfabric."""
    if name == "bar":
        return "bar://window", dict(os.environ)
    provider, version = name.split("-")
    real = debian_libfabric() if version == "1" else newer_libfabric(version)
    settings = {"lnx-2": LNX, "lnx-2.1": EARLY_LNX}.get(name, {}).copy()
    if provider.startswith("cxi"):
        settings |= {"LD_LIBRARY_PATH": f"{stand_in or strict()}:{real}",
                     "STRICT_REAL": str(real / "libfabric.so.1")}
    elif version != "1":
        settings["LD_LIBRARY_PATH"] = str(real)
    return (f"{LOOPBACK}?provider={provider.replace('+', '&')}",
            os.environ | settings)
