"""The lab's command line, as a user runs it."""

import subprocess
import time

import pytest

from labkit.host import REPO


def lab(*arguments, **options):
    return subprocess.run([REPO / "lab/lab", *arguments], capture_output=True,
                          text=True, timeout=900, **options)


def run(folder, client, *arguments):
    (folder / "client.sh").write_text(client)
    return lab("run", "--client", "client.sh", *arguments, cwd=folder)


def test_scripts_share_output_and_status(tmp_path):
    share = tmp_path / "my, share"
    share.mkdir()
    (tmp_path / "server.sh").write_text(
        "echo serving; echo from-server >/export/note; touch /share/ready;"
        "sleep infinity")
    # Saved as an editor on Windows would.
    done = run(tmp_path, "\ufeff" + """set -e
until [[ -e /share/ready ]]; do sleep 0.1; done
mount -t nfs -o $MOUNT_OPTS $SERVER:/export /mnt
cat /mnt/note | tee /share/copy
ip route get 198.51.100.1 >/dev/null || echo no way out
sleep infinity &
exit 7
""".replace("\n", "\r\n"), "--server", "server.sh", "--share", share)
    assert (done.returncode, done.stdout) == (7, "from-server\nno way out\n")
    assert "server: serving" in done.stderr
    assert (share / "copy").read_text() == "from-server\n"


def test_guests_keep_the_hosts_time(rig):
    """Each reading is taken between two of the host's, however late."""
    def read(side):
        return (time.monotonic(), float(side("cat /proc/uptime").split()[0]),
                time.monotonic())

    first = [read(side) for side in rig.sides]
    time.sleep(1)
    for side, (early, start, late) in zip(rig.sides, first):
        before, end, after = read(side)
        assert (before - late) * 0.95 < end - start < (after - early) * 1.05


@pytest.mark.long
def test_crash_in_the_server_fails_the_run(tmp_path):
    (tmp_path / "server.sh").write_text("echo c >/proc/sysrq-trigger")
    done = run(tmp_path, "sleep 300", "--server", "server.sh",
               "--transport", "tcp")
    assert done.returncode == 125
    assert "the server" in done.stderr
    assert "sysrq triggered crash" in done.stderr


@pytest.mark.long
def test_warning_fails_the_run_even_with_a_silent_console(tmp_path):
    done = run(tmp_path, "dmesg -n 1; modprobe kfi_contract; echo"
               " multi_page_element >/sys/module/kfi_contract/parameters/run")
    assert done.returncode == 125
    assert "does not map exactly one page" in done.stderr


@pytest.mark.long
def test_shell_over_soft_roce():
    done = lab("shell", "--transport", "roce",
               input="grep $PWD /proc/mounts; lsmod | grep ^rpc; exit 3\n")
    assert done.returncode == 3
    assert "proto=rdma" in done.stdout and "\nrpcrdma " in done.stdout
    assert "rpcrdma_kfi" not in done.stdout


@pytest.mark.parametrize("arguments, cause", [
    (["--share", "absent"], "absent is not a directory"),
    (["--server", "absent"], "cannot read absent: No such file"),
    (["--kernel", "5.4"], "invalid choice: '5.4'"),
    (["--kfabric", "."], "holds no kfabric.ko built for 6.12")])
def test_bad_arguments(tmp_path, arguments, cause):
    done = run(tmp_path, "true", *arguments)
    assert done.returncode and cause in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.long
def test_script_that_never_ends(tmp_path):
    done = run(tmp_path, "sleep infinity", "--timeout", "2")
    assert done.returncode == 125 and "waited over 2 s" in done.stderr


@pytest.mark.long
def test_demo():
    done = subprocess.run(["make", "-C", REPO, "demo"], capture_output=True,
                          text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "every byte came back unchanged" in done.stdout
