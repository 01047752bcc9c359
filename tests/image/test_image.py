"""make image, and containers of what it builds."""

import fnmatch
import os
import re
import shutil

import pytest

import stand_ins
from containers import Podman, make_image
from fabrics import EARLY_LNX, LNX, debian_libfabric, newer_libfabric
from labkit.host import REPO, LabError, run
from peers.nvme import NQN

pytestmark = pytest.mark.long
MANUAL = (REPO / "docs/block/image.md").read_text()
SERVE = f"timeout 60 slingstone serve --nqn {NQN} --volume mem:1M --listen"
LIBFABRIC = "realpath /usr/lib/*/libfabric.so.1"
ITS_DEPENDS = "dpkg-query -Wf '${Depends}' libfabric1"


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    podman = Podman(tmp_path_factory.mktemp("podman"))
    yield podman
    podman("rmi", "--all", "--force")


@pytest.fixture(scope="module")
def image(podman):
    return podman.build("default")


def listed(row):
    [cell] = re.findall(rf"^\| {row} \|(.*)", MANUAL, re.MULTILINE)
    return re.findall("`(.*?)`", cell)


def test_the_manual_lists_the_packages(podman, image):
    """Those that are neither essential nor needed by another."""
    rows = [line.split("\t") for line in podman.shell(
        image, r"dpkg-query -Wf '${Package}\t${Essential}\t${Provides}\t"
        r"${Depends} ${Pre-Depends}\n'").splitlines()]
    needed = {name for row in rows for name in re.split("[ ,:]", row[3])}
    assert set(listed("Packages")) == {
        name for name, essential, provides, _ in rows if essential != "yes"
        and not needed & {name, *re.findall(r"(?:^|, )([^ ,]+)", provides)}}


def test_the_manual_lists_our_files(podman, image):
    files = podman.shell(image, r"find /usr/local -xtype f -printf '%P\n'")
    matches = [fnmatch.filter(files.split(), pattern)
               for pattern in listed("Files in /usr/local")]
    assert all(matches) and set(sum(matches, [])) == set(files.split())


def test_the_manual_lists_the_fabrics(podman, image):
    providers = set(re.findall(r"^(?!ofi_hook_)(\w+):$",
                               podman.shell(image, "fi_info -l"), re.M))
    assert {"efa", "lnx"} <= providers == set(listed("libfabric providers"))
    modules = podman.shell(image, "ls /usr/lib/*/ucx")
    assert set(re.findall(r"libuct_(\w+)\.so", modules)) == set(
        listed("UCX transport modules"))
    versions = podman.shell(
        image, r"dpkg-query -Wf '${Version}\n' libfabric1 libucx0")
    assert re.findall(r"^\d+\.\d+", versions, re.M) == listed("Versions")


def test_the_manual_lists_what_is_lacking(podman, image):
    table = MANUAL.split("| It lacks")[1].split("\n\n")[0]
    lacking = [name for row in table.splitlines()[2:]
               for name in re.findall("`(.*?)`", row.split("|")[1])]
    present = {re.sub(r"\.(so|ko).*", "", name) for name in podman.shell(
        image, r"find / -xdev -xtype f -printf '%f\n'").splitlines()}
    assert "libcxi" in lacking and "libfabric" in present
    assert not present.intersection(lacking)


@pytest.mark.parametrize("provider", ["tcp", "shm"])
def test_two_containers_copy(podman, image, tmp_path, provider):
    podman.transfer(image, tmp_path, provider, beside=provider == "shm")


@pytest.mark.parametrize("beside", [True, False])
def test_its_own_lnx(podman, image, tmp_path, beside):
    """Through shm, and between two machines through tcp."""
    podman.transfer(
        image, tmp_path, "lnx",
        f"--env=FI_LNX_PROV_LINKS={EARLY_LNX['FI_LNX_PROV_LINKS']}",
        beside=beside)


def test_the_target_says_what_seccomp_must_allow(podman, image):
    with pytest.raises(LabError, match="io_uring in the container's seccomp"):
        podman.shell(image, f"{SERVE} tcp://127.0.0.1")


def test_it_is_a_base_for_other_images(podman, image, tmp_path):
    shutil.copy(REPO / "examples/first_block.c", tmp_path)
    (tmp_path / "Containerfile").write_text(
        re.search("```dockerfile\n(.*?)```", MANUAL, re.DOTALL)[1])
    podman("build", "--isolation=chroot", "--pull-never", f"--from={image}",
           "--tag=localhost/derived", tmp_path)
    (tmp_path / "disk").write_bytes(b"first" * 1000)
    with podman.target(image, "tcp://127.0.0.1", tmp_path,
                       "--network=none") as target:
        assert podman.run(
            "--rm", f"--network=container:{target}", "localhost/derived",
            "first_block", f"tcp://127.0.0.1/{NQN}") == ("first" * 1000)[:4096]
    assert podman.shell(
        "localhost/derived",
        "cc /tests/versions.c $(pkg-config --cflags --libs libfabric ucx);"
        "./a.out", f"--volume={REPO}/tests/image:/tests:ro",
    ).split() == listed("Versions")


