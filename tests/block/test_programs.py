"""The C tests and the fuzzers."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

from peers import nvme, pci, secure
from peers.nvme import blocks, command, greeting, pdu, transfer
from programs import sanitized

CASES = [(program, case)
         for program in ("layers", "properties", "engines", "packed_damage",
                         "packed_recovery", "packed_sharing", "packed_space",
                         "stacks", "transactions", "generated_keys")
         for case in re.findall(
             r"CASE\((\w+)\)",
             Path(__file__).with_name(f"{program}.c").read_text())]


@pytest.mark.parametrize("program, case", CASES)
def test_in_c(program, case):
    subprocess.run([sanitized() / "tests/block" / program, case], check=True,
                   timeout=120)


ADMIN_COMMANDS = [
    *(command(nvme.IDENTIFY, 1, [kind], length=4096) for kind in range(4)),
    *(command(nvme.GET_LOG, 0, [page | 127 << 16], length=512)
      for page in (1, 2, 3, 4, 5, 0x70)),
    command(nvme.SET_FEATURES, 0, [7, 0x10001]),
    command(nvme.GET_FEATURES, 0, [0x81, 1], length=16),
    command(nvme.AER),
    command(nvme.FABRICS, 0, [0, nvme.CC, 0x4001]),
]
IO_COMMANDS = [
    command(nvme.WRITE, 1, blocks(3, 1), length=512),
    command(nvme.READ, 1, blocks(3, 64), length=32768),
    command(nvme.WRITE_ZEROES, 1, blocks(3, 64)),
    command(nvme.DSM, 1, [1, 4], length=32),
    command(nvme.FLUSH, nvme.ALL),
]


def command_seeds():
    for queue in range(4):
        for sqe in ADMIN_COMMANDS + IO_COMMANDS:
            yield (sqe[:8] + bytes([queue]) + sqe[9:]
                   + struct.pack("<IIQ", 0, 9, 1) * 4)


def pdu_seeds():
    for digests in 0, 3:
        for qid, commands in enumerate([ADMIN_COMMANDS, IO_COMMANDS]):
            connect = command(nvme.FABRICS, 1, [qid << 16, 31], length=1024,
                              sgl=nvme.IN_CAPSULE)
            data = nvme.connect_data(controller=1 if qid else 0xffff)
            enable = command(nvme.FABRICS, 0, [0, nvme.CC, 1])
            for sqe in commands:
                pieces = [
                    greeting(digests=digests),
                    pdu(nvme.CAPSULE, connect, data, 0, digests),
                    pdu(nvme.CAPSULE, enable, digests=digests),
                    pdu(nvme.CAPSULE, sqe, digests=digests),
                    pdu(nvme.H2C, transfer(0, 0, 0, 512), bytes(512),
                        nvme.LAST, digests)]
                yield b"".join(struct.pack("<H", len(piece)) + piece
                               for piece in pieces)


def initiator_seeds():
    for digests in range(4):
        yield b"".join([
            bytes([digests]),
            greeting(nvme.IC_RESP, digests=digests, limit=4096),
            pdu(nvme.R2T, transfer(1, 7, 0, 512), digests=digests),
            pdu(nvme.C2H, transfer(0, 0, 0, 512), bytes(512),
                nvme.LAST | nvme.SUCCESS, digests),
            pdu(nvme.RESPONSE, struct.pack("<12xH2x", 1), digests=digests)])


def framed(size, *pieces):
    return b"".join(len(piece).to_bytes(size, "big") + piece
                    for piece in pieces)


def key_seeds():
    def messages(*each):
        return b"".join(struct.pack("<H", len(one)) + one for one in each)

    for group, value in (0, b""), (1, (2).to_bytes(256, "big")):
        def carrying(kind, first, count):
            return (secure.header(1, kind) + struct.pack(
                "<BxBBHI", 32, first, group, len(value), 7)
                + bytes(32 * count) + value)
        for how in 0, secure.NEW_TLS_KEY:
            yield b"\0" + messages(
                secure.negotiation(groups=[group], concatenation=how), b"",
                carrying(2, 1, 2), b"")
        yield b"\1" + messages(carrying(1, 1, 1), carrying(3, 1, 1))
    for key in secure.key("seed", 64, 3), secure.psk("seed"):
        yield b"\2" + key.text.encode()
    for version, kind in (0, "R"), (1, "R"), (1, "G"):
        identity, _ = secure.tls_identity(secure.psk("seed"), version=version,
                                          kind=kind)
        offer = framed(2, framed(2, identity.encode()) + bytes(4),
                       framed(1, bytes(32)))
        hello = (b"\3\3" + bytes(33) + framed(2, b"\x13\1") + b"\1\0"
                 + framed(2, b"\0\x2b" + framed(2, b"\2\3\4")
                          + b"\0\x29" + framed(2, offer)))
        yield b"\3\x16\3\1" + framed(2, b"\1" + framed(3, hello))
        yield b"\4" + offer


def vfio_user_seeds():
    """Each makes an I/O queue, runs a command on it, and ends in its own way.

    The guest's pages hold, in order: the admin queue's two rings, the I/O
    queue's two, the two doorbell buffers, and data.
    """
    plain, with_memory, with_interrupt, store = range(4)
    page = 4096

    def piece(kind, data):
        return struct.pack("<HB", len(data), kind) + data

    def send(number, payload=b"", kind=plain):
        return piece(kind, pci.message(number, payload))

    def write(offset, value, region=pci.BAR0):
        return send(pci.REGION_WRITE, pci.access(region, offset, 4, value))

    def entry(opcode, nsid, first, second, *dwords):
        return struct.pack("<B3xI16xQQ6I", opcode, nsid, first * page,
                           second * page, *dwords, *[0] * (6 - len(dwords)))

    start = b"".join([
        send(pci.VERSION, pci.version(max_msg_fds=8)),
        send(pci.DMA_MAP, pci.mapping(0, 16 * page), with_memory),
        *(send(pci.SET_IRQS, pci.vectors(number, 1), with_interrupt)
          for number in (0, 1)),
        write(pci.COMMAND, 6, pci.CONFIG), write(pci.AQA, 0x70007),
        write(pci.ACQ, page), write(nvme.CC, pci.ENABLE),
        piece(store, entry(pci.CREATE_CQ, 0, 3, 0, 0x70001, 0x10003)
              + entry(pci.CREATE_SQ, 0, 2, 0, 0x70001, 0x10001)
              + entry(pci.DOORBELL_BUFFERS, 0, 4, 5)
              + entry(pci.DELETE_SQ, 0, 0, 0, 1)),
        write(0x1000, 2)])
    endings = [
        send(pci.DMA_UNMAP, pci.unmapping(0, 16 * page)), send(pci.RESET),
        write(nvme.CC, 0), write(0x1000, 3) + write(0x1000, 4),
        send(pci.SET_IRQS, pci.vectors(0, 0, pci.TRIGGER_NONE)),
        send(pci.REGION_READ, pci.access(pci.BAR0, nvme.CSTS, 4)),
        *(send(number, struct.pack("<I28x", 32)) for number
          in (pci.GET_INFO, pci.GET_REGION_INFO, pci.GET_IRQ_INFO))]
    for opcode in nvme.READ, nvme.WRITE:
        for ending in endings:
            yield b"".join([
                start,
                piece(7 << 4 | store, struct.pack("<2Q", 8 * page, 9 * page)),
                piece(2 << 4 | store, entry(opcode, 1, 6, 7, *blocks(0, 24))),
                write(0x1008, 1), ending, write(0x100c, 1)])


@pytest.mark.parametrize("runs", [1000, pytest.param(30000,
                                                     marks=pytest.mark.long)])
@pytest.mark.parametrize("name, seeds", [
    ("commands", command_seeds), ("pdus", pdu_seeds),
    ("initiator", initiator_seeds), ("keys", key_seeds),
    ("vfio_user", vfio_user_seeds)],
    ids=["commands", "pdus", "initiator", "keys", "vfio_user"])
def test_fuzzing(tmp_path, name, seeds, runs):
    for number, seed in enumerate(seeds()):
        (tmp_path / str(number)).write_bytes(seed)
    done = subprocess.run(
        [sanitized() / f"tests/block/fuzz_{name}", "-seed=1", f"-runs={runs}",
         "-timeout=60", "-close_fd_mask=2",
         "-reload=0",  # rereading the corpus would add to the runs
         tmp_path],
        cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-6000:]
    assert f"Done {runs} runs" in done.stderr
