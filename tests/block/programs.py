"""Building and running the product, with ASan and UBSan."""

import fcntl
import functools
import json
import os
import re
import selectors
import shlex
import signal
import socket
import subprocess
import time
from pathlib import Path

from peers.nvme import NQN, PATIENCE, Controller

REPO = Path(__file__).resolve().parents[2]
SANITIZE = "-fsanitize=address,undefined"
SANITIZER_STATUS = 99
os.environ["ASAN_OPTIONS"] = os.environ["UBSAN_OPTIONS"] = (
    f"exitcode={SANITIZER_STATUS}")


def _build(folder, *options, **environment):
    if built := os.environ.get("SLINGSTONE_BUILD"):
        return Path(built)  # cross-built, for a guest that has no compiler
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "tests.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another worker may want it too
        if not (folder / "build.ninja").exists():
            subprocess.run(["meson", "setup", folder, *options], cwd=REPO,
                           env=os.environ | environment, check=True)
        subprocess.run(["ninja", "-C", folder], check=True)
    return folder


@functools.cache
def sanitized():
    return _build(REPO / "build/sanitized", "-Dtests=true", "-Drdma=enabled",
                  "-Dofi=enabled", "-Dsma=enabled",
                  "-Dwerror=true", "-Db_lundef=false", "-Doptimization=1",
                  f"-Dc_args={SANITIZE},fuzzer-no-link"
                  " -fno-sanitize-recover=all",
                  f"-Dc_link_args={SANITIZE}", CC="clang")


@functools.cache
def released():
    """As users build it: for what sanitizers would distort."""
    return _build(REPO / "build")


@functools.cache
def bare():
    return _build(REPO / "build/bare", "-Dauto_features=disabled",
                  "-Dwerror=true", "-Dbuildtype=plain")


# The dynamic linker saves the vector registers on the stack when it binds a
# call. This has it bind every call anew, and memcpy() use the widest of them.
SPILLING = {"LD_BIND_NOT": "1",
            "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-Prefer_No_AVX512"}


def slingstone(*arguments, status=0, **options):
    options.setdefault("text", "input" not in options)
    done = subprocess.run([sanitized() / "slingstone", *map(str, arguments)],
                          capture_output=True, timeout=5 * PATIENCE, **options)
    assert done.returncode == status, done.stderr
    return done


def refusal(*arguments, status=1, **options):
    """The one line with which a command fails."""
    [line] = slingstone(*arguments, status=status,
                        **options).stderr.splitlines()
    return line


def readable(files, seconds):
    """A long run has descriptors that are too high for select()."""
    with selectors.PollSelector() as selector:
        for file in files:
            selector.register(file, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(seconds)]


def until(condition, patience=PATIENCE, pause=0.01):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return value


class RpcError(Exception):
    pass


class Target:
    """A running `slingstone serve`, which has an RPC socket as well."""

    def __init__(self, folder, *arguments, build=sanitized, **options):
        self.folder, self.log_path = folder, folder / "target.log"
        self.held = []
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [build() / "slingstone", "serve", "--rpc", "rpc.sock",
                 *map(str, arguments)], cwd=folder, stdout=log, stderr=log,
                **options)
        until(lambda: "taking JSON-RPC" in self.log
              or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.ports = [int(port) for port in re.findall(r" -s (\d+)", self.log)]
        self.port = self.ports[0] if self.ports else None
        self.uri = f"tcp://127.0.0.1:{self.port}/{NQN}"
        self.ring_uris = [shlex.split(line)[2] for line in self.log.split("\n")
                          if line.startswith("slingstone attach ")]

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def controller(self, **options):
        self.held.append(Controller(self.port, **options))
        return self.held[-1]

    def rpc_socket(self):
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(PATIENCE)
        folder = os.open(self.folder, os.O_PATH)  # its path may be too long
        client.connect(f"/proc/self/fd/{folder}/rpc.sock")
        os.close(folder)
        return client

    def rpc(self, method, **params):
        with self.rpc_socket() as client:
            client.sendall(json.dumps({"jsonrpc": "2.0", "id": 1,
                                       "method": method,
                                       "params": params}).encode())
            answer = json.loads(client.makefile("rb").readline())
        if "error" in answer:
            raise RpcError(answer["error"]["message"])
        return answer["result"]

    def configuration(self):
        volumes = [{name: value for name, value in volume.items()
                    if not name.startswith("health")}
                   for volume in self.rpc("bdev_get_bdevs")]
        return volumes, self.rpc("nvmf_get_subsystems")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self, how=signal.SIGTERM):
        if self.process.returncode is None:
            self.process.send_signal(how)
            try:
                assert self.process.wait(PATIENCE) == 0, self.log
            finally:
                self.kill()
