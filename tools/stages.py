#!/usr/bin/python3
"""The body of "make test-long": the slow tests, in stages.

A failed stage does not stop the others. Each result is saved as it comes, so
that an interrupted run can be resumed.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from xml.etree import ElementTree

REPO = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Stage:
    paths: list[str]  # below tests/
    options: tuple[str, ...] = ("-m", "long")
    packages: tuple[str, ...] = ()  # groups of tools/install-packages
    on_cxi: bool = False


def nfs(names: str) -> list[str]:
    return [f"nfs/test_{name}.py" for name in names.split()]


def block(names: str) -> list[str]:
    return [f"block/test_{name}.py" for name in names.split()]


DATA = nfs("data backchannel costs mapping mount reconnect observing kerberos")
FAULTS = nfs("faults abandoned")
RULES = nfs("invariants provider")
DEFAULTS = nfs("like_tcp budget")
OUTAGES = nfs("outages")
RAILS = nfs("rails neighbours")
BRANCHES = nfs("branches vnis")
LOADS = nfs("loads pressure resources")
BLOCK_GUESTS = block("agent_guests attach device_guests guest_volumes guests"
                     " verbs_guests")
BLOCK_LATEST = block("secure_guests shared_guests")
CEPH = block("ceph")
BLOCK_REST = sorted(
    {f"block/{path.name}" for path in REPO.glob("tests/block/test_*.py")}
    - {*BLOCK_GUESTS, *BLOCK_LATEST, *CEPH})
GUARD_PARTS = 4
QUICK = ("-m", "not long")
# The debug kernel finds faults of memory and locking, which lie on error paths
# and in teardown. Tests of sizes, costs and tools would only take it longer.
DEBUG = ("--kernel=debug", "-k", "debug", "--patience=1200")
MIXED_PAGES = [("client", "arm64:6.12"), ("server", "6.12:arm64")]

STAGES = {
    "nfs-data": Stage(DATA),
    "nfs-faults": Stage(FAULTS),
    "nfs-rules": Stage(RULES),
    "nfs-defaults": Stage(DEFAULTS),
    "nfs-outages": Stage(OUTAGES),
    "nfs-rails": Stage(RAILS),
    "nfs-branches": Stage(BRANCHES),
    "nfs-loads": Stage(LOADS),
    "nfs-sites": Stage(nfs("deploying kernels new_nfsd")),
    "nfs-latest": Stage(nfs("kernels mapping new_nfsd"),
                        ("--kernel=latest", "-k", "not localio")),
    "nfs-small": Stage(nfs("deploying new_nfsd"),
                       ("--kernel=small", "-k", "flexfiles or localio")),
    **{f"arm64-{role}": Stage(nfs("kernels"), (f"--kernel={pair}",))
       for role, pair in MIXED_PAGES},
    "arm64-budget": Stage(nfs("budget"), (*QUICK, "--kernel=6.12:arm64")),
    **{f"cxi-arm64-{role}": Stage(nfs("kernels"), (
        f"--kernel={pair}", "-k", "sweep or large"), on_cxi=True)
       for role, pair in MIXED_PAGES},
    "nfs-tools": Stage(["operating"]),
    "nfs-6.1": Stage(["nfs"], (*QUICK, "--kernel=6.1", "-k", "6.1")),
    **{f"guards-{part}": Stage(nfs("guards"), (
        "-m", "long", f"--part={part}/{GUARD_PARTS}"))
       for part in range(1, GUARD_PARTS + 1)},
    "debug-faults": Stage(FAULTS, DEBUG),
    "debug-errors": Stage(nfs("bad_input reconnect mount"), DEBUG),
    "debug-rules": Stage(RULES, DEBUG),
    "debug-defaults": Stage(DEFAULTS, (*DEBUG, *QUICK)),
    "debug-outages": Stage(OUTAGES, DEBUG),
    "debug-branches": Stage(BRANCHES, DEBUG),
    "cxi-quick": Stage(["nfs"], (*QUICK, "-k", "6.12"), on_cxi=True),
    "cxi-data": Stage(DATA, on_cxi=True),
    "cxi-faults": Stage(FAULTS, on_cxi=True),
    "cxi-rules": Stage(RULES, on_cxi=True),
    "cxi-defaults": Stage(DEFAULTS, on_cxi=True),
    "cxi-outages": Stage(OUTAGES, on_cxi=True),
    "cxi-rails": Stage(RAILS, on_cxi=True),
    "cxi-branches": Stage(BRANCHES, on_cxi=True),
    "cxi-loads": Stage(LOADS, on_cxi=True),
    "cxi-tools": Stage(["operating"], on_cxi=True),
    "lab": Stage(nfs("lab wire arm64")),
    "block": Stage(BLOCK_REST),
    "block-guests": Stage(BLOCK_GUESTS),
    "block-latest": Stage(BLOCK_LATEST),
    "block-6.1": Stage(["block"], (*QUICK, "--kernel=6.1", "-k", "6.1")),
    "ceph": Stage(CEPH, packages=("ceph",)),
    "packages": Stage(["packaging"]),
    "image": Stage(["image"], packages=("image", "containers")),
}


@dataclass(frozen=True)
class Result:
    verdict: str  # passed, FAILED or skipped
    detail: str
    minutes: float = 0


def sources_digest() -> str:
    """A result holds only for the sources that it was got on."""
    names = subprocess.run(
        ["git", "ls-files", "-z", "--cached", "--others",
         "--exclude-standard"],
        cwd=REPO, capture_output=True, text=True, check=True).stdout
    digest = hashlib.sha256()
    for name in sorted(names.split("\0")):
        if (REPO / name).is_file():
            digest.update(name.encode() + (REPO / name).read_bytes())
    return digest.hexdigest()


def summarise(report: Path) -> str:
    if not report.exists():
        return "pytest gave no report"
    totals = ElementTree.parse(report).getroot()[0].attrib
    failed = int(totals["failures"]) + int(totals["errors"])
    skipped = int(totals["skipped"])
    passed = int(totals["tests"]) - failed - skipped
    return f"{passed} passed, {failed} failed, {skipped} skipped"


def run_stage(stage: Stage, args: argparse.Namespace, report: Path) -> Result:
    provider = []
    if stage.on_cxi:
        if not args.kfabric or not args.cxi:
            return Result("skipped", "needs KFABRIC_DIR and CXI_DIR")
        provider = ["--provider=cxi", f"--kfabric={args.kfabric}",
                    f"--cxi={args.cxi}"]
    if subprocess.run([REPO / "tools/install-packages", "build", "lab", "test",
                       *stage.packages]).returncode:
        return Result("FAILED", "its packages did not install")

    report.unlink(missing_ok=True)
    started = time.monotonic()
    status = subprocess.run(
        [sys.executable, "-m", "pytest", f"--junitxml={report}", *provider,
         *stage.options, *(f"tests/{path}" for path in stage.paths)],
        cwd=REPO).returncode
    return Result("FAILED" if status else "passed", summarise(report),
                  (time.monotonic() - started) / 60)


def parse_arguments() -> argparse.Namespace:
    def folder(text: str) -> Path:
        return Path(text).expanduser().resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE",
                        help="default: all of " + ", ".join(STAGES))
    parser.add_argument("--resume", action="store_true",
                        help="leave out what has passed on these sources")
    parser.add_argument("--kfabric", type=folder, metavar="DIR")
    parser.add_argument("--cxi", type=folder, metavar="DIR")
    parser.add_argument("--results", type=folder, metavar="DIR",
                        default=REPO / "build/stages")
    args = parser.parse_args()
    for name in args.stages:
        if name not in STAGES:
            parser.error(f"no stage is named {name}; there are "
                         + ", ".join(STAGES))
    return args


def main() -> int:
    args = parse_arguments()
    args.results.mkdir(parents=True, exist_ok=True)
    sources = sources_digest()[:12]
    results = {}
    for name in args.stages or STAGES:
        saved = args.results / f"{name}-{sources}.json"
        if args.resume and saved.exists():
            results[name] = Result(**json.loads(saved.read_text()))
            if results[name].verdict == "passed":
                continue
        print(f"== stage {name}", flush=True)
        results[name] = run_stage(STAGES[name], args,
                                  args.results / f"{name}.xml")
        saved.write_text(json.dumps(asdict(results[name])))

    print(f"\n{'Stage':16}{'Result':9}{'Minutes':>7}")
    for name, result in results.items():
        print(f"{name:16}{result.verdict:9}{result.minutes:7.1f}"
              f"  {result.detail}")
    return any(result.verdict == "FAILED" for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
