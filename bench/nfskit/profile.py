"""Whose code a guest's CPU runs, by perf's timer."""

from collections import Counter

from labkit.cluster import Cluster

from .throughput import FIO_LOADS

OURS = "rpcrdma_kfi", "xprtrdma_kfi", "svcrdma_kfi"
IDLE = {"pv_native_safe_halt", "native_safe_halt", "default_idle"}

Profile = Counter[tuple[str, str]]  # samples by module and function


def _parse(report: str) -> Profile:
    profile: Profile = Counter()
    for line in report.splitlines():
        fields = [field.strip() for field in line.split(";")]
        if len(fields) == 3 and fields[0].isdigit():
            function = fields[2].partition(" ")[2]
            if function not in IDLE:
                profile[fields[1].strip("[]"), function] += int(fields[0])
    return profile


def take(cluster: Cluster, load: str, seconds: int) -> dict[str, Profile]:
    """Each guest's, without its idle time."""
    pattern, size, depth = FIO_LOADS[load]
    work = cluster.client.start(
        f"exec fio --name=load --filename=/mnt/file --direct=1 --rw={pattern}"
        f" --ioengine=libaio --bs={size} --iodepth={depth} --thread"
        " --time_based --runtime=3600".encode())
    cluster.run(cluster.client, "sleep 3")
    for job in [guest.start(
            b"perf record -q -a -e cpu-clock -F 300 -B -N --no-bpf-event"
            b" -o /tmp/profile sleep %d" % seconds)
            for guest in cluster.guests.values()]:
        cluster.finish(job, 600)
    cluster.run(cluster.client, "pkill -x fio")
    cluster.finish(work, 600)
    return {name: _parse(cluster.run(
        guest, "perf report -i /tmp/profile --stdio -F sample,dso,sym -t ';'"))
        for name, guest in cluster.guests.items()}


def share(profile: Profile, *modules: str) -> str:
    samples = sum(count for (module, _), count in profile.items()
                  if module in modules)
    return f"{samples / profile.total():.1%}"
