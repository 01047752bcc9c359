"""The codecs, built in user space under ASan and UBSan."""

import subprocess

import pytest

from labkit.host import REPO


@pytest.fixture(scope="module")
def properties(tmp_path_factory):
    program = tmp_path_factory.mktemp("wire") / "properties"
    subprocess.run(
        ["gcc", "-O1", "-g", "-Wall", "-Werror", "-no-pie",
         "-fsanitize=address,undefined", "-fno-sanitize-recover=all",
         "-Ikernel", "-Itests/wire/include", "-o", program,
         "tests/wire/properties.c", *(REPO / "kernel/wire").glob("*.c")],
        cwd=REPO, check=True)
    return program


@pytest.mark.parametrize("name", [
    "header_round_trip", "header_cut_short", "header_damaged",
    "handshake_round_trip", "handshake_damaged", "envelope_bounds"])
def test_property(properties, name):
    for seed in "123":
        assert subprocess.run([properties, name, seed]).returncode == 0, seed
