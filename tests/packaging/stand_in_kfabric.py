"""Packages that lay out a kfabric as HPE's cray-kfabric-dkms does.

Its module only has the core's symbols, whose checksums follow its version.
"""

import shutil

from labkit.host import REPO, run

NAME = "cray-kfabric"
SYMBOLS = ["kfi_getinfo", "kfi_allocinfo", "kfi_dupinfo", "kfi_freeinfo",
           "kfi_fabric"]


def _scripts(version):
    return (f"/usr/lib/dkms/common.postinst {NAME} {version}\n",
            f"dkms remove -m {NAME} -v {version} --all\n")


def _write_source(tree, version):
    source = tree / f"usr/src/{NAME}-{version}"
    shutil.copytree(REPO / "kernel/kfabric", source / "include")
    argument = f"struct release_{version.replace('.', '_')}"
    (source / "kfabric.c").write_text(
        f'#include <linux/module.h>\nMODULE_LICENSE("GPL");\n{argument};\n'
        + "".join(f"void {name}({argument} *a);\n"
                  f"void {name}({argument} *a) {{}}\nEXPORT_SYMBOL({name});\n"
                  for name in SYMBOLS))
    (source / "Kbuild").write_text("obj-m := kfabric.o\n")
    (source / "keep").write_text('#!/bin/sh\ncp Module.symvers "$1"\n')
    (source / "keep").chmod(0o755)
    (source / "dkms.conf").write_text(f"""
PACKAGE_NAME={NAME}
PACKAGE_VERSION={version}
BUILT_MODULE_NAME=kfabric
DEST_MODULE_LOCATION=/extra
AUTOINSTALL=yes
POST_BUILD="keep $dkms_tree/{NAME}/{version}/$kernelver/$arch/module"
""")


def by_hand(node, folder):
    _write_source(node.root / "tmp/by-hand", "1.0")
    (node.root / f"tmp/by-hand/usr/src/{NAME}-1.0").rename(folder)
    run("make", "-C", node.kernel.headers, f"M={folder}")


def deb(node, version):
    """Returns its path in the node."""
    tree = node.root / f"tmp/kfabric-{version}"
    _write_source(tree, version)
    (tree / "DEBIAN").mkdir()
    (tree / "DEBIAN/control").write_text(
        f"Package: {NAME}-dkms\nVersion: {version}\nArchitecture: all\n"
        "Maintainer: nobody\nDescription: a stand-in\n")
    for name, script in zip(["postinst", "prerm"], _scripts(version)):
        (tree / "DEBIAN" / name).write_text("#!/bin/sh\n" + script)
        (tree / "DEBIAN" / name).chmod(0o755)
    run("dpkg-deb", "--build", tree, f"{tree}.deb")
    return f"/tmp/{tree.name}.deb"


def rpm(node, version):
    top = node.root / f"tmp/kfabric-{version}"
    _write_source(top / "tree", version)
    after_install, before_removal = _scripts(version)
    (top / "spec").write_text(f"""
Name: {NAME}-dkms
Version: {version}
Release: 1
Summary: a stand-in
License: GPL-2.0-only
BuildArch: noarch
%description
%install
cp -r {top}/tree/. %{{buildroot}}
%post
{after_install}
%preun
{before_removal}
%files
/usr/src/{NAME}-{version}
""")
    run("rpmbuild", "--define", f"_topdir {top}", "-bb", top / "spec")
    return f"/tmp/{top.name}/RPMS/noarch/*.rpm"
