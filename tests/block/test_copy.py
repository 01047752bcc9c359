"""What copy must not destroy, and the holes that it keeps."""

import contextlib
import os
import random
import signal
import stat
import subprocess

import pytest

from peers import nvme
from test_replaced import Witness
from programs import readable, refusal, sanitized, slingstone, until

MIB = 1 << 20
OLD = b"old!" * MIB


@pytest.fixture
def backup(tmp_path):
    (tmp_path / "backups").mkdir()
    path = tmp_path / "backups/disk.img"
    path.write_bytes(OLD)
    return path


def is_untouched(backup):
    return (backup.read_bytes() == OLD
            and list(backup.parent.iterdir()) == [backup])


def test_a_failed_download_leaves_the_old_file(serve, tmp_path, backup):
    target = serve("file:disk,size=8M")
    os.truncate(tmp_path / "disk", 6 * MIB)
    for path in backup, backup.with_name("new.img"):
        assert "could not read" in refusal("copy", target.uri, path)
        assert is_untouched(backup)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL],
                         ids=["INT", "KILL"])
def test_an_interrupted_download_leaves_the_old_file(serve, backup, how):
    (backup.parents[1] / "disk").write_bytes(b"new!" * 16 * MIB)
    target = serve("file:disk,bandwidth=1M")
    terminal, theirs = os.openpty()
    with subprocess.Popen([sanitized() / "slingstone", "copy", target.uri,
                           backup], stderr=theirs) as copy:
        # The progress bar appears once some of the data has been written.
        until(lambda: readable([terminal], 0))
        copy.send_signal(how)
    os.close(terminal)
    os.close(theirs)
    assert copy.returncode == -how and is_untouched(backup)


def test_a_download_keeps_links_and_access(target, tmp_path, backup):
    backup.chmod(0o640)
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(backup, *owner)
    for name, points_at in ("latest", "disk.img"), ("next", "absent.img"):
        link = backup.with_name(name)
        link.symlink_to(points_at)
        slingstone("copy", "--size", "4k", target.uri, link)
        assert link.is_symlink() and link.read_bytes() == bytes(4096)
    status = backup.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (
        0o640, *owner)
    assert len(list(backup.parent.iterdir())) == 4


@pytest.mark.parametrize("name, header", [
    ("qcow2", b"QFI\xfb\0\0\0\3"), ("VMDK", b"KDMV"), ("VHDX", b"vhdxfile"),
    ("VDI", bytes(64) + b"\x7f\x10\xda\xbe"),
    ("packed", b"Slingstone pack\n")], ids=range(5))
def test_an_image_is_not_uploaded_as_if_raw(target, tmp_path, name, header):
    image = header.ljust(4096, b"i")
    (tmp_path / "image").write_bytes(image)
    queue = target.controller().io()
    assert f"is a {name} " in refusal("copy", tmp_path / "image", target.uri)
    assert b"--raw" in refusal("copy", "-", target.uri, input=image)
    assert queue.read(0, 8) == bytes(4096)
    slingstone("copy", "--raw", tmp_path / "image", target.uri)
    assert queue.read(0, 8) == image


@pytest.mark.parametrize("command, cause", [
    ("copy a b", "one of the two must be like tcp://"),
    ("volume create new", "give the volume a size"),
    ("volume info new --size 1G", "--size is not for info"),
    ("volume repair new", "not create, info, check, reidentify")])
