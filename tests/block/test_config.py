"""serve --config and --check, and values as people type them."""

import json
import os
import random

import pytest

from peers.nvme import HOST, NQN, Queue
from programs import RpcError, refusal, slingstone

CONFIG = ["--config", "target.json"]
LISTEN = "tcp://127.0.0.1:0"
KEYS = {"key": "0123456789abcdef" * 2, "key2": "fedcba9876543210" * 2}


def call(method, **params):
    return {"method": method, "params": params}


def export(*volumes, nqn=NQN, **more):
    return {"nqn": nqn, "volume": volumes, "listen": LISTEN, **more}


def problems(folder, *options):
    done = slingstone("serve", *CONFIG, *options, cwd=folder, status=1)
    return [line.removeprefix("slingstone: ")
            for line in done.stderr.splitlines()]


@pytest.fixture
def write(tmp_path):
    def write(**document):
        (tmp_path / "target.json").write_text(json.dumps(document, indent=1))
    return write


@pytest.fixture
def spdks(write):
    """Laid out as by SPDK: tuning, batches, a layer before its base."""
    write(subsystems=[
        {"subsystem": "iobuf", "config": [
            call("iobuf_set_options", small_pool_count=8192)]},
        {"subsystem": "vmd", "config": None},
        {"subsystem": "accel", "config": [
            call("accel_crypto_key_create", name="k", cipher="AES_XTS",
                 **KEYS)]},
        {"subsystem": "bdev", "config": [
            call("bdev_nvme_set_hotplug", period_us=100000, enable=False),
            call("bdev_crypto_create", base_bdev_name="Malloc0", name="secret",
                 key_name="k"),
            call("bdev_malloc_create", name="Malloc0", num_blocks=2048,
                 block_size=512, physical_block_size=512, md_size=0,
                 dif_is_head_of_md=False, numa_id=-1),
            call("bdev_set_qos_limit", name="secret", rw_ios_per_sec=9000),
            {"method": "bdev_wait_for_examine"}]},
        {"subsystem": "nvmf", "config": [
            call("nvmf_set_config", discovery_filter="match_any",
                 discovery_filters=[],
                 admin_cmd_passthru={"identify_ctrlr": False}),
            call("nvmf_create_transport", trtype="TCP", abort_timeout_sec=1,
                 dif_insert_or_strip=False, kas=100),
            [call("nvmf_create_subsystem", nqn=NQN, allow_any_host=True,
                  dmrsl=2097152, wzsl=12, passthrough=False)],
            [call("nvmf_subsystem_add_ns", nqn=NQN, namespace={
                "nsid": 1, "bdev_name": "secret", "no_auto_visible": False})],
            [],
            [call("nvmf_subsystem_add_listener", nqn=NQN, secure_channel=False,
                  listen_address={"trtype": "TCP", "adrfam": "IPv4",
                                  "traddr": "127.0.0.1", "trsvcid": "0"})]]}])


def test_spdks_file_loads_and_its_keys_stay_out_of_the_state(spdks, start,
                                                             tmp_path):
    text = (tmp_path / "target.json").read_text()
    for _ in range(2):
        target = start(*CONFIG, "--state", "state")
        queue = target.controller().io()
        queue.write(0, b"x" * 512)
        assert queue.read(0, 1) == b"x" * 512
        [secret] = target.rpc("bdev_get_bdevs", name="secret")
        assert secret["assigned_rate_limits"]["rw_ios_per_sec"] == 9000
        target.stop()
    assert (tmp_path / "target.json").read_text() == text
    assert KEYS["key"] not in (tmp_path / "state/config.json").read_text()


def test_exports_are_the_options_of_serve(write, start):
    write(exports=[
        export("disk.img,size=1M,iops=10k", "mem:1M", ana="non_optimized",
               allow_hosts=[HOST + ",nsid=2", HOST + "2"]),
        {"nqn": NQN + "2", "volume": "null:1M", "listen": [LISTEN]}])
    target = start(*CONFIG)
    seen = target.controller().identify(2)
    assert seen[:8] == bytes([2, 0, 0, 0, 0, 0, 0, 0])
    assert Queue(target.ports[0]).connect(host=HOST + "3").status == 0x184
    assert Queue(target.ports[1]).connect(nqn=NQN + "2").status == 0


