"""An NVMe/TCP host that shares no code with the product, and can misbehave."""

import socket
import struct
from dataclasses import dataclass

NQN = "nqn.2026-01.org.example:disk"
HOST = "nqn.2026-01.org.example:host"
DISCOVERY = "nqn.2014-08.org.nvmexpress.discovery"

IC_REQ, IC_RESP, H2C_TERM, C2H_TERM, CAPSULE, RESPONSE, H2C, C2H = range(8)
R2T = 9
HDGST, DDGST, LAST, SUCCESS = 1, 2, 4, 8
FLUSH, WRITE, READ, WRITE_ZEROES, DSM = 0, 1, 2, 8, 9
COMPARE, VERIFY, COPY = 5, 0x0c, 0x19
GET_LOG, IDENTIFY, ABORT, SET_FEATURES, GET_FEATURES = 2, 6, 8, 9, 10
AER, KEEP_ALIVE, FABRICS = 0x0c, 0x18, 0x7f
CAP, CC, CSTS = 0, 0x14, 0x1c
IN_CAPSULE, TRANSPORT = 0x01, 0x5a
ALL = 0xffffffff
PATIENCE = 60


def _crc_entry(value):
    for _ in range(8):
        value = value >> 1 ^ (0x82f63b78 if value & 1 else 0)
    return value


CRC_TABLE = [_crc_entry(byte) for byte in range(256)]


def digest(data):
    crc = ALL
    for byte in data:
        crc = crc >> 8 ^ CRC_TABLE[(crc ^ byte) & 0xff]
    return struct.pack("<I", crc ^ ALL)


def pdu(kind, fields, data=b"", flags=0, digests=0, padding=0):
    if not data:
        digests &= ~DDGST
    length = 8 + len(fields)
    offset = length + 4 * (digests & HDGST) + padding
    header = struct.pack(
        "<BBBBI", kind, flags | digests, length, offset if data else 0,
        offset + len(data) + (4 if digests & DDGST else 0)) + fields
    return (header + (digest(header) if digests & HDGST else b"")
            + bytes(padding) + data
            + (digest(data) if digests & DDGST else b""))


def greeting(kind=IC_REQ, version=0, alignment=0, digests=0, limit=0):
    return pdu(kind, struct.pack("<HBBI112x", version, alignment, digests,
                                 limit))


def transfer(cid, tag, offset, length):
    return struct.pack("<HHII4x", cid, tag, offset, length)


def command(opcode, nsid=0, dwords=(), cid=0, length=0, sgl=TRANSPORT,
            address=0, flags=0x40):
    return struct.pack("<BBHI16xQI3xB6I", opcode, flags, cid, nsid, address,
                       length, sgl, *dwords, *[0] * (6 - len(dwords)))


def blocks(first, count, control=0):
    return [first & ALL, first >> 32, count - 1 | control << 16]


def connect_data(nqn=NQN, host=HOST, controller=0xffff, host_id=b""):
    return struct.pack("<16sH238x256s256s256x", host_id, controller,
                       nqn.encode(), host.encode())


@dataclass
class Pdu:
    kind: int
    flags: int
    header: bytes
    offset: int
    data: bytes


@dataclass
class Answer:
    status: int
    result: int = 0
    data: bytes = b""
    retry: bool = True
    head: int | None = None


