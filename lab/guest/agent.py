"""Run the host's scripts in a guest. Messages are lines of JSON."""

import binascii
import fcntl
import json
import os
import selectors
import struct
import subprocess
import termios
import time
from typing import Any

HEARTBEAT = 2
CHUNK = 1 << 16


class Agent:
    def __init__(self) -> None:
        device = next(name for name in os.listdir("/dev")
                      if name.startswith("vport") and name.endswith("p1"))
        self.port = os.open(f"/dev/{device}", os.O_RDWR)
        self.writer = open(self.port, "w", closefd=False)
        self.partial = b""
        self.streams: dict[int, tuple[int, str]] = {}  # fd: job, name
        self.terminals: dict[int, int] = {}  # job: fd
        self.selector = selectors.DefaultSelector()
        self.selector.register(self.port, selectors.EVENT_READ, self.obey)

    def send(self, **message: Any) -> None:
        self.writer.write(json.dumps(message) + "\n")
        self.writer.flush()

    def obey(self, port: int) -> None:
        *lines, self.partial = (
            self.partial + os.read(port, CHUNK)).split(b"\n")
        for order in map(json.loads, lines):
            if "script" in order:
                self.start(order["job"], binascii.a2b_base64(order["script"]),
                           order["terminal"])
            elif self.terminals[order["job"]] in self.streams:
                os.write(self.terminals[order["job"]],
                         binascii.a2b_base64(order["keys"]))

    def watch(self, job: int, name: str, ends: tuple[int, int]) -> int:
        """Forward what is written to the second of ends, and return it."""
        ours, theirs = ends
        os.set_blocking(ours, False)
        self.streams[ours] = job, name
        self.selector.register(ours, selectors.EVENT_READ, self.forward)
        return theirs

    def start(self, job: int, script: bytes, size: list[int] | None) -> None:
        path = f"/run/lab-script-{job}"
        with open(path, "wb") as file:
            file.write(script)
        if size:
            ends = os.openpty()
            self.terminals[job] = ends[0]
            stdin = stdout = stderr = self.watch(job, "stdout", ends)
            fcntl.ioctl(stdin, termios.TIOCSWINSZ,
                        struct.pack("4H", size[1], size[0], 0, 0))
        else:
            stdin = os.open(os.devnull, os.O_RDONLY)
            stdout = self.watch(job, "stdout", os.pipe())
            stderr = self.watch(job, "stderr", os.pipe())
        process = subprocess.Popen(
            ["setsid", "--ctty", "bash", path] if size else ["bash", path],
            stdin=stdin, stdout=stdout, stderr=stderr, cwd="/root",
            start_new_session=not size)
        for theirs in {stdin, stdout, stderr}:
            os.close(theirs)
        self.selector.register(
            os.pidfd_open(process.pid), selectors.EVENT_READ,
            lambda pidfd: self.finish(job, process, pidfd))

    def forward(self, fd: int) -> None:
        if fd not in self.streams:
            return
        try:
            data = os.read(fd, CHUNK)
        except BlockingIOError:
            return
        except OSError:  # a terminal's way to say end of file
            data = b""
        if data:
            job, name = self.streams[fd]
            self.send(job=job, stream=name,
                      data=binascii.b2a_base64(data).decode())
        else:
            del self.streams[fd]
            self.selector.unregister(fd)
            os.close(fd)

    def finish(self, job: int, process: "subprocess.Popen[bytes]",
               pidfd: int) -> None:
        """Background children may keep the pipes, so await no end of file."""
        self.selector.unregister(pidfd)
        os.close(pidfd)
        for fd, (owner, _) in list(self.streams.items()):
            if owner == job:
                self.forward(fd)
        status = process.wait()
        self.send(job=job, status=status if status >= 0 else 128 - status)

    def serve(self) -> None:
        due = 0.0
        while True:
            if time.monotonic() >= due:
                self.send()
                due = time.monotonic() + HEARTBEAT
            for key, _ in self.selector.select(HEARTBEAT):
                key.data(key.fd)


if __name__ == "__main__":
    Agent().serve()