def test_what_save_config_gives_loads_again(serve, start, write):
    target = serve("packed:disk,size=1M,bandwidth=5M", "null:1M")
    target.rpc("vhost_create_blk_controller", ctrlr="vhost.0",
               dev_name=target.rpc("bdev_null_create", num_blocks=8))
    saved, before = target.rpc("save_config"), target.configuration()
    assert saved["subsystems"] == [
        {"subsystem": part["subsystem"],
         "config": target.rpc("framework_get_config", name=part["subsystem"])}
        for part in target.rpc("framework_get_subsystems")]
    write(**saved)
    # The running target has the disk, the port and the socket.
    slingstone("serve", *CONFIG, "--check", cwd=target.folder)
    target.stop()
    assert start(*CONFIG).configuration() == before


@pytest.mark.parametrize("options", [[], ["--check"]])
def test_every_mistake_is_named_with_its_line(tmp_path, options):
    (tmp_path / "target.json").write_text(f"""{{"subsystems": [
        {{"subsystem": "bdev", "config": [
            {{"method": "bdev_raid_create", "params": {{"name": "raid"}}}},
            // a comment {{
            {{"method": "bdev_null_create",
              "params": {{"num_blocks": 8, "md_size": 8}}}},
            {{"method": "nvmf_set_config",
              "params": {{"dhchap_digests": ["sha512"]}}}}]}}],
        "export": [],
        "exports": [
            {{"nqn": "{NQN}", "listen": "tcp://0.0.0.0"}},
            {{"nqn": "{NQN}2",
              "rpc": "socket"}},
            {{"nqn": "{NQN}3", "volume": [
                "mem:1M",
                "/dev/null"]}}]}}""")
    found = problems(tmp_path, *options)
    expected = [(9, "'export' is not supported"), (3, "'bdev_raid_create'"),
                (5, "'md_size' is not supported"), (7, "cannot be narrowed"),
                (11, "say who may connect"), (13, "'rpc' is not an option"),
                (16, "neither a file nor a block device")]
    for line, (number, cause) in zip(found, expected):
        assert line.startswith(f"target.json:{number}: ") and cause in line
    assert found[len(expected):] == ["target.json has 7 problems"]


def test_a_check_creates_and_reaches_nothing(write, tmp_path):
    write(config=[
        call("bdev_nvme_attach_controller", name="far", trtype="tcp",
             traddr="127.0.0.1", trsvcid="1", subnqn=NQN),
        call("vhost_create_blk_controller", ctrlr="vhost", dev_name="farn2")],
        exports=[export("packed:new,size=1G", listen="bar://window")])
    slingstone("serve", *CONFIG, "--check", "--state=state", "--rpc=rpc.sock",
               cwd=tmp_path)
    assert os.listdir(tmp_path) == ["target.json"]
    write(exports=[export("mem:1M", "./absent")])
    assert "absent: No such file" in problems(tmp_path, "--check")[0]


def test_a_check_says_what_no_host_could_reach(write, tmp_path):
    write(config=[call("nvmf_create_subsystem", nqn=NQN)])
    note, verdict = problems(tmp_path, "--check")
    assert f"{NQN} has no listener" in note
    assert [verdict] == problems(tmp_path) and "nothing to serve" in verdict
    assert note in slingstone("serve", *CONFIG, "--check", "--rpc=rpc.sock",
                              cwd=tmp_path).stderr


def test_a_check_survives_every_method(write, start, tmp_path):
    names = start().rpc("rpc_get_methods")
    write(config=[call("bdev_null_create", name="a", num_blocks=8), *(
        call(name, **params) for params in [{}, {"name": "a", "new_size": 1},
                                            {"name": "a"}] for name in names)])
    assert problems(tmp_path, "--check")[-1].startswith("target.json has")


