"""One pair of guests per kernel, shared by tests until one of them fails."""

import contextlib
import shutil
import signal
from pathlib import Path

import pytest

from labkit import provider as providers
from labkit.cluster import Options, boot
from rig import Rig

PASSED = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--kernel", action="append",
                     help="as for lab/lab, and repeatable; default: 6.12")
    providers.add_options(parser.addoption)
    parser.addoption("--patience", type=float, default=300,
                     help="seconds for which a guest's script may run")
    parser.addoption("--part", default="1/1", metavar="K/N",
                     help="run only the Kth of every N selected tests")


def pytest_configure():
    """A background job may ignore these, and children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        metafunc.parametrize(
            "kernel", metafunc.config.getoption("kernel") or ["6.12"],
            scope="session")


def kernel_of(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters.get("kernel", "")


def pytest_itemcollected(item):
    """With several workers, one runs all the tests that have guests."""
    has_guests = kernel_of(item) or item.path.parent.name == "nfs"
    item.add_marker(pytest.mark.xdist_group("lab" if has_guests else "host"))


def boots_its_own(item):
    return "guests" in item.fixturenames and "rig" not in item.fixturenames


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Boot each kernel's shared guests once."""
    part, parts = map(int, config.getoption("part").split("/"))
    items[:] = items[part - 1::parts]
    items.sort(key=lambda item: (
        kernel_of(item), boots_its_own(item), item.location[:2]))


def pytest_runtest_setup(item):
    for mark in item.iter_markers("only_on"):
        name, reason = mark.args
        if name != item.config.getoption("provider"):
            pytest.skip(f"needs --provider={name}: {reason}")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.when == "call":
        item.stash[PASSED] = report.passed


class Guests:
    def __init__(self, share, provider, patience):
        self.share, self.provider, self.patience = share, provider, patience
        self.window = share.with_name("window")
        with self.window.open("wb") as window:
            window.truncate(64 << 20)
        self.stack = contextlib.ExitStack()
        self.rig = self.kernel = None

    def running(self, kernel, outages=False, cpus=2, **options):
        if self.kernel != kernel or outages:
            self.close()
            self.rig = Rig(self.stack.enter_context(boot(Options(
                kernel, provider=self.provider, share=self.share, cpus=cpus,
                window=self.window, outages=outages, **options))),
                self.patience, self.provider)
            self.kernel = kernel
        return self.rig

    def close(self):
        """Looks for what any test on these guests has left behind."""
        was_running, self.kernel = self.kernel, None
        with self.stack:
            if was_running:
                self.rig.unload_and_check()

    def discard(self):
        """Power off at once: the guests may be past answering."""
        self.kernel = None
        self.stack.__exit__(RuntimeError, RuntimeError(), None)


@pytest.fixture(scope="session")
def guests(request, tmp_path_factory):
    provider = providers.chosen(request.config.option)
    if provider.obstacle:
        pytest.skip(provider.obstacle)
    share = tmp_path_factory.mktemp("lab") / "share"
    shutil.copytree(Path(__file__).parent / "nfs/guest", share)
    guests = Guests(share, provider, request.config.getoption("patience"))
    with contextlib.closing(guests):
        yield guests


def lend(request, guests, rig, reuse):
    reusable = False
    yield rig
    try:
        if not request.node.stash.get(PASSED, False):
            print(rig.consoles())
        elif reuse:
            rig.reset()
            reusable = True
        else:
            rig.check_kernels()
    finally:
        if not reusable:
            guests.discard()


@pytest.fixture
def rig(request, guests, kernel):
    yield from lend(request, guests, guests.running(kernel), True)


@pytest.fixture
def own_rig(request, guests, kernel):
    """New guests that can lose power, and that no later test gets."""
    yield from lend(request, guests, guests.running(kernel, True), False)


@pytest.fixture
def wide_rig(request, guests, kernel):
    """The same, with four CPUs each."""
    yield from lend(request, guests, guests.running(kernel, True, 4), False)


@pytest.fixture
def twin_rig(request, guests, kernel):
    """The same again, with two NICs on one subnet, each near two CPUs."""
    yield from lend(request, guests,
                    guests.running(kernel, True, 4, nics=2), False)


@pytest.fixture
def poisoned_rig(request, guests, kernel):
    """Like own_rig, but what the kernel fails to initialise is not zero."""
    yield from lend(request, guests, guests.running(kernel, True, poison=True),
                    False)
