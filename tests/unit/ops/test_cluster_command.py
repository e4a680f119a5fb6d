"""`jobkit cluster` without a cluster. The playbooks here are the tests' own, and run no command."""

import json
import socket
import stat
import tomllib
from configparser import ConfigParser

import pytest
import yaml

from jobkit.errors import JobkitError
from jobkit_ops.cluster import inventory, playbooks
from tests.support import PROGRAMS, PROJECT, refusal, run


def cluster(*words, **options):
    return run(PROGRAMS / "jobkit", "cluster", *words, env={"JOBKIT_INVENTORY": ""}, **options)


def test_init_writes_an_inventory_that_ansible_reads_and_whose_state_git_ignores(tmp_path):
    (tmp_path / "hosts").write_text("# rack 1\nno=192.0.2.12\n\n192.0.2.13  # new\n")
    folder = tmp_path / "room"
    users = ["--user", "ada", "--user", "bo", "--ssh-user", "ops", "--storage", "nas=192.0.2.20"]
    cluster("init", folder, "head=192.0.2.10", "--hosts-file", tmp_path / "hosts", *users)

    read = json.loads(run(PROGRAMS / "ansible-inventory", "--inventory", folder, "--list").stdout)
    assert (read["control"]["hosts"], read["workers"]["hosts"]) == (["head"], ["no", "node-192-0-2-13"])
    assert read["storage"]["hosts"] == ["nas"]
    settings = read["_meta"]["hostvars"]["no"]
    assert (settings["ansible_host"], settings["ansible_user"]) == ("192.0.2.12", "ops")
    assert [user["name"] for user in settings["cluster_users"]] == ["ada", "bo"]
    example = (PROJECT / "inventories/example" / inventory.SETTINGS).read_text().splitlines()
    assert {line for line in example if line.startswith("#")} <= set(
        (folder / inventory.SETTINGS).read_text().split("\n")
    )

    (folder / "state/admin.kubeconfig").write_text("secret")
    run("git", "init", "--quiet", folder)
    assert "state" not in run("git", "status", "--porcelain", cwd=folder).stdout
    assert stat.S_IMODE((folder / "state").stat().st_mode) == 0o700