def test_a_libfabric_mounted_over_its_own(podman, image, tmp_path):
    """As hooks do: this host's, and the libraries that the image lacks."""
    ours = podman.shell(image, LIBFABRIC).strip()
    present = podman.shell(image, "ldconfig -p").split()
    injected = debian_libfabric() / "libfabric.so.1"
    mounts = [f"--volume={injected}:{ours}:ro"] + [
        f"--volume={path}:/usr/lib/{name}:ro" for name, path
        in re.findall(r"(\S+) => (\S+)", run("ldd", injected))
        if name not in present]
    version = run("pkg-config", "--modversion", "libfabric").rpartition(".")[0]
    assert f"libfabric {version} has no provider absent" in podman.shell(
        image, f"! {SERVE} ofi://127.0.0.1?provider=absent 2>&1", *mounts,
        podman.allow_io_uring)
    podman.transfer(image, tmp_path, "tcp", *mounts)


def test_a_libfabric_on_the_library_path(podman, image, tmp_path):
    stand_ins.cxi_libfabric(tmp_path / "host")
    podman.transfer(
        image, tmp_path, "cxi", f"--volume={tmp_path}/host:/host:ro",
        "--env=LD_LIBRARY_PATH=/host",
        f"--env=STRICT_REAL={podman.shell(image, LIBFABRIC).strip()}",
        beside=True)


def test_an_injected_lnx(podman, image, tmp_path):
    podman.transfer(
        image, tmp_path, "lnx", f"--volume={newer_libfabric()}:/host:ro",
        "--env=LD_LIBRARY_PATH=/host",
        f"--env=FI_LNX_PROV_LINKS={LNX['FI_LNX_PROV_LINKS']}", beside=True)


def test_a_sites_packages_need_no_hook(podman, image, tmp_path):
    depends = podman.shell(
        image, f"cp $({LIBFABRIC}) /out/real; {ITS_DEPENDS}",
        f"--volume={tmp_path}:/out")
    built = podman.build(
        "site", packages="libyaml-0-2",
        site=stand_ins.site_packages(tmp_path, tmp_path / "real", depends))
    podman.transfer(built, tmp_path, "cxi", stand_ins.REAL, beside=True)
    assert podman.shell(
        built, "find / -xdev -name libfabric.so.1 -o -name '*.deb';"
        "realpath $(type -p fi_info) /usr/local/lib/pkgconfig/libfabric.pc "
        "/lib; dpkg-query -Wf '${Package}' libyaml-0-2").split() == [
            f"{stand_ins.PREFIX}/lib64/libfabric.so.1",
            f"{stand_ins.PREFIX}/bin/fi_info",
            f"{stand_ins.PREFIX}/lib64/pkgconfig/libfabric.pc",
            "/usr/lib", "libyaml-0-2"]


def test_on_a_cuda_base(podman, tmp_path):
    built = podman.build(
        "gpu", base=stand_ins.cuda_base(tmp_path, podman),
        site=stand_ins.site_packages(
            tmp_path, debian_libfabric() / "libfabric.so.1",
            run("sh", "-c", ITS_DEPENDS)))
    podman.transfer(built, tmp_path, "cxi", stand_ins.REAL, beside=True)
    assert podman.shell(built, "echo $ENTERED $LD_LIBRARY_PATH/*.12").split() \
        == ["yes", "/usr/local/cuda/lib64/libcudart.so.12"]


def refused(tmp_path, **variables):
    """make image's complaint. An earlier image must survive it."""
    (tmp_path / "image.tar").write_text("earlier")
    made = make_image(tmp_path / "image.tar", **variables)
    assert made.returncode
    assert (tmp_path / "image.tar").read_text() == "earlier"
    return "\n".join(re.findall("^image: .*", made.stdout, re.MULTILINE))


@pytest.mark.parametrize("name, complaint", [
    (None, "is empty"), ("README", "README is not a .deb"),
    ("a.deb", "cannot read"), ("a.rpm", "cannot read"),
    ("a.tar.gz", "cannot read")])
def test_a_bad_site_is_refused(tmp_path, name, complaint):
    (tmp_path / "site").mkdir()
    if name:
        (tmp_path / "site" / name).write_text("not a package")
    assert complaint in refused(tmp_path, site=tmp_path / "site")


def test_bad_paths_are_refused(tmp_path):
    run("tar", "-cf", tmp_path / "root.tar", "README.md", cwd=REPO)
    assert "not a directory" in refused(tmp_path, site=tmp_path / "absent")
    assert "must be a saved image" in refused(tmp_path, base="cuda:12")
    assert "not an OCI" in refused(tmp_path, base=tmp_path / "root.tar")


@pytest.mark.parametrize("make", [
    os.mkdir, os.mkfifo, lambda path: path.symlink_to("elsewhere")])
def test_only_a_regular_file_is_replaced(tmp_path, make):
    make(tmp_path / "image")
    before = (tmp_path / "image").lstat()
    made = make_image(tmp_path / "image")
    assert made.returncode and "not a regular file" in made.stdout
    assert (tmp_path / "image").lstat().st_mode == before.st_mode


@pytest.mark.parametrize("fault, complaint", [
    ("incomplete", "libcxi.so.1 => not found"),
    ("doubled", "more than one libfabric")])
def test_a_site_that_would_not_work_is_refused(tmp_path, fault, complaint):
    tree, site = tmp_path / "tree", tmp_path / "site"
    cxi = stand_ins.library(tmp_path / "left-out", "libcxi.so.1")
    stand_ins.library(tree / "opt/a/lib", "libfabric.so.1", cxi)
    if fault == "doubled":
        stand_ins.library(tree / "opt/b/lib", "libfabric.so.1")
    site.mkdir()
    stand_ins.tar(tree, site)
    assert complaint in refused(tmp_path, site=site)
