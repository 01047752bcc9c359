"""A target on the rings, and the hosts that tests run against it."""

import contextlib
import os
import struct
import subprocess

from fabrics import way
from peers.nvme import HOST, NQN, PATIENCE
from programs import sanitized, until

OTHER_HOST = f"hostnqn={HOST}.other"


class Ring:
    """A target with a ring listener, and a TCP one to look in by."""

    def __init__(self, serve, name, volumes, more=(), options="", **settings):
        listen, self.environment = way(name)
        self.environment |= settings
        self.target = serve(*volumes, env=self.environment,
                            more=["--listen", listen + options, *more])
        [self.uri] = self.target.ring_uris

    def hosts_environment(self):
        """Without the stand-in's settings that are meant for the target."""
        return {name: value for name, value in self.environment.items()
                if name not in ("STRICT_PINS", "STRICT_GROUPS",
                                "STRICT_FETCH")}

    def command(self, program, *arguments):
        return subprocess.Popen(
            [sanitized() / program, *map(str, arguments)], text=True,
            env=self.hosts_environment(), stderr=subprocess.PIPE)

    def run(self, program, *arguments):
        succeeds(self.command(f"tests/block/{program}", *arguments))

    def operations(self):
        if not self.target.held:
            self.target.controller()
        log = self.target.held[0].log(2, 512).data
        return sum(struct.unpack_from("<Q8xQ", log, 64))

    @contextlib.contextmanager
    def load(self, size="1M", kind="randrw", query=OTHER_HOST):
        """A host that is in mid-I/O, and is killed afterwards."""
        with self.command("slingstone", "perf", f"{self.uri}?{query}",
                          "--rw", kind, "--bs", size, "--depth", 4,
                          "--seconds", 600) as host:
            try:
                until(lambda: self.queues(OTHER_HOST) or host.poll())
                before = self.operations()
                until(lambda: self.operations() > before + 16 or host.poll())
                assert host.poll() is None, host.stderr.read()
                yield host
            finally:
                host.kill()

    def queues(self, query=""):
        return sum(each["num_io_qpairs"] for each in self.target.rpc(
            "nvmf_subsystem_get_controllers", nqn=NQN)
            if each["hostnqn"].endswith(query.partition("=")[2]))

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.target.process.pid}/fd"))


def succeeds(process):
    try:
        complaint = process.communicate(timeout=5 * PATIENCE)[1]
    finally:
        process.kill()
    assert process.returncode == 0, complaint
