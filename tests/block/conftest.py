import contextlib

import pytest

from nvme_peer import NQN
from programs import Target


@pytest.fixture
def start(tmp_path):
    """Starts targets, each of which must later exit cleanly, with no leak."""
    with contextlib.ExitStack() as stack:
        def start(*arguments, **options):
            target = Target(tmp_path, *arguments, **options)
            stack.callback(target.stop)
            return target
        yield start


@pytest.fixture
def serve(start):
    def serve(*volumes, more=(), **options):
        return start("--nqn", NQN, "--listen", "tcp://127.0.0.1:0", *more,
                     *(f"--volume={volume}" for volume in volumes), **options)
    return serve


@pytest.fixture
def target(serve):
    return serve("mem:16M")
