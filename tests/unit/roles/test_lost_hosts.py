import json

import pytest

from tests.support import PROGRAMS, run


@pytest.mark.parametrize(("lost", "go_on"), [("head", set()), ("gpu1", {"head", "gpu2"})])
def test_the_workers_stop_when_the_control_host_fails_but_not_for_each_other(tmp_path, lost, go_on):
    groups = {"control": {"hosts": {"head": {}}}, "workers": {"hosts": {"gpu1": {}, "gpu2": {}}}}
    (tmp_path / "hosts.json").write_text(json.dumps(groups | {"all": {"vars": {"ansible_connection": "local"}}}))
    tasks = [
        {"fail": {}, "when": f"inventory_hostname == '{lost}'"},
        {"import_role": {"name": "cluster", "rolespec_validate": False}},
        {"debug": {"msg": "{{ inventory_hostname }} went on"}},
    ]
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "all", "tasks": tasks}]))
    said = run(PROGRAMS / "ansible-playbook", "-i", tmp_path / "hosts.json", tmp_path / "play.yml", check=False).stdout
    assert {host for host in ("head", "gpu1", "gpu2") if f"{host} went on" in said} == go_on
    assert ("head failed, and the other hosts depend on it" in said) == (not go_on)