def test_a_lone_server_runs_jobs_and_a_name_is_looked_up(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostbyname", {"Big.example.com": "192.0.2.7"}.__getitem__)
    inventory.write(tmp_path, [inventory.parse_server("Big.example.com")], [])
    hosts = yaml.safe_load((tmp_path / "hosts.yml").read_text())
    assert hosts["control"]["hosts"] == {"big": {"ansible_host": "Big.example.com", "cluster_address": "192.0.2.7"}}
    assert list(hosts["workers"]["hosts"]) == list(hosts["storage"]["hosts"]) == ["big"]


@pytest.mark.parametrize(
    ("hosts", "users", "message"),
    [
        ([], [], "Name the hosts"),
        (["a=192.0.2.1", "a=192.0.2.2"], [], "a is given twice"),
        (["a=192.0.2.1", "b=192.0.2.1"], [], "192.0.2.1 is given twice"),
        (["GPU_1=192.0.2.1"], [], "cannot be a node's name"),
        (["a=192.0.2.999"], [], "not an IPv4 address"),
        (["a=127.0.0.1"], [], "loopback"),
        (["a=192.0.2.1"], ["Ada"], "cannot be a user's name"),
    ],
)
def test_init_refuses_bad_input_and_writes_nothing(tmp_path, hosts, users, message):
    with pytest.raises(JobkitError, match=message):
        inventory.write(tmp_path / "room", list(map(inventory.parse_server, hosts)), users)
    assert not (tmp_path / "room").exists()


def test_commands_refuse_to_overwrite_to_guess_the_inventory_and_to_destroy_unasked(tmp_path):
    (tmp_path / "hosts.yml").write_text("{}")
    assert "exists already" in refusal(cluster("init", tmp_path, "a=192.0.2.1", check=False))
    assert (tmp_path / "hosts.yml").read_text() == "{}"
    assert "Name the inventory" in refusal(cluster("up", check=False))
    assert "or --new-person" in refusal(cluster("reuse-name", "ada", check=False, cwd=tmp_path))
    for verb in ("reset", "restore"):
        assert "add --yes" in refusal(cluster(verb, check=False, cwd=tmp_path))


def test_slips_that_would_look_like_success_are_refused(tmp_path):
    assert "Name the new folder first" in refusal(
        cluster("init", "a=192.0.2.1", "b=192.0.2.2", check=False, cwd=tmp_path)
    )
    assert not list(tmp_path.iterdir())
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.yml").write_text("{}")
    for folder in (tmp_path, tmp_path / "group_vars"):
        assert "has no file of hosts" in refusal(cluster("up", "-i", folder, check=False))
    (tmp_path / "hosts.yml").write_text("{}")
    assert "Did you mean 'users'?" in refusal(cluster("up", "--tags", "scheduler,user", check=False, cwd=tmp_path))
    assert "Put commas" in refusal(cluster("up", "--tags", "users scheduler", check=False, cwd=tmp_path))
    assert not list(tmp_path.rglob(".logs"))


def test_a_check_names_the_steps_that_would_change_something(tmp_path, capsys):
    change = {"name": "Add a user", "set_fact": {"x": 1}, "changed_when": "inventory_hostname == 'b'"}
    play(tmp_path, change, {"name": "Look", "set_fact": {"y": 1}}, check=True)
    assert [line.strip() for line in capsys.readouterr().err.splitlines()][1:] == ["Add a user, on b"]


def play(tmp_path, *tasks, check=False):
    (tmp_path / "hosts.yml").write_text("all: {hosts: {a: , b: }, vars: {ansible_connection: local}}")
    (tmp_path / "play.yml").write_text(json.dumps([{"name": "Try it", "hosts": "all", "tasks": tasks}]))
    return playbooks.run(
        str(tmp_path / "play.yml"), playbooks.Options([tmp_path / "hosts.yml"], check=check), word="a b"
    )


def test_a_failure_names_the_task_the_hosts_and_the_cause_and_keeps_secrets_out_of_a_private_log(tmp_path, capsys):
    with pytest.raises(JobkitError) as failure:
        play(
            tmp_path,
            {"name": "Make a secret", "set_fact": {"password": "{{ 'hunter' ~ 2 }}"}, "no_log": True},
            {"name": "Say", "debug": {"msg": "{{ word }}"}, "run_once": True},
            {"block": [{"name": "Stumble", "fail": {}}], "rescue": [{"name": "Recover", "set_fact": {"fine": True}}]},
            {"name": "Mount it", "fail": {"msg": "No server.\nStart it."}},
        )
    (log,) = (tmp_path / ".logs").glob("*.log")
    assert str(failure.value) == f'"Mount it" failed on a, b:\n  No server.\n  Start it.\nThe whole output is in {log}'
    shown = capsys.readouterr()
    assert shown.out == "a b\n"
    assert shown.err.startswith("failed Try it") and shown.err.count("\n") == 1
    assert "Make a secret" in log.read_text() and "hunter2" not in log.read_text()
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_an_error_before_any_task_is_shown(tmp_path):
    with pytest.raises(JobkitError, match="couldn't resolve module/action 'no_such_module'"):
        play(tmp_path, {"no_such_module": {}})


def test_the_wheel_carries_every_folder_that_ansible_is_pointed_at():
    targets = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]
    settings = ConfigParser()
    settings.read(PROJECT / "ansible.cfg")
    folders = {
        value.split("/")[0] for key, value in settings["defaults"].items() if key.endswith(("_path", "_plugins"))
    }
    assert folders | {"site.yml", "playbooks", "charts"} <= targets["wheel"]["force-include"].keys()


def worker_roles(playbook):
    for entry in yaml.safe_load(playbook.read_text()):
        if imported := entry.get("ansible.builtin.import_playbook"):
            yield from worker_roles(playbook.parent / imported)
        elif any(group in entry["hosts"] for group in ("all", "workers", "named_nodes")):
            yield from (role if isinstance(role, str) else role["role"] for role in entry.get("roles", []))


def test_a_new_node_gets_every_role_that_site_yml_gives_a_worker():
    assert set(worker_roles(PROJECT / "site.yml")) <= set(worker_roles(PROJECT / "playbooks/add_node.yml"))
