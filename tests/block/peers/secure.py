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
NEW_TLS_KEY, REPLACE_TLS_KEY = 2, 3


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
        self.concatenation = offer.get("concatenation", 0)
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
            secret, challenge
            + struct.pack("<IHB", sequence, TRANSACTION, self.concatenation)
            + f"{role}{own}\0{other}".encode(), name)

    def reply(self, key, challenge=b"", sequence=77):
        return (header(1, 2)
                + struct.pack("<BxBxHI", self.size, bool(challenge),
                              len(self.dh_value), sequence)
                + self.response(key, self.challenge, self.sequence,
                                "HostHost", self.host, self.nqn)
                + (challenge or bytes(self.size)) + self.dh_value)

    def finish(self, key, controller_key=None):
        """Returns the TLS key that concatenation has generated, if any."""
        mutual = bool(controller_key)
        challenge = os.urandom(self.size * (mutual or self.concatenation > 0))
        self.send(self.reply(key, challenge,
                             0 if self.concatenation and not mutual else 77))
        success = self.receive()
        assert success[:2] == b"\1\3" and success[8] == mutual
        if mutual:
            assert success[16:16 + self.size] == self.response(
                controller_key, challenge, 77, "Controller", self.nqn,
                self.host)
            self.send(header(1, 4) + bytes(10))
        return self.generated(challenge) if self.concatenation else None

    def generated(self, challenge):
        name = HASHES[self.hash]
        return hmac.digest(hashlib.new(name, self.shared).digest(),
                           self.challenge + challenge, name)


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


def hash_for(secret):
    return {32: 1, 48: 2}[len(secret)]


def derive(secret, label, context, old_labels):
    label, context = f"tls13 {label}".encode(), context.encode()
    name, size = HASHES[hash_for(secret)], len(secret)
    info = (bytes([size, 0]) + label + context if old_labels else
            bytes([0, size, len(label)]) + label + bytes([len(context)])
            + context)
    return hmac.digest(hmac.digest(bytes(size), secret, name), info + b"\1",
                       name)


def tls_identity(key, host=HOST, nqn=NQN, version=1, old_labels=False,
                 kind="R"):
    """The identity and the secret. A generated key is of the kind G."""
    retained = (derive(key.secret, "HostNQN", host, old_labels) if key.hash
                else key.secret)
    hash = hash_for(retained)
    context = identity = f"NVMe{version}{kind}{hash:02} {host} {nqn}"
    if version:
        digest = base64.b64encode(hmac.digest(
            retained, f"{host} {nqn} NVMe-over-Fabrics".encode(),
            HASHES[hash])).decode()
        identity, context = f"{identity} {digest}", f"{hash:02} {digest}"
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
