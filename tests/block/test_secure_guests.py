"""Keys and masking with the newest Linux, as the host and as the target."""

import json

import pytest

from latest_guests import disconnect, latest, on_both_fabrics, pair
from peers.nvme import DISCOVERY, HOST, NQN
from test_guests import FIO

__all__ = ["latest", "pair"]

pytestmark = pytest.mark.long

NVMET = "/sys/kernel/config/nvmet"
VERIFY = (f"{FIO} --filename=/dev/nvme0n1 --size=4M --rw=randwrite"
          " --iodepth=8 --bsrange=4k-1M >/dev/null")
FORGET_KEYS = "keyctl clear %:.nvme"


@pytest.fixture(scope="module")
def keys(latest):
    latest.client(f"""
        cd /share; umask 077
        nvme gen-dhchap-key --hmac=1 -n {HOST} >host
        nvme gen-dhchap-key --hmac=3 -n {NQN} >controller
        nvme gen-dhchap-key --key-length=48 >spare
        nvme gen-tls-key --hmac=1 >psk1
        nvme gen-tls-key --hmac=2 >psk2""")


@pytest.fixture(autouse=True)
def named_host(pair, keys):
    pair.where += f" --hostnqn={HOST}"
    yield
    pair.client(FORGET_KEYS)


def is_refused(pair, options):
    return pair.client(f"nvme connect {pair.where} -n {NQN} {options}"
                       " || echo refused").split()[-1:] == ["refused"]


def insert_psk(side, file, options, nqn=NQN):
    side(f"nvme check-tls-key --insert --keydata=$(cat /share/{file})"
         f" --hostnqn={HOST} --subsysnqn={nqn} {options}")


@on_both_fabrics
def test_linux_authenticates_and_changes_its_key(pair):
    pair.serve_volumes("mem:16M", more=(
        f"--allow-host {HOST},dhchap_key=/share/host,"
        "dhchap_ctrlr_key=/share/controller"))
    host, controller, spare = (f"$(cat /share/{name})"
                               for name in ("host", "controller", "spare"))
    for wrong in "", f"-S {spare}", f"-S {host} -C {spare}":
        assert is_refused(pair, wrong)
    pair.connect(f"-S {host}")
    disconnect(pair)
    pair.connect(f"-S {host} -C {controller} --keep-alive-tmo=60")
    pair.client(VERIFY)

    pair.rpc("keyring_file_add_key", name="spare", path="/share/spare")
    pair.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=HOST, dhchap_key="spare",
             dhchap_ctrlr_key="/share/controller")
    before = pair.rpc("nvmf_subsystem_get_controllers", nqn=NQN)
    pair.client(f"""
        dmesg -C; echo -n {spare} >/sys/class/nvme/nvme0/dhchap_secret
        until dmesg | grep 'qid 0: authenticated'; do sleep 0.1; done
        {VERIFY}""")
    assert pair.rpc("nvmf_subsystem_get_controllers", nqn=NQN) == before


@pytest.mark.parametrize("file, options", [
    ("psk1", "--identity=0"), ("psk1", "--identity=1"),
    ("psk1", "--identity=0 --compat"), ("psk1", "--identity=1 --compat"),
    ("psk2", "--identity=1")])
def test_linux_with_each_form_of_a_tls_key(pair, file, options):
    pair.serve_volumes("mem:16M",
                       more=f"--allow-host {HOST},psk=/share/{file}")
    insert_psk(pair.client, file, options)
    pair.connect("--tls --keep-alive-tmo=60")
    pair.client(VERIFY)


def test_linux_with_both_discovers_and_reconnects(pair):
    pair.serve_volumes("file:/export/secure,size=16M", more=(
        f"--state /export/secure-state --allow-host {HOST},psk=/share/psk1,"
        "dhchap_key=/share/host"))
    secret = "-S $(cat /share/host)"
    assert is_refused(pair, secret)
    assert is_refused(pair, f"{secret} --tls --tls-key=$(cat /share/psk2)")
    pair.client(FORGET_KEYS)
    insert_psk(pair.client, "psk1", "--identity=1", DISCOVERY)
    for options in "", "--tls":
        [entry] = json.loads(pair.client(
            f"nvme discover {pair.where} {options} -o json"))["records"]
        assert entry["sectype"] == "tls13"
    pair.connect(f"{secret} --tls --tls-key=$(cat /share/psk1)"
                 " --reconnect-delay=1 --keep-alive-tmo=60")
    pair.client("head -c 2M /dev/urandom >/run/data;"
                "dd if=/run/data of=/dev/nvme0n1 bs=1M oflag=direct")
    pair.stop("KILL")
    pair.serve("--state /export/secure-state")
    pair.client("dd if=/dev/nvme0n1 bs=1M count=2 iflag=direct |"
                " cmp /run/data")


@pytest.mark.parametrize("proof", ["", "-C $(cat /share/controller)"],
                         ids=["host's key", "both keys"])