def test_an_edit_applies_unless_it_would_drop_a_change(write, start, tmp_path):
    options = [*CONFIG, "--state", "state"]
    write(exports=[export("null:1M")])
    start(*options).stop()
    write(exports=[export("null:1M", "null:2M")])
    target = start(*options)
    assert target.rpc("nvmf_subsystem_add_volume", nqn=NQN,
                      volume="null:3M") == 3
    target.stop()
    target = start(*options)
    assert len(target.rpc("bdev_get_bdevs")) == 3
    target.stop()
    write(exports=[export("null:1M")])
    assert "changes made by RPC" in refusal("serve", *options, cwd=tmp_path)


@pytest.mark.parametrize("text, cause", [
    (b"", "line 1, column 1"), (b"[]", ":1: this must be an object"),
    (b'{"exports": [],\n"exports": []}', ":2: 'exports' is given twice"),
    ("{}".encode("utf-16"), "UTF-16"), (b"{}", "has no listener"),
    (b'{"exports": [\n7]}', ":2: an export needs an nqn")])
def test_a_file_that_is_no_configuration(tmp_path, text, cause):
    (tmp_path / "target.json").write_bytes(text)
    assert cause in problems(tmp_path)[0]


@pytest.mark.long
def test_a_value_of_any_type_in_any_place_does_no_harm(spdks, tmp_path):
    path, dice = tmp_path / "target.json", random.Random(25)
    original = json.loads(path.read_text()) | {"exports": [
        export("mem:1M", nqn=NQN + "2", exclusive=True)]}

    def spoil(value):
        if dice.random() < 0.06:
            return dice.choice([None, [], {}, 0.5, -1, "", True, [[None]]])
        if isinstance(value, list):
            return [spoil(each) for each in value]
        if isinstance(value, dict):
            return {name: spoil(each) for name, each in value.items()}
        return value

    for _ in range(12):
        path.write_text(json.dumps(
            {name: spoil(value) for name, value in original.items()}
            | {"extra": 0}))
        assert problems(tmp_path, "--check")[-1].startswith("target.json has")


def test_the_calls_that_spdks_scripts_begin_with(start):
    target = start()
    assert target.rpc("framework_start_init") is True
    assert target.rpc("spdk_get_version")["version"].split(" v") == [
        "Slingstone", slingstone("--version").stdout.split()[1]]
    with pytest.raises(RpcError, match="'dif_insert_or_strip' is not"):
        target.rpc("nvmf_create_transport", trtype="tcp",
                   dif_insert_or_strip=True)
    with pytest.raises(RpcError, match="filter is not supported"):
        target.rpc("nvmf_set_config", discovery_filters=["address"])


def test_values_as_people_type_them(start):
    target = start("--nqn", NQN)
    for options, iops, mebibytes in [
            ("iops=10k,bandwidth=100MB/s", 10000, 100),
            ("IOPS=1.1K,bandwidth=1.5 GiB/s", 1100, 1536),
            ("iops=2M/s,bandwidth=8MBps", 2000000, 8),
            ("iops=500,bandwidth=20mb/sec", 500, 20)]:
        target.rpc("nvmf_subsystem_add_volume", nqn=NQN,
                   volume="null:1M," + options)
        limits = target.rpc("bdev_get_bdevs")[-1]["assigned_rate_limits"]
        assert (limits["rw_ios_per_sec"],
                limits["rw_mbytes_per_sec"]) == (iops, mebibytes)
    for volume, cause in [
            ("null:1M,bandwidth=10Gbps", "looks like bits"),
            ("null:1M,bandwidth=800Mb/s", "looks like bits"),
            ("null:1M,bandwidth=1gbit", "looks like bits"),
            ("null:1M,bandwidth=/s", "not a bandwidth"),
            ("null:1M,iops=0.4", "not a whole number"),
            ("null:1M,iops=10kb", "not a rate"),
            ("null:1M,iops=-1", "not a rate"),
            ("mem1G", "a volume is mem:SIZE"),
            ("/dev/null", "neither a file nor a block device")]:
        with pytest.raises(RpcError, match=cause):
            target.rpc("nvmf_subsystem_add_volume", nqn=NQN, volume=volume)
