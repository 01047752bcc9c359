"""Tables in Markdown, so that they can go into the docs or a mail."""

import statistics
from pathlib import Path
from typing import Iterable, Sequence

from .throughput import FIO_LOADS, LOADS, Samples, ratios


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("", "| " + " | ".join(titles) + " |", "|---" * len(titles) + "|",
          *("| " + " | ".join(row) + " |" for row in rows), sep="\n",
          flush=True)


def spread(runs: Sequence[float], digits: int = 0) -> str:
    return (f"{statistics.median(runs):.{digits}f}"
            f" ({min(runs):.{digits}f}-{max(runs):.{digits}f})")


def three_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def throughput(samples: Samples, names: Sequence[str]) -> None:
    """The ratios are of the first subject to each other."""
    ours, *others = names
    columns = [ratios(samples, ours, other) for other in others]
    rows = [[load, *(spread(samples.rates[load, name]) for name in names),
             *(f"{column[number]:.2f}" for column in columns)]
            for number, load in enumerate(LOADS)]
    if others:
        rows.append(["geometric mean", *[""] * len(names),
                     *(f"{statistics.geometric_mean(column):.2f}"
                       for column in columns)])
    over = " ÷ " if "/" in "".join(names) else "/"
    table(["Median (lowest-highest)", *names,
           *(ours + over + other for other in others)], rows)

    sides = {"client": samples.client_cpu}
    if samples.server_cpu:
        sides["server"] = samples.server_cpu
    table(["CPU seconds per GiB: " + ", ".join(sides), *names],
          ([load.rpartition(",")[0],
            *(", ".join(three_digits(statistics.median(side[load, name]))
                        for side in sides.values()) for name in names)]
           for load in FIO_LOADS))


def chart(samples: Samples, names: Sequence[str], path: Path) -> None:
    """Each subject as a share of the last one's median."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="tight")
    axes, height = figure.subplots(), 0.8 / len(names)
    for place, name in enumerate(names):
        axes.barh([row + place * height for row in range(len(LOADS))],
                  ratios(samples, name, names[-1]), height, label=name)
    axes.set_yticks([row + 0.4 - height / 2 for row in range(len(LOADS))],
                    [load.rpartition(",")[0] for load in LOADS])
    axes.invert_yaxis()
    axes.set_xlabel(f"speed, where {names[-1]} is 1")
    axes.legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
