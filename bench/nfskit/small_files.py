"""Runs on the client: small_files.py FOLDER SECONDS prints three rates."""

import ctypes
import itertools
import os
import sys
import time
from typing import Callable, Iterable

AT_FDCWD, AT_STATX_FORCE_SYNC, STATX_BASIC_STATS = -100, 0x2000, 0x7ff
LIBC = ctypes.CDLL(None, use_errno=True)
RESULT = ctypes.create_string_buffer(256)
names: list[bytes] = []


def create(name: bytes) -> None:
    file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    os.write(file, bytes(1024))
    os.close(file)
    names.append(name)


def stat(name: bytes) -> None:
    """Asks the server, whatever the client has cached."""
    if LIBC.statx(AT_FDCWD, name, AT_STATX_FORCE_SYNC, STATX_BASIC_STATS,
                  RESULT):
        raise OSError(ctypes.get_errno(), "statx failed", name)


def rate(action: Callable[[bytes], None], files: Iterable[bytes],
         seconds: float) -> float:
    count, started = 0, time.monotonic()
    for name in files:
        action(name)
        count += 1
        if time.monotonic() - started > seconds:
            break
    return count / (time.monotonic() - started)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    limit = float(sys.argv[2])
    print(rate(create, (b"%d" % number for number in itertools.count()),
               limit),
          rate(stat, itertools.cycle(names), limit),
          rate(os.unlink, names, float("inf")))
