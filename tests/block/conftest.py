import contextlib

import pytest

from peers.nvme import NQN
from programs import Target
from ring_target import Ring
from peers.sma import Agent, Storage


def starter(kind, folder):
    """Starts targets, each of which must later exit cleanly, with no leak."""
    with contextlib.ExitStack() as stack:
        def start(*arguments, **options):
            target = kind(folder, *arguments, **options)
            stack.callback(target.stop)
            return target
        yield start


@pytest.fixture
def start(tmp_path):
    yield from starter(Target, tmp_path)


@pytest.fixture
def serve(start):
    def serve(*volumes, more=(), **options):
        return start("--nqn", NQN, "--listen", "tcp://127.0.0.1:0", *more,
                     *(f"--volume={volume}" for volume in volumes), **options)
    return serve


@pytest.fixture
def target(serve):
    return serve("mem:16M")


@pytest.fixture
def ring(serve):
    return lambda name, *volumes, **options: Ring(
        serve, name, volumes or ["mem:4M"], **options)


@pytest.fixture
def start_agent(tmp_path):
    yield from starter(Agent, tmp_path)


@pytest.fixture
def agent(start_agent):
    return start_agent()


@pytest.fixture(scope="session")
def storage(tmp_path_factory):
    """The far end of the agent's volumes."""
    node = Storage(tmp_path_factory.mktemp("storage"))
    yield node
    node.stop()
