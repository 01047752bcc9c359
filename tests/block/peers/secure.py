"""DH-HMAC-CHAP and TLS for the host in nvme.py, apart from the product."""

import base64
import functools
import hashlib
import hmac
import os
import socket
import struct
import subprocess
import zlib
from dataclasses import dataclass

from peers.nvme import (FABRICS, HOST, IC_RESP, NQN, PATIENCE, Queue,
                        greeting)

HASHES = {1: "sha256", 2: "sha384", 3: "sha512"}
GROUP_BITS = {1: 2048, 2: 3072, 3: 4096, 4: 6144, 5: 8192}
SEND, RECEIVE, PROTOCOL = 5, 6, 0xe9010100
MUST_AUTHENTICATE, AUTHENTICATION_REQUIRED = 1 << 17, 0x191
(FAILED, PROTOCOL_UNUSABLE, CONCATENATION, HASH_UNUSABLE, GROUP_UNUSABLE,
 BAD_PAYLOAD, BAD_MESSAGE) = range(1, 8)
TRANSACTION = 0x1234


@dataclass
class Key:
    secret: bytes
    hash: int = 1
    prefix: str = "DHHC-1"

    @property
    def text(self):
        body = self.secret + struct.pack("<I", zlib.crc32(self.secret))
        return (f"{self.prefix}:{self.hash:02}:"
                f"{base64.b64encode(body).decode()}:")

    def save(self, path):
        path.write_text(self.text + "\n")
        path.chmod(0o600)
        return path


def key(name, length=32, hash=1, prefix="DHHC-1"):
    return Key(hashlib.shake_128(name.encode()).digest(length), hash, prefix)


def psk(name, length=32, hash=1):
    return key(name, length, hash, "NVMeTLSkey-1")


@functools.cache
def prime(group):
    bits = GROUP_BITS[group]
    pem = subprocess.check_output(
        ["openssl", "genpkey", "-genparam", "-algorithm", "DH", "-pkeyopt",
         f"group:ffdhe{bits}"], text=True)
    der = base64.b64decode("".join(pem.splitlines()[1:-1]))
    return int.from_bytes(der[9:9 + bits // 8], "big")


def header(kind, identifier, transaction=TRANSACTION):
    return struct.pack("<BB2xH", kind, identifier, transaction)


def negotiation(hashes=(1,), groups=(0,), protocol=1, concatenation=0):
    return header(0, 0) + struct.pack(
        "<BBBxBB30s30s", concatenation, 1, protocol, len(hashes), len(groups),
        bytes(hashes), bytes(groups))


class Refused(Exception):
    """Holds the reason in the controller's Failure1."""


class Transaction:
    """The host's side, one message at a time."""

    def __init__(self, queue, host=HOST, nqn=NQN):
        self.queue, self.host, self.nqn = queue, host, nqn

    def send(self, message):
        self.queue.ok(FABRICS, SEND, [PROTOCOL, len(message)], message,
                      inline=True)

    def receive(self, room=4096):
        message = self.queue.ok(FABRICS, RECEIVE, [PROTOCOL, room],
                                length=room).data
        if message[:2] == b"\0\xf1":
            assert message[6] == 1
            raise Refused(message[7])
        assert message[4:6] == header(0, 0)[4:]
        return message

    def begin(self, **offer):
        self.send(negotiation(**offer))
        message = self.receive()
        assert message[:2] == b"\1\1"
        self.size, self.hash, self.group, dh_size, self.sequence = (
            struct.unpack_from("<BxBBHI", message, 6))
        self.challenge = message[16:16 + self.size]
        self.dh_value = self.shared = b""
        if self.group:
            theirs = int.from_bytes(message[16 + self.size:][:dh_size], "big")
            private = int.from_bytes(os.urandom(32), "big")
            self.dh_value, self.shared = (
                pow(base, private, prime(self.group)).to_bytes(dh_size, "big")
                for base in (2, theirs))
        return self

    def response(self, key, challenge, sequence, role, own, other):
        name, secret = HASHES[self.hash], key.secret
        if key.hash:
            secret = hmac.digest(secret, f"{own}NVMe-over-Fabrics".encode(),
                                 HASHES[key.hash])
        if self.group:
            challenge = hmac.digest(hashlib.new(name, self.shared).digest(),
                                    challenge, name)
        return hmac.digest(
            secret, challenge + struct.pack("<IHx", sequence, TRANSACTION)
            + f"{role}{own}\0{other}".encode(), name)

    def reply(self, key, challenge=b""):
        return (header(1, 2)
                + struct.pack("<BxBxHI", self.size, bool(challenge),
                              len(self.dh_value), 77)
                + self.response(key, self.challenge, self.sequence,
                                "HostHost", self.host, self.nqn)
                + (challenge or bytes(self.size)) + self.dh_value)

    def finish(self, key, controller_key=None):
        challenge = os.urandom(self.size) if controller_key else b""
        self.send(self.reply(key, challenge))
        success = self.receive()
        assert success[:2] == b"\1\3" and success[8] == bool(challenge)
        if challenge:
            assert success[16:16 + self.size] == self.response(
                controller_key, challenge, 77, "Controller", self.nqn,
                self.host)
            self.send(header(1, 4) + bytes(10))


def challenged(port, qid=0, source=None, **names):
    """A queue that has connected, and must now authenticate."""
    queue = Queue(port, source=source)
    answer = queue.connect(qid, **names)
    assert (answer.status, answer.result >> 16 << 16) == (0, MUST_AUTHENTICATE)
    queue.id = answer.result & 0xffff
    return queue


def enable(admin):
    admin.set_cc(0x460001)
    while not admin.get(0x1c) & 1:
        pass


def derive(secret, label, context, old_labels):
    label, context = f"tls13 {label}".encode(), context.encode()
    info = (b"\x20\0" + label + context if old_labels else
            b"\0\x20" + bytes([len(label)]) + label + bytes([len(context)])
            + context)
    return hmac.digest(hmac.digest(bytes(32), secret, "sha256"), info + b"\1",
                       "sha256")


def tls_identity(key, host=HOST, nqn=NQN, version=1, old_labels=False):
    """The identity and the secret, for a key of 32 bytes."""
    retained = (derive(key.secret, "HostNQN", host, old_labels) if key.hash
                else key.secret)
    context = identity = f"NVMe{version}R01 {host} {nqn}"
    if version:
        digest = base64.b64encode(hmac.digest(
            retained, f"{host} {nqn} NVMe-over-Fabrics".encode(),
            "sha256")).decode()
        identity, context = f"{identity} {digest}", f"01 {digest}"
    return identity, derive(retained, "nvme-tls-psk", context, old_labels)


class TlsQueue(Queue):
    """A queue whose bytes pass through `openssl s_client`."""

    def __init__(self, port, identity, secret, *options):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            super().__init__(listener.getsockname()[1], greet=False)
            with listener.accept()[0] as inner:
                self.tunnel = subprocess.Popen(
                    ["openssl", "s_client", "-quiet", "-connect",
                     f"127.0.0.1:{port}", "-psk_identity", identity, "-psk",
                     secret.hex(), *options],
                    stdin=inner, stdout=inner, stderr=subprocess.PIPE,
                    text=True)

    def greet(self):
        self.send(greeting())
        assert self.receive().kind == IC_RESP
        return self

    def complaint(self):
        return self.tunnel.communicate(timeout=PATIENCE)[1]

    def close(self):
        self.tunnel.kill()
        self.tunnel.communicate()