def test_linux_generates_its_tls_key_and_reconnects(pair, proof):
    def await_new_key():
        pair.client.until(f"""
            [[ $(cat {sysfs}/state) == live ]] && key=$(cat {sysfs}/tls_key) &&
            [[ $key && $key != $(cat /run/key) ]]""".strip())
        pair.client(f"cat {sysfs}/tls_key >/run/key; {VERIFY}")

    sysfs = "/sys/class/nvme/nvme0"
    pair.serve_volumes("file:/export/concat,size=16M", more=(
        f"--state /export/concat-state --allow-host {HOST},"
        "dhchap_key=/share/host,dhchap_ctrlr_key=/share/controller"))
    assert is_refused(pair, "--concat -S $(cat /share/spare)")
    pair.connect(f"--concat -S $(cat /share/host) {proof} --reconnect-delay=1"
                 " --keep-alive-tmo=60")
    pair.client(": >/run/key")
    await_new_key()
    pair.client("nvme reset /dev/nvme0")
    await_new_key()
    # This asks for another key over TLS, and fails if it gets none.
    pair.client(f"echo 0 >{sysfs}/tls_configured_key")
    await_new_key()
    pair.stop("KILL")
    pair.serve("--state /export/concat-state")
    await_new_key()
    disconnect(pair)
    pair.stop()
    pair.server("rm -r /export/concat /export/concat-state")


def test_linux_sees_masked_namespaces_come_and_go(pair):
    pair.serve_volumes("mem:1M", "mem:2M", more=f"--allow-host {HOST},nsid=1")
    pair.connect()
    assert pair.client("nvme list-ns /dev/nvme0").count("0x") == 1
    pair.rpc("nvmf_ns_add_host", nqn=NQN, nsid=2, host=HOST)
    unmasked = pair.disk(2)
    pair.rpc("nvmf_ns_remove_host", nqn=NQN, nsid=2, host=HOST)
    pair.client.until(f"! test -b {unmasked}")


@pytest.fixture(scope="module")
def nvmet(latest, keys):
    """Port 4421 is plain, and 4422 demands TLS."""
    insert_psk(latest.server, "psk1", "")
    latest.server(f"""
        modprobe nvmet-tcp
        mountpoint -q /sys/kernel/config ||
            mount -t configfs none /sys/kernel/config
        truncate -s 8M /export/nvmet
        cd {NVMET}; mkdir hosts/{HOST} subsystems/{NQN} ports/442{{1,2}}
        cd subsystems/{NQN}; ln -s {NVMET}/hosts/{HOST} allowed_hosts/
        mkdir namespaces/1; cd namespaces/1
        echo -n /export/nvmet >device_path; echo 1 >enable
        for port in 4421 4422; do
            cd {NVMET}/ports/$port; echo tcp >addr_trtype
            echo ipv4 >addr_adrfam; echo $SERVER >addr_traddr
            echo $port >addr_trsvcid
            [[ $port == 4421 ]] || echo tls1.3 >addr_tsas
            ln -s {NVMET}/subsystems/{NQN} subsystems/
        done""")


def copy_through(pair, port, query):
    uri = f"'tcp://192.0.2.1:{port}/{NQN}?hostnqn={HOST}&{query}'"
    written = pair.client(f"""
        cd /share; head -c 1M /dev/urandom >/run/data
        ./slingstone copy --quiet /run/data {uri}
        ./slingstone copy --quiet --size=1M {uri} - | cmp /run/data
        sha256sum </run/data""")
    assert pair.server("head -c 1M /export/nvmet | sha256sum") == written


@pytest.mark.parametrize("options", [
    "--identity=0", "--identity=1", "--identity=1 --compat"])
def test_our_host_speaks_tls_with_nvmet(pair, nvmet, options):
    pair.server(FORGET_KEYS)
    insert_psk(pair.server, "psk1", options)
    copy_through(pair, 4422, "psk=psk1")


@pytest.mark.parametrize("hash, group", [
    ("sha256", "null"), ("sha384", "ffdhe2048"), ("sha512", "ffdhe4096")])
def test_our_host_authenticates_with_nvmet(pair, nvmet, hash, group):
    pair.server(f"""
        cd {NVMET}/hosts/{HOST}
        cat /share/host >dhchap_key; cat /share/controller >dhchap_ctrl_key
        echo 'hmac({hash})' >dhchap_hash; echo {group} >dhchap_dhgroup""")
    copy_through(pair, 4421, "dhchap_key=host")
    copy_through(pair, 4421, "dhchap_key=host&dhchap_ctrlr_key=controller")
    # nvmet may hang up on a wrong key before it has sent its reason.
    for query, complaint in [
            ("dhchap_key=spare", "authenticating to"),
            ("dhchap_key=host&dhchap_ctrlr_key=spare", "does not have our")]:
        assert complaint in pair.client(
            f"cd /share; ! ./slingstone copy 'tcp://192.0.2.1:4421/{NQN}"
            f"?hostnqn={HOST}&{query}' - 2>&1")
