"""The user-space half, cross-built for aarch64 and run in emulation."""

import re
import shutil
import subprocess

import pytest

from labkit.cluster import Options, boot
from labkit.host import REPO, cached, digest, require_packages, run
from labkit.rootfs import bootstrap

pytestmark = pytest.mark.long

LIBRARIES = ["libc6-dev", "libfabric-dev", "libibverbs-dev", "libisal-dev",
             "libjson-c-dev", "libnghttp2-dev", "libprotobuf-c-dev",
             "librbd-dev", "librdmacm-dev", "libssl-dev", "liburing-dev",
             "uuid-dev"]
PROGRAMS = ["layers", "properties", "engines", "limits", "packed_damage",
            "packed_recovery", "packed_sharing", "packed_space"]
CASES = [(program, case) for program in PROGRAMS for case in re.findall(
    r"CASE\((\w+)\)", (REPO / f"tests/block/{program}.c").read_text())]

# The files of tests/block that need no tool of the host's.
IN_A_GUEST = """admin ana compare_copy control copy io masking packed pci
reservations saved_state stacks tcp tmpfs upgrade vhost""".split()


def unpack_libraries(folder):
    root = folder / "tree"
    bootstrap(root, LIBRARIES, "--variant=extract", "--architectures=arm64")
    for link in root.rglob("*.so*"):
        if link.is_symlink() and link.readlink().is_absolute():
            target = root / link.readlink().relative_to("/")
            link.unlink()
            link.symlink_to(target)


@pytest.fixture(scope="module")
def aarch64():
    """The build folder, and the command that runs what is in it."""
    require_packages("build", "lab", "arm64", "qemu-user")
    root = cached("sysroot-arm64-" + digest(*LIBRARIES),
                  "fetching libraries for arm64", unpack_libraries) / "tree"
    build = REPO / "build/aarch64"
    build.mkdir(parents=True, exist_ok=True)
    # In place of installing :arm64 packages on this host.
    flags = [f"--sysroot={root}", f"-L{root}/usr/lib/aarch64-linux-gnu"]
    if not (build / "build.ninja").exists():
        (build / "sysroot.ini").write_text(f"""
[properties]
sys_root = '{root}'
pkg_config_libdir = '{root}/usr/lib/aarch64-linux-gnu/pkgconfig'
[built-in options]
c_args = {flags[:1]}
c_link_args = {flags}
""")
        run("meson", "setup", build, "--cross-file=packaging/aarch64.ini",
            f"--cross-file={build}/sysroot.ini", "--auto-features=enabled",
            "-Diaa=disabled", "-Dwerror=true", "-Dtests=true", cwd=REPO)
    run("ninja", "-C", build, "build.ninja")  # to learn of any new program
    run("meson", "compile", "-C", build, "slingstone:executable",
        "slingstone:shared_library", *PROGRAMS, "crashes", "migration",
        "stacks")
    run("aarch64-linux-gnu-gcc", *flags, "-D_GNU_SOURCE", "-O2", "-Wall",
        "-Werror", "-shared", "-fPIC", "-o", build / "inline_uring.so",
        REPO / "tests/packaging/inline_uring.c")
    return build, ["qemu-aarch64", "-L", root,
                   "-E", f"LD_PRELOAD={build}/inline_uring.so"]


@pytest.mark.parametrize("program, case", CASES)
def test_in_c(aarch64, program, case):
    build, emulator = aarch64
    subprocess.run([*emulator, build / "tests/block" / program, case],
                   check=True, timeout=600)


def test_target_serves_a_compressed_volume(aarch64, tmp_path):
    build, emulator = aarch64
    program = [*emulator, build / "slingstone"]
    nqn = "nqn.2026-01.org.example:disk"
    data = (REPO / "README.md").read_bytes() * 100
    (tmp_path / "in").write_bytes(data)
    with subprocess.Popen(
            [*program, "serve", "--nqn", nqn, "--listen", "tcp://127.0.0.1:0",
             "--volume", f"packed:{tmp_path}/disk,size=16M"], text=True,
            stdout=subprocess.PIPE) as target:
        try:
            port = re.search(r" -s (\d+)", target.stdout.readline())[1]
            uri = f"tcp://127.0.0.1:{port}/{nqn}"
            run(*program, "copy", tmp_path / "in", uri)
            run(*program, "copy", "--size", "2M", uri, tmp_path / "out")
        finally:
            target.terminate()
    assert target.returncode == 0
    assert (tmp_path / "out").read_bytes() == data.ljust(2 << 20, b"\0")


def test_quick_tests_in_a_guest_with_large_pages(aarch64, tmp_path):
    """Unlike qemu-user, it has a real io_uring and pages of 64 KiB."""
    build, _ = aarch64
    shutil.copytree(build, tmp_path / "build", symlinks=True,
                    ignore=shutil.ignore_patterns("*.p", "*.a"))
    for folder in "tests/block", "docs", "lab/labkit", "src":
        shutil.copytree(REPO / folder, tmp_path / folder)
    shutil.copy(REPO / "setup.cfg", tmp_path)
    files = " ".join(f"tests/block/test_{name}.py" for name in IN_A_GUEST)
    with boot(Options("arm64:6.12", "tcp", share=tmp_path)) as cluster:
        cluster.cut_power("server")
        print(cluster.run(cluster.client, f"""
            (($(getconf PAGESIZE) == 65536))
            cp -a /share /project; cd /project
            SLINGSTONE_BUILD=$PWD/build python3 -m pytest -m 'not long' \\
                {files}""", 1500))


def test_optional_libraries_of_this_host_are_not_taken(tmp_path):
    """Their headers are in /usr/include, which the cross compiler reads."""
    require_packages("build", "arm64")
    for name in ("json-c", "libisal", "liburing", "uuid"):
        (tmp_path / f"{name}.pc").write_text(
            f"Name: {name}\nDescription: required\nVersion: 99\n")
    required = tmp_path / "required.ini"
    required.write_text(f"[properties]\npkg_config_libdir = '{tmp_path}'\n")
    run("meson", "setup", tmp_path / "build",
        "--cross-file=packaging/aarch64.ini", f"--cross-file={required}",
        cwd=REPO)
    assert "crypto/absent.c" in (tmp_path / "build/build.ninja").read_text()
