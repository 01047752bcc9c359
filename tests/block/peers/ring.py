"""Hosts for the rings that share no code with the product, and can misbehave.

They follow docs/internals/ring-format.md.
"""

import mmap
import os
import random
import socket
import struct

from peers import nvme
from programs import until

MAGIC, MIB = b"SLNGRING", 1 << 20
ON_SOCKET, FRAME = 1, 64 + 4096
CHANNEL = 44 << 10
DOORBELL, RELEASED, CLAIM, CLAIMANT = 0, 8, 128, 136
ANSWERED, GRANTED, CLOSED = 256, 264, 272
COMMANDS, RECORDS, ADMIN_DATA = 4096, 20480, 36864
MARK = 16  # of a command


def entry(generation, *arguments, **fields):
    command = nvme.command(*arguments, **fields)
    return command[:8] + struct.pack("<Q", generation) + command[16:]


def status_of(record):
    return struct.unpack_from("<H", record, 14)[0] >> 1 & 0x7ff


class Window:
    def __init__(self, path):
        descriptor = os.open(path, os.O_RDWR)
        self.memory = mmap.mmap(descriptor, 0)
        os.close(descriptor)
        self.words = memoryview(self.memory).cast("Q")
        size = self.words[2]
        self.lanes = max(min(size // (9 * MIB), 64), 1)
        self.start = -(-(4096 + 2 * self.lanes * CHANNEL) // MIB) * MIB
        self.lane = (size - self.start) // self.lanes // MIB * MIB

    def controller(self, lane=0, depth=32, **identity):
        admin = Channel(self, 2 * lane, **identity)
        number = admin.connect(0, 32, 0xffff)
        assert admin.call(nvme.FABRICS, 0, [0, nvme.CC, 0x460001]) == 0
        until(lambda: admin.call(nvme.FABRICS, 4, [0, nvme.CSTS]) == 0
              and admin.result & 1)
        io = Channel(self, 2 * lane + 1, **identity)
        io.connect(1, depth, number)
        return admin, io


class Channel:
    """Claimed as if from another machine."""

    def __init__(self, window, index, machine=1, boot=1):
        self.window, self.memory = window, window.memory
        self.at, self.sent, self.heard = 4096 + index * CHANNEL, 0, 0
        self.data, self.size = (
            (window.start + index // 2 * window.lane, window.lane)
            if index % 2 else (self.at + ADMIN_DATA, 8192))
        self.generation = random.getrandbits(62) | 1
        struct.pack_into("<3Q", self.memory, self.at + CLAIMANT, machine,
                         boot, 1)
        self[CLAIM] = self.generation
        until(lambda: self[ANSWERED] == self.generation)

    def __getitem__(self, field):
        return self.window.words[(self.at + field) // 8]

    def __setitem__(self, field, value):
        self.window.words[(self.at + field) // 8] = value

    def put(self, raw):
        at = self.at + COMMANDS + self.sent % 256 * 64
        self.memory[at:at + 64] = raw
        self.sent += 1

    def ring(self):
        self[DOORBELL] = self.generation + self.sent

    def call(self, *arguments, data=b"", **fields):
        self.memory[self.data:self.data + len(data)] = data
        fields.setdefault("length", len(data))
        self.put(entry(self.generation, *arguments, **fields))
        self.ring()
        place = RECORDS + self.heard % 256 * 64
        self.heard += 1
        until(lambda: self[place + 56] == self.heard)
        assert self[place + 16] == self.generation
        self.result = self[place]
        return status_of(self.memory[self.at + place:self.at + place + 16])

    def connect(self, queue, depth, controller):
        assert self.call(nvme.FABRICS, 1, [queue << 16, depth - 1],
                         data=nvme.connect_data(controller=controller)) == 0
        return self.result & 0xffff

    def await_close(self):
        until(lambda: self[CLOSED] == self.generation)


def greeting(version=1, flags=0, generation=7, terms=bytes(16), provider=b"",
             address=b""):
    return struct.pack("<8sIIQ16sI20x64s896x1024s", MAGIC, version, flags,
                       generation, terms, len(address), provider, address)


class Socket(nvme.Wire):
    """An ofi:// connection, as far as it goes without a fabric."""

    def __init__(self, port):
        super().__init__(socket.create_connection(("127.0.0.1", port)))
        self.offer = self.take(2048)
        assert self.offer[:12] == MAGIC + struct.pack("<I", 1)

    def greet(self, **fields):
        """Returns the refusal, which is empty if there is none."""
        self.send(greeting(**fields))
        return self.take(2048)[128:1024].rstrip(b"\0").decode()

    def put(self, *arguments, data=b"", generation=7, **fields):
        fields = {"length": len(data), "sgl": nvme.IN_CAPSULE} | fields
        self.send((entry(generation, *arguments, **fields)
                   + data).ljust(FRAME, b"\0"))

    def call(self, *arguments, **fields):
        self.put(*arguments, **fields)
        return status_of(self.take(FRAME))
