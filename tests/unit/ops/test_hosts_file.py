"""`jobkit cluster init --hosts-file`. No address here is contacted, and no name is looked up."""

import pytest
import yaml
from typer.testing import CliRunner

from jobkit.errors import JobkitError
from jobkit_ops.cluster.cli import app
from jobkit_ops.cluster.inventory import SETTINGS

LIST = "head=192.0.2.10\ngpu1=192.0.2.11\n"
INI = "head ansible_host=192.0.2.10\ngpu1 ansible_host=192.0.2.11\n"
GROUPS = "; Büro\n[workers]\ngpu1 ansible_host=192.0.2.11\n\n[control]\nhead ansible_host=192.0.2.10\n"
YAML = "---\nall:\n  hosts:\n    head:\n      ansible_host: 192.0.2.10\n    gpu1: {ansible_host: 192.0.2.11}\n"
JSON = '{"all": {"hosts": {"head": {"ansible_host": "192.0.2.10"}, "gpu1": {"ansible_host": "192.0.2.11"}}}}'


@pytest.fixture
def init(tmp_path_factory):
    def init(text, *words, encoding="utf-8"):
        folder = tmp_path_factory.mktemp("init")
        (folder / "hosts.txt").write_bytes(text.encode(encoding))
        command = ["init", f"{folder}/room", "--hosts-file", f"{folder}/hosts.txt", *words]
        try:
            assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
        except JobkitError:
            assert not (folder / "room").exists()
            raise
        return [yaml.safe_load((folder / "room" / name).read_text()) for name in ("hosts.yml", SETTINGS)]

    return init


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", [LIST, INI, GROUPS, YAML, JSON], ids=["list", "ini", "groups", "yaml", "json"])
def test_every_form_gives_the_inventory_of_the_clean_list(init, text, encoding):
    assert init(text.replace("\n", "\r\n"), encoding=encoding) == init(LIST)


def test_an_inventorys_groups_ranges_and_logins_are_kept(init):
    text = """
    [control]
    head ansible_host=bastion-head cluster_address=192.0.2.10 ansible_port=2222 ansible_password=hunter2
    [rack]
    192.0.2.[11:12]
    [workers:children]
    rack
    control
    [storage]
    nas ansible_host=192.0.2.20 ansible_user=admin
    [all:vars]
    ansible_user=ops
    """
    hosts, settings = init(text)
    head = {"ansible_host": "bastion-head", "cluster_address": "192.0.2.10", "ansible_port": 2222}
    assert hosts["control"]["hosts"] == {"head": head}
    assert list(hosts["workers"]["hosts"]) == ["head", "node-192-0-2-11", "node-192-0-2-12"]
    assert hosts["storage"]["hosts"] == {"nas": {"ansible_host": "192.0.2.20", "ansible_user": "admin"}}
    assert settings["ansible_user"] == "ops"
    hosts, settings = init(text, "--ssh-user", "me")
    assert (settings["ansible_user"], "ansible_user" in str(hosts)) == ("me", False)


def test_an_inventory_that_init_wrote_gives_itself(init):
    hosts, _ = init(LIST)
    assert init(yaml.safe_dump(hosts))[0] == hosts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[control:host]\nhead\n", r"hosts\.txt.*unknown type: host"),
        ("all:\n  hosts: [a\n", r"hosts\.txt is not an inventory that Ansible can read"),
        ("all:\n  host:\n    - a\n", r"hosts\.txt names no host"),
        ("[control]\n192.0.2.1\n192.0.2.2\n", "control has 2 hosts"),
        ("192.0.2.1\n[all:vars]\nansible_user=ops # me\n", "'ops # me' cannot be ansible_user"),
        ("a=192.0.2.1\nb=192.0.2.999\n", r"hosts\.txt:2: '192.0.2.999' is not an IPv4 address"),
        ("a ansible_host=192.0.2.999\n", r"hosts\.txt, host a: '192.0.2.999' is not"),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_nothing_is_written(init, text, message):
    with pytest.raises(JobkitError, match=message):
        init(text)
