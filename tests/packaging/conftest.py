"""Packages, built once, and clean roots to install them in."""

import os
import shutil
from pathlib import Path

import pytest

from labkit.chroot import clean_node
from labkit.host import REPO, require_packages, run
from labkit.kernels import kernel_named


@pytest.fixture(scope="session")
def node_kernel():
    require_packages("lab")
    return kernel_named("6.12")


def packages(kind, folders, *settings):
    """PACKAGES=DIR in the environment tests some that were built earlier."""
    folder = Path(os.environ.get("PACKAGES") or folders.mktemp(kind))
    if not any(folder.glob(f"*.{kind}")):
        run("make", "-C", REPO, kind, f"DIST_OUT={folder}", *settings)
    return folder


@pytest.fixture(scope="session")
def debs(tmp_path_factory):
    return packages("deb", tmp_path_factory)


@pytest.fixture(scope="session")
def rpms(tmp_path_factory, node_kernel):
    return packages(
        "rpm", tmp_path_factory, "RPM_OPTIONS=--with kmod --with soft"
        f" --define 'kernel_release {node_kernel.release}'"
        f" --define 'kdir {node_kernel.headers}'")


@pytest.fixture(scope="session")
def next_release(tmp_path_factory):
    """The DKMS packages of today's source, under a later version."""
    folder = tmp_path_factory.mktemp("next")
    version = run(REPO / "tools/version").strip()
    run("make", "-C", REPO, "dist", f"DIST_OUT={folder}")
    run("tar", "-xf", folder / f"slingstone-{version}.tar.gz", "-C", folder)
    source = folder / f"slingstone-{version}"
    for name in "meson.build", "debian/changelog", "packaging/slingstone.spec":
        file = source / name
        file.write_text(file.read_text().replace(version, "99.0.0", 1))
    require_packages("deb", "rpm")
    for kind, *options in [("deb", "--build=all"),
                           ("rpm", "--nodeps", "--without=tools")]:
        run(source / "tools/make-dist", kind, folder / "packages", *options)
    return folder / "packages"


@pytest.fixture(scope="session")
def roots(tmp_path_factory):
    """Each is large, so none outlives the tests."""
    if os.geteuid():
        pytest.skip("installing packages in a chroot needs root")
    folder = tmp_path_factory.mktemp("roots")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def node(request, roots, node_kernel):
    # Kbuild would take brackets in a path for a pattern.
    name = request.node.name.replace("[", "-").rstrip("]")
    return clean_node(node_kernel, roots / name)


@pytest.fixture(scope="session")
def trial_node(roots, node_kernel, debs):
    """With every Debian package, kfi_soft among them. Tests take copies."""
    node = clean_node(node_kernel, roots / "trial")
    shutil.copytree(debs, node.root / "packages")
    node.run("apt-get -y install /packages/*.deb")
    return node