class Wire:
    """Framing, for either end."""

    def __init__(self, sock):
        self.socket, self.digests = sock, 0
        sock.settimeout(PATIENCE)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data):
        self.socket.sendall(data)

    def take(self, count):
        data = bytearray()
        while len(data) < count:
            piece = self.socket.recv(count - len(data))
            if not piece:
                raise EOFError
            data += piece
        return bytes(data)

    def receive(self):
        prefix = self.take(8)
        kind, flags, length, offset, total = struct.unpack("<BBBBI", prefix)
        raw = prefix + self.take(total - 8)
        header, data = raw[:length], raw[offset:] if offset else b""
        if kind >= CAPSULE:
            assert flags & 3 == self.digests & (3 if data else HDGST)
        if flags & HDGST:
            assert raw[length:length + 4] == digest(header)
        if flags & DDGST:
            data = data[:-4]
            assert raw[-4:] == digest(data)
        return Pdu(kind, flags, header, offset, data)

    def closed(self):
        """Waits for the other end to close, having sent nothing more."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True

    def hang_up(self):
        """Returns once the other end has noticed."""
        self.socket.shutdown(socket.SHUT_WR)
        assert self.closed()


class Queue(Wire):
    def __init__(self, port, greet=True, address="127.0.0.1", source=None,
                 **terms):
        super().__init__(socket.create_connection(
            (address, port), source_address=source and (source, 0)))
        self.cid, self.outgoing, self.answers, self.incoming = 0, {}, {}, {}
        self.piece = 1 << 20
        if greet:
            self.send(greeting(**terms))
            self.terms = self.receive()
            assert self.terms.kind == IC_RESP
            self.digests = self.terms.header[11]

    def start(self, opcode, nsid=0, dwords=(), data=b"", length=0,
              inline=False, **fields):
        self.cid = (self.cid + 0x1235) & 0xffff
        self.outgoing[self.cid] = data
        fields.setdefault("sgl", IN_CAPSULE if inline else TRANSPORT)
        self.send(pdu(CAPSULE, command(opcode, nsid, dwords, self.cid,
                                       length or len(data), **fields),
                      data if inline else b"", digests=self.digests))
        return self.cid

    def supply(self, cid, tag, offset, length):
        for at in range(offset, offset + length, self.piece):
            data = self.outgoing[cid][at:min(at + self.piece, offset + length)]
            self.send(pdu(H2C, transfer(cid, tag, at, len(data)), data,
                          LAST if at + len(data) == offset + length else 0,
                          self.digests))

    def step(self):
        got = self.receive()
        fields = struct.unpack_from("<HHII", got.header, 8)
        if got.kind == R2T:
            self.supply(*fields)
        elif got.kind == C2H:
            assert got.flags & LAST and fields[2:] == (0, len(got.data))
            self.incoming[fields[0]] = got.data
            if got.flags & SUCCESS:
                self.answers[fields[0]] = Answer(0)
        else:
            assert got.kind == RESPONSE, got
            result, head, _, cid, status = struct.unpack("<8xQHHHH",
                                                         got.header)
            self.answers[cid] = Answer(status >> 1 & 0x7ff, result,
                                       retry=not status >> 15, head=head)
        return got

    def finish(self, cid):
        while cid not in self.answers:
            self.step()
        answer = self.answers.pop(cid)
        answer.data = self.incoming.pop(cid, b"")
        self.outgoing.pop(cid, None)
        return answer

    def call(self, *args, **fields):
        return self.finish(self.start(*args, **fields))

    def ok(self, *args, **fields):
        answer = self.call(*args, **fields)
        assert answer.status == 0, hex(answer.status)
        return answer

    def connect(self, qid=0, depth=32, kato=0, attributes=0, recfmt=0,
                inline=True, **names):
        return self.call(FABRICS, 1, [qid << 16 | recfmt,
                                      attributes << 16 | depth - 1, kato],
                         connect_data(**names), inline=inline)

    def get(self, register):
        return self.ok(FABRICS, 4, [register == CAP, register]).result

    def set_cc(self, value):
        self.ok(FABRICS, 0, [0, CC, value])

    def identify(self, kind, nsid=0):
        return self.ok(IDENTIFY, nsid, [kind], length=4096).data

    def log(self, page, length, offset=0, nsid=ALL, retain=False):
        dwords = length // 4 - 1
        return self.call(GET_LOG, nsid, [
            page | retain << 15 | (dwords & 0xffff) << 16, dwords >> 16,
            offset & ALL, offset >> 32], length=length)

    def read(self, first, count, nsid=1, block=512):
        return self.ok(READ, nsid, blocks(first, count),
                       length=count * block).data

    def write(self, first, data, nsid=1, block=512, **fields):
        self.ok(WRITE, nsid, blocks(first, len(data) // block), data, **fields)

    def fatal(self):
        """The status and detail of the termination that must come next."""
        got = self.receive()
        assert got.kind == C2H_TERM and self.closed()
        return struct.unpack_from("<HI", got.header, 8)


class Controller(Queue):
    """An admin queue with its controller enabled."""

    def __init__(self, port, nqn=NQN, host=HOST, kato=0, host_id=b"",
                 **terms):
        super().__init__(port, **terms)
        self.port = port
        self.names = {"nqn": nqn, "host": host, "host_id": host_id}
        answer = self.connect(kato=kato, **self.names)
        assert answer.status == 0, hex(answer.status)
        self.id, self.queues = answer.result, []
        self.enable()

    def enable(self):
        self.set_cc(0x460001)
        while not self.get(CSTS) & 1:
            pass

    def io(self, depth=128, attributes=0, **terms):
        queue = Queue(self.port, **terms)
        self.queues.append(queue)
        queue.controller = self  # closing that would end this queue too
        assert queue.connect(len(self.queues), depth, attributes=attributes,
                             controller=self.id, **self.names).status == 0
        return queue