def test_a_mistake_in_the_arguments_exits_with_2(tmp_path, command, cause):
    assert cause in refusal(*command.split(), status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def sparse_file(path, size, pieces):
    with path.open("wb") as file:
        file.truncate(size)
        for offset, data in pieces.items():
            os.pwrite(file.fileno(), data, offset)
    return path


def extents(path):
    """Gives the data of each part that is no hole."""
    found, end = {}, 0
    with path.open("rb") as file, contextlib.suppress(OSError):
        while True:
            start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            found[start] = os.pread(file.fileno(), end - start, start)
    return found


def test_an_upload_goes_on_when_data_turns_into_a_hole(serve, tmp_path):
    image = sparse_file(tmp_path / "image", MIB,
                        {0: b"a" * 8192, MIB // 2: b"b" * 8192})
    target = serve("mem:1M")
    queue = target.controller().io()
    queue.write(0, OLD[:MIB])
    slingstone("copy", image, target.uri, env=os.environ | {
        "LD_PRELOAD": sanitized() / "tests/block/libvanishing_data.so"})
    assert queue.read(0, 2048) == image.read_bytes()


def statistics(target):
    return target.rpc("bdev_get_iostat")["bdevs"][-1]


@pytest.mark.parametrize("volume", [
    "file:disk,size=1G", "packed:disk,size=1G,block=4096", "mem:1G"])
def test_holes_are_neither_moved_nor_stored(serve, tmp_path, volume):
    pieces = {8192: b"a" * 4096, 16384: b"b" * MIB,
              256 * MIB - 4096: b"c" * 8192, 700 * MIB: b"d" * 4096}
    image = sparse_file(tmp_path / "image", 1024 * MIB,
                        pieces | {300 * MIB: bytes(MIB)})
    target, other = serve("mem:1G", volume), tmp_path / "other"
    uri = f"{target.uri}?nsid=2"
    slingstone("copy", "-", uri, input=b"old!" * MIB)
    slingstone("copy", image, uri)
    slingstone("copy", uri, f"{target.uri}?nsid=1")
    for source in uri, f"{target.uri}?nsid=1":
        slingstone("copy", source, other)
        assert (extents(other), other.stat().st_size) == (pieces, 1024 * MIB)
    until(lambda: statistics(target)["used_bytes"] < 2 * MIB)
    assert statistics(target)["bytes_read"] < 4 * MIB


@pytest.mark.parametrize("seed", range(4))
def test_any_mixture_arrives_whole(serve, tmp_path, seed):
    """Odd seeds meet another vendor's target, which has no map of holes."""
    rng = random.Random(seed)
    size, skipped = rng.randrange(2 * MIB, 3 * MIB), rng.randrange(5000)
    image = sparse_file(tmp_path / "image", size, {
        rng.randrange(size - 70000): rng.randbytes(rng.choice([1, 70000]))
        for _ in range(20)} | {MIB + 8192 * at: b"x" for at in range(64)})
    data, old = image.read_bytes()[skipped:], b"old!" * MIB
    target = serve(f"mem:8M,block={rng.choice([512, 4096])}")
    slingstone("copy", "-", target.uri, input=old)
    with contextlib.closing(Witness(target.port)) as relay:
        relay.foreign = seed % 2
        uri = target.uri.replace(str(target.port), str(relay.port))
        with image.open("rb", 0) as file:
            file.seek(skipped)
            slingstone("copy", "--raw", "-", uri, stdin=file)
        assert slingstone("copy", uri, "-", text=False).stdout == (
            data + old[len(data):] + bytes(4 * MIB))
        for mode, before, after in [("r+b", b"old!", old[4 + len(data):]),
                                    ("ab", old, b"")]:
            image.write_bytes(old)
            with image.open(mode, 0) as file:
                file.seek(4)
                subprocess.run([sanitized() / "slingstone", "copy", "--size",
                                str(len(data)), uri, "-"], stdout=file,
                               check=True)
            assert image.read_bytes() == before + data + after


def test_the_map_of_a_namespaces_data(serve):
    def ask(first, length, nsid=1):
        return queue.call(0x82, nsid, [first, 0, length], length=length)

    queue = serve("file:disk,size=4M", "null:1M").controller().io()
    queue.write(2 * 128 + 8, b"x" * 512)
    queue.write(63 * 128, b"x" * 512)
    assert ask(0, 12).data == b"\4\0\0\0\0\0\0\x80\0\0\0\0"
    assert (ask(128, 4).data, ask(0, 4, 2).data) == (b"\2\0\0\0", bytes(4))
    assert [ask(*arguments).status for arguments in [
        (8, 4), (0, 6), (0, 4100), (64 * 128, 4)]] == [2, 2, 2, 0x80]
    queue.ok(nvme.WRITE_ZEROES, 1, nvme.blocks(2 * 128, 128, 1 << 9))
    assert ask(0, 4).data == bytes(4)
