"""Rates, and CPU for each GiB, of several mounts in turn."""

import json
import shlex
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Sequence

from labkit.host import progress

from .subjects import Shell, Subject

GIB = 1 << 30
FIO_LOADS = {
    "1 MiB read, depth 4, MiB/s": ("read", "1m", 4),
    "1 MiB write, depth 4, MiB/s": ("write", "1m", 4),
    "4 KiB random read, depth 1, IOPS": ("randread", "4k", 1),
    "4 KiB random read, depth 16, IOPS": ("randread", "4k", 16),
    "4 KiB random write, depth 1, IOPS": ("randwrite", "4k", 1),
    "4 KiB random write, depth 16, IOPS": ("randwrite", "4k", 16),
}
FILE_LOADS = [f"{action} of 1 KiB files, a second"
              for action in ("create", "stat", "unlink")]
LOADS = [*FIO_LOADS, *FILE_LOADS]
# With a tickless kernel idle time is exact, where busy time is only sampled.
CLOCKS = "cat /proc/uptime"

Series = dict[tuple[str, str], list[float]]  # by load and subject


def _series() -> Series:
    return defaultdict(list)


@dataclass
class Samples:
    rates: Series = field(default_factory=_series)
    client_cpu: Series = field(default_factory=_series)
    server_cpu: Series = field(default_factory=_series)


def busy_seconds(before: str, after: str, cpus: int = 1) -> float:
    (start, idle), (end, more_idle) = (
        map(float, clocks.split()) for clocks in (before, after))
    return (end - start) * cpus - (more_idle - idle)


def fio(client: Shell, folder: str, options: str) -> tuple[Any, float]:
    """Its report, and the client's CPU seconds while the I/O ran."""
    cpus, before, after, report = client(f"""
        notes=$(mktemp -d); trap 'rm -r "$notes"' EXIT
        ln -s {shlex.quote(folder)} "$notes/folder"; cd "$notes"
        fio --name=load --directory=folder/ --direct=1 --ioengine=libaio \\
            --exec_prerun='{CLOCKS}' --exec_postrun='{CLOCKS}' --thread \\
            --output-format=json --output=report {options} >/dev/null
        getconf _NPROCESSORS_ONLN
        cat load.prerun.txt load.postrun.txt
        sed -n '/^{{/,$p' report""").split("\n", 3)
    job, = json.loads(report)["jobs"]
    return job, busy_seconds(before, after, int(cpus))


def measure_io(subject: Subject, load: str, seconds: int,
               samples: Samples) -> None:
    pattern, size, depth = FIO_LOADS[load]
    before = subject.server(CLOCKS) if subject.server else ""
    job, busy = fio(subject.client, subject.folder,
                    f"--filename=file --rw={pattern} --bs={size}"
                    f" --iodepth={depth} --time_based --runtime={seconds}")
    done = job["read" if "read" in pattern else "write"]
    key, gib = (load, subject.name), done["io_bytes"] / GIB
    samples.rates[key].append(done["iops"])
    samples.client_cpu[key].append(busy / gib)
    if subject.server:
        samples.server_cpu[key].append(
            busy_seconds(before, subject.server(CLOCKS)) / gib)


def measure_files(subject: Subject, seconds: int, samples: Samples) -> None:
    code = Path(__file__).with_name("small_files.py").read_text()
    rates = subject.client(shlex.join(
        ["python3", "-ISc", code, subject.folder, str(seconds)]))
    for load, rate in zip(FILE_LOADS, rates.split()):
        samples.rates[load, subject.name].append(float(rate))


def collect(subjects: Sequence[Subject], rounds: int, seconds: int) -> Samples:
    """A short round first, to fill caches and pools, which is not counted."""
    for number in range(rounds + 1):
        progress(f"round {number} of {rounds}")
        if number < 2:
            samples = Samples()
        length = seconds if number else 1
        for load in FIO_LOADS:
            for subject in subjects:
                measure_io(subject, load, length, samples)
        for subject in subjects:
            measure_files(subject, length, samples)
    return samples


def ratios(samples: Samples, ours: str, theirs: str) -> list[float]:
    return [statistics.median(samples.rates[load, ours])
            / statistics.median(samples.rates[load, theirs]) for load in LOADS]
