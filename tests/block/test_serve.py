"""Starting and stopping the target."""

import ctypes
import os
import shlex
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from peers.nvme import DISCOVERY, NQN, Controller, Queue
from programs import refusal, released, slingstone

LISTEN = ["--listen", "tcp://127.0.0.1:0"]
NOBODY = 65534


def identifiers(target):
    controller = target.controller()
    return (controller.identify(1)[4:24],
            *(controller.identify(3, nsid) for nsid in (1, 2)))


def test_it_prints_connect_lines_and_listens_only_where_told(start):
    nqn = "nqn.2026-01.org.example:it's$(x)"
    target = start("--nqn", nqn, "--volume", "mem:1m", *LISTEN,
                   "--listen", "TCP://localhost:0/")
    assert [shlex.split(line) for line in target.log.splitlines()
            if line.startswith("nvme")] == [
        ["nvme", "connect", "-t", "tcp", "-a", "127.0.0.1", "-s", str(port),
         "-n", nqn] for port in target.ports]
    ours = {link.readlink().name for link
            in Path(f"/proc/{target.process.pid}/fd").iterdir()}
    sockets = [line.split() for table in ("tcp", "tcp6", "udp", "udp6")
               if (path := Path("/proc/net", table)).exists()
               for line in path.read_text().splitlines()[1:]]
    assert sorted(row[1] for row in sockets if f"socket:[{row[9]}]" in ours
                  ) == sorted(f"0100007F:{port:04X}" for port in target.ports)


def test_ipv6(start):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback address")
    target = start("--nqn", NQN, "--volume", "mem:1M",
                   "--listen", "tcp://[::1]:0")
    entry = Controller(target.port, DISCOVERY, address="::1").log(
        0x70, 1024, 1024).data
    assert (entry[1], entry[512:768].rstrip()) == (2, b"::1")
    slingstone("copy", f"tcp://[::1]:{target.port}/{NQN}", "/dev/null")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT,
                                 signal.SIGHUP])
def test_it_stops_under_load(serve, tmp_path, how):
    target = serve("file:disk,size=1M")
    queue, idle = target.controller().io(), Queue(target.port)
    queue.write(0, b"x" * 512)
    for _ in range(100):
        queue.start(2, 1, [0, 0, 2047], length=1 << 20)
    target.stop(how)
    assert idle.closed() and not (tmp_path / "rpc.sock").exists()
    assert (tmp_path / "disk").read_bytes()[:512] == b"x" * 512


def test_under_nohup_a_hangup_does_not_stop_it(serve):
    target = serve("mem:1M", preexec_fn=lambda: signal.signal(signal.SIGHUP,
                                                              signal.SIG_IGN))
    target.process.send_signal(signal.SIGHUP)
    assert target.rpc("framework_wait_init")
    target.controller().io().read(0, 1)


def test_it_needs_no_privilege(tmp_path):
    program = os.open(released() / "slingstone", os.O_RDONLY)
    with subprocess.Popen(
            [f"/proc/self/fd/{program}", "serve", "--nqn", NQN, *LISTEN,
             "--volume", "mem:1G"], pass_fds=[program], cwd="/", text=True,
            user=NOBODY if os.geteuid() == 0 else None,
            stdout=subprocess.PIPE) as target:
        try:
            port = int(target.stdout.readline().split()[7])
            Controller(port).io().write(0, bytes(65536))
        finally:
            target.terminate()
    os.close(program)
    assert target.returncode == 0


def test_identifiers_follow_the_file(serve, tmp_path):
    target = serve("file:a,size=1M", "file:b,size=1M")
    serial, a, b = identifiers(target)
    target.kill()
    target = serve(f"file:{tmp_path}/b", "file:./a")
    assert identifiers(target) == (serial, b, a) and a != b
    target.stop()
    given = "01234567-89ab-cdef-0123-456789abcdef"
    (tmp_path / "a").rename(tmp_path / "elsewhere")
    target = serve("file:a,size=1M", f"file:b,uuid={given}")
    _, new, chosen = identifiers(target)
    assert chosen[24:40].hex() == given.replace("-", "")
    assert f"created {tmp_path}/a" in target.log
    if subprocess.check_output(["stat", "-c%W", tmp_path]) != b"0\n":
        assert new != a, "a host must not take it for the old disk"


def test_paths_as_people_type_them(serve, tmp_path):
    for name in "a, b.img", "odd.img", "home.img":
        (tmp_path / name).write_bytes(bytes(8192 + 100))
    target = serve("file:a, b.img", f"FILE://{tmp_path}/odd.img, RO,bs=4k",
                   "file:~/home.img", "mem:1.5 MiB",
                   env=os.environ | {"HOME": str(tmp_path)})
    assert [(volume["num_blocks"], volume["readonly"])
            for volume in target.rpc("bdev_get_bdevs")] == [
        (16, False), (2, True), (16, False), (3072, False)]
    assert "the last 100 bytes" in target.log


# These depend on the machine, so they exit with 1 and the unit tries again.
CURABLE = ["more than this machine's", "absent: No such file",
           "neither a file nor a block device", "smaller than one block",
           "in use as the volume file0", "CPU 1023 is not available",
           "disk: it is a file, not a socket", "late/disk: No such file"]


