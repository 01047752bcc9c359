"""The rate of the host's time-stamp counter, which emulated guests share.

Linux measures that rate at boot against a timer that wraps every 55 ms. If a
busy host pauses QEMU for that long, the guest misses a lap, and its clock then
runs many times too slowly. So the lab tells it the rate.
"""

import ctypes
import functools
import time
from pathlib import Path
from typing import Callable

from .host import cached, digest, run

SOURCE = "unsigned long ticks(void) { return __builtin_ia32_rdtsc(); }"
INTERVAL = 0.05  # seconds
TRIES = 100


def _build(folder: Path) -> None:
    run("gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "ticks.so",
        stdin=SOURCE)


def _reading(ticks: Callable[[], int]) -> tuple[int, int]:
    """The counter and the nanosecond, from the try that was delayed least."""
    tries = [(ticks(), time.monotonic_ns(), ticks()) for _ in range(TRIES)]
    before, now, _ = min(tries, key=lambda each: abs(each[2] - each[0]))
    return before, now


@functools.cache
def counter_khz() -> int:
    folder = cached(f"ticks-{digest(SOURCE)}",
                    "building a reader of the CPU's counter", _build)
    ticks = ctypes.CDLL(str(folder / "ticks.so")).ticks
    ticks.restype = ctypes.c_ulong
    first, started = _reading(ticks)
    time.sleep(INTERVAL)
    last, ended = _reading(ticks)
    return (last - first) * 1_000_000 // (ended - started)
