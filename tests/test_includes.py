"""A folder of src/ includes only public headers, and only of lower layers."""

import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

SRC = Path(__file__).resolve().parents[1] / "src"
# From the bottom up, each with the headers that it offers to those above.
LAYERS = {
    "base": "*.h",
    "proto": "*.h",
    "ring": "fabric.h link.h window.h",
    "accel": "accel.h iaa.h isal.h",
    "host": "data_map.h find.h session.h team.h",
    "volume": "volume.h kind.h notes.h peek.h crypto/crypto.h file/file.h"
              " mem/mem.h remote/remote.h status.h"
              " packed/packed.h packed/format.h",
    "frontend": "ublk.h vhost.h",
    "nvme": "target.h transport.h",
    "transport": "table.h",
    "control": "paths.h ana.h access.h control.h history.h postponed.h"
               " pools.h rehearsal.h vhost.h volume_list.h",
    "grpc": "config.h grpc.h",
    "agent": "agent.h",
    "jsonrpc": "config_file.h missing.h server.h state.h",
    "node": "dial.h server.h snapshot.h system.h text.h doctor/doctor.h"
            " fields.h qualify/qualify.h",
    "cli": "",
}


def includes(path):
    return re.findall(r'(?m)^#\s*include "(.*/.*)"', path.read_text())


def may_include(folder, header):
    owner, _, name = header.partition("/")
    order = list(LAYERS)
    return owner == folder or (
        owner in order[:order.index(folder)]
        and any(fnmatch(name, public) for public in LAYERS[owner].split()))


def test_every_folder_is_a_layer():
    assert {path.name for path in SRC.iterdir() if path.is_dir()} == {*LAYERS}


@pytest.mark.parametrize("folder", LAYERS)
def test_a_folder_includes_only_what_lower_layers_offer(folder):
    found = [(path, header) for path in (SRC / folder).rglob("*.[ch]")
             for header in includes(path)]
    assert found
    assert not [f"{path.relative_to(SRC)} includes {header}"
                for path, header in found if not may_include(folder, header)]


@pytest.mark.parametrize("folder, header", [
    ("frontend", "nvme/target.h"), ("transport", "nvme/internal.h"),
    ("node", "jsonrpc/reader.h"), ("nvme", "../transport/table.h")])
def test_the_rule_refuses(folder, header):
    assert not may_include(folder, header)