@pytest.mark.parametrize("arguments, cause", [
    ("--volume file:late/disk", "late/disk: No such file"),
    ("--volume mem:1X", "'1X' is not a size"),
    ("--volume mem:1M --allow-host nqn.a --allow-any-host", "but not both"),
    ("--volume mem:1M --allow-host nqn.a --allow-host nqn.a", "named twice"),
    ("--volume fil:disk.img", "mem:SIZE, null:SIZE, file:PATH, packed:PATH"),
    ("--volume mem:lots", "'lots' is not a size"),
    ("--volume mem:0", "not a positive multiple"),
    ("--volume mem:6k,block=4096", "not a positive multiple of the 4096"),
    ("--volume mem:1M,block=1024", "512 or 4096"),
    ("--volume mem:1P", "more than this machine's"),
    ("--volume mem:1M,raedonly", "'raedonly' is not an option"),
    ("--volume mem:1M,uuid=7", "'7' is not a UUID"),
    ("--volume file:absent", "absent: No such file"),
    ("--volume file:new,size=1000", "not a positive multiple"),
    ("--volume file:/dev/null", "neither a file nor a block device"),
    ("--volume file:empty", "smaller than one block"),
    ("--volume file:disk --volume file:./disk", "in use as the volume file0"),
    ("--volume file:disk,size=9M --listen 127.0.0.1:0", "not an address like"),
    ("--volume mem:1M --listen udp://127.0.0.1", "no transport 'udp'"),
    ("--volume mem:1M --listen tcp://127.0.0.1:70000", "from 0 to 65535"),
    ("--volume mem:1M --listen tcp://::1:4420", "in brackets"),
    ("--volume mem:1M --listen tcp://:4420", "names no host"),
    ("--volume mem:1M --cpus 1023", "CPU 1023 is not available"),
    ("--volume mem:1M --rpc disk", "disk: it is a file, not a socket"),
    ("--volume mem:1M --allow-host me", "'me' is not an NQN"),
    ("", "nothing to serve"),
])
def test_bad_options_name_the_cause_and_touch_nothing(tmp_path, arguments,
                                                      cause):
    files = {"disk": b"x" * 512, "empty": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert cause in refusal("serve", "--nqn", NQN, *LISTEN, *arguments.split(),
                            status=1 if cause in CURABLE else 2, cwd=tmp_path)
    assert {path.name: path.read_bytes()
            for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize("arguments, cause", [
    (["sevre"], "no command 'sevre'"),
    (["serve", "--nqn"], "--nqn needs a value"),
    (["serve", "--nqn", "nqn.a\nb"], r"'nqn.a\x0ab' is not an NQN"),
    (["serve", "--nqn", "nqn." + "x" * 220], "longer than 223"),
    (["serve", "--fast"], "unknown option --fast"),
    (["serve", "--buffers", "4k"], "from 1M"),
    (["serve", "--cpus", "3-1"], "not a number from 3"),
    (["serve", "disk.img"], "unexpected argument 'disk.img'"),
    (["copy", "one"], "an argument is missing"),
    (["attach"], "give one of URI, --list"),
    (["attach", "tcp://", "--json"], "give one of URI, --list"),
    (["attach", "tcp://", "--queues", "0"], "--queues"),
    (["perf", "tcp://", "--rw", "fast"], "'fast' is not read"),
    (["perf", "tcp://", "--reads", "70"], "is for --rw rw or randrw"),
    (["perf", "tcp://", "--verify"], "needs a load that writes"),
    (["perf", "tcp://", "--seconds", "0"], "not a positive number"),
])
def test_usage_errors(arguments, cause):
    assert cause in refusal(*arguments, status=2)


def test_two_targets_share_nothing_but_read_only_files(serve, tmp_path):
    (tmp_path / "shared").write_bytes(bytes(512))
    target = serve("file:disk,size=1M", "file:shared,ro", more=["--state=s"])
    for arguments, cause in [
        ("--volume file:shared,ro --volume file:disk,ro", "disk is in use"),
        (f"--volume mem:1M --listen tcp://127.0.0.1:{target.port}",
         "Address already in use"),
        ("--rpc rpc.sock", "Address already in use"),
        ("--state s", "s is in use"),
    ]:
        assert cause in refusal("serve", "--nqn", NQN, *LISTEN,
                                *arguments.split(), cwd=tmp_path)
    assert target.rpc("framework_wait_init")


def forbid_io_uring():
    """A seccomp filter that fails io_uring_setup, as Docker's does."""
    code = ctypes.create_string_buffer(struct.pack(
        "HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, 425,
        0x06, 0, 0, 0x50001, 0x06, 0, 0, 0x7fff0000))
    program = struct.pack("HP", 4, ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    assert prctl(38, word(1), word(0), word(0), word(0)) == 0
    assert prctl(22, word(2), program) == 0


def test_without_io_uring_it_names_the_setting_and_the_tools_work(target):
    assert "kernel.io_uring_disabled" in refusal(
        "serve", "--nqn", NQN, "--volume", "mem:1M", *LISTEN,
        preexec_fn=forbid_io_uring)
    slingstone("copy", target.uri, "/dev/null", preexec_fn=forbid_io_uring)
