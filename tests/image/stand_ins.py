"""What a site would bring: packages of each kind, and a CUDA base image."""

import shutil

from labkit.host import REPO, run

PREFIX = "/opt/site/libfabric/2.1"
REAL = f"--env=STRICT_REAL={PREFIX}/real"
DESCRIPTION = "A stand-in"


def library(folder, soname, *inputs):
    """Needs each library among the inputs, whether or not it calls it."""
    folder.mkdir(parents=True, exist_ok=True)
    run("gcc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{REPO}/src",
        f"-Wl,-soname,{soname},-Bsymbolic,--no-as-needed", *inputs,
        "-xc", "/dev/null", "-o", folder / f"{soname}.0")
    (folder / soname).symlink_to(f"{soname}.0")
    return folder / soname


def cxi_libfabric(folder, *needs):
    return library(folder, "libfabric.so.1",
                   *REPO.glob("tests/block/models/strict_fabric/*.c"), *needs)


def deb(tree, site, depends):
    (tree / "DEBIAN").mkdir()
    (tree / "DEBIAN/control").write_text(
        f"Package: site-{tree.name}\nVersion: 1\nArchitecture: all\n"
        f"Maintainer: nobody\nDepends: {depends}\n"
        f"Description: {DESCRIPTION}\n")
    run("dpkg-deb", "--root-owner-group", "--build", tree, site)


def rpm(tree, site):
    spec = tree.with_suffix(".spec")
    spec.write_text(
        f"Name: site-{tree.name}\nVersion: 1\nRelease: 1\nLicense: none\n"
        f"Summary: {DESCRIPTION}\n%description\n"
        f"%install\ncp -a '{tree}'/. %{{buildroot}}\n%files\n/usr/lib64/*\n")
    run("rpmbuild", "-bb", f"--define=_topdir {tree}.top", spec)
    [package] = tree.with_suffix(".top").glob("RPMS/*/*.rpm")
    shutil.copy(package, site)


def tar(tree, site):
    tree.chmod(0o700)  # as mktemp makes it
    run("tar", "-C", tree, "-czf", site / f"{tree.name}.tar.gz", ".")


def site_packages(folder, real_libfabric, its_depends):
    """A libfabric with cxi, which loads only if all the others are found."""
    site = folder / "site's packages"
    site.mkdir()
    cxi = library(folder / "libcxi/usr/lib64", "libcxi.so.1")
    deb(folder / "libcxi", site, "libnuma1")
    xpmem = library(folder / "xpmem/usr/lib64", "libxpmem.so.0")
    rpm(folder / "xpmem", site)
    gdrcopy = library(folder / "gdrcopy/lib", "libgdrapi.so.2")
    library(folder / "gdrcopy/lib", "libneedsgpu.so.1",
            library(folder / "driver", "libcuda.so.1"))
    tar(folder / "gdrcopy", site)

    prefix = folder / f"libfabric{PREFIX}"
    cxi_libfabric(prefix / "lib64", cxi, xpmem, gdrcopy)
    shutil.copy(real_libfabric, prefix / "real")
    (prefix / "bin").mkdir()
    shutil.copy("/bin/true", prefix / "bin/fi_info")
    (prefix / "lib64/pkgconfig").mkdir()
    (prefix / "lib64/pkgconfig/libfabric.pc").write_text(f"prefix={PREFIX}\n")
    deb(folder / "libfabric", site, f"site-libcxi, {its_depends}")
    return site


def cuda_base(folder, podman):
    """As NVIDIA's: another distribution, with settings and an entry point."""
    cuda = folder / "cuda"
    library(cuda / "lib64", "libcudart.so.12")
    (cuda / "enter").write_text('#!/bin/sh\nENTERED=yes exec "$@"\n')
    (cuda / "enter").chmod(0o755)
    run("mmdebstrap", "--variant=apt",
        "--customize-hook=copy-in cuda /usr/local", "bookworm", "root.tar",
        cwd=folder)
    podman("import", "--change=ENV LD_LIBRARY_PATH=/usr/local/cuda/lib64",
           "--change=ENV PATH=/usr/local/cuda/bin:/usr/local/sbin:"
           "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
           '--change=ENTRYPOINT ["/usr/local/cuda/enter"]',
           folder / "root.tar", "localhost/cuda")
    podman("save", "-o", folder / "saved.tar", "localhost/cuda")
    return (folder / "saved.tar").rename(folder / "cuda:12.tar")
