"""What an operator sees of a slow task, with real Ansible on this machine.

The slow task ends only once the test has read about it, so news that came late would never come.
"""

import json
import os
import re
import sys

import pexpect
import pytest
from pexpect.popen_spawn import PopenSpawn

from tests.support import PROGRAMS, PROJECT

THROUGH_JOBKIT = (
    "import pathlib, sys; from jobkit_ops.cluster import playbooks;"
    "playbooks.run(sys.argv[3], playbooks.Options([pathlib.Path(sys.argv[2])]))"
)
COMMANDS = {"ansible": [str(PROGRAMS / "ansible-playbook")], "jobkit": [sys.executable, "-c", THROUGH_JOBKIT]}


def start(folder, program, terminal, **settings):
    variables = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "thing": "the gate"}
    variables["mitogen_task_isolation"] = "fork"  # Otherwise these hosts share one process, and take turns.
    hosts = {"all": {"hosts": dict.fromkeys(["quick", "slow", "skipped"]), "vars": variables}}
    gate = f"timeout 100 sh -c 'until [ {{{{ inventory_hostname }}}} = quick -o -e {folder}/open ]; do sleep 0.1; done'"
    (folder / "included.yml").write_text(json.dumps([{"name": "Not wanted", "debug": {}, "when": False}]))
    tasks = [
        {"name": "Include", "include_tasks": "included.yml"},
        {"name": "Stumble", "fail": {}, "ignore_errors": True},
        {"name": "Wait for {{ thing }}", "command": gate, "when": "inventory_hostname != 'skipped'"},
    ]
    (folder / "hosts.yml").write_text(json.dumps(hosts))
    (folder / "play.yml").write_text(json.dumps([{"name": "Try it", "hosts": "all", "tasks": tasks}]))
    command = [*COMMANDS[program], "-i", str(folder / "hosts.yml"), str(folder / "play.yml")]
    environment = os.environ | {"ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg"), "TERM": "xterm"} | settings
    environment.pop("PYTHONUNBUFFERED", None)
    options = {"cwd": folder, "env": environment, "encoding": "utf-8", "timeout": 90}
    if terminal:
        return pexpect.spawn(command[0], command[1:], dimensions=(24, 200), **options)
    return PopenSpawn(command, **options)


def finish(folder, run):
    (folder / "open").touch()
    run.expect(pexpect.EOF)
    assert run.wait() == 0, run.before


@pytest.mark.parametrize(
    ("program", "terminal"),
    [("ansible", False), ("jobkit", False), pytest.param("ansible", True, marks=pytest.mark.slow)],
)
def test_a_slow_task_is_named_again_and_again_with_the_hosts_that_it_waits_for(tmp_path, program, terminal):
    run = start(tmp_path, program, terminal, JOBKIT_SLOW_TASK_AFTER="0.5", JOBKIT_SLOW_TASK_EVERY="0.2")
    try:
        run.expect(r"STILL RUNNING \[Wait for the gate\] \d+ s, waiting for slow\r?\n")
        run.expect(r"STILL RUNNING \[Wait for the gate\] \d+ s, waiting for slow\r?\n")
        assert not re.search(r"RUNNING \[(?!Wait)", run.before)
    finally:
        finish(tmp_path, run)


@pytest.mark.slow
def test_the_spinner_counts_a_slow_tasks_time(tmp_path):
    run = start(tmp_path, "jobkit", terminal=True)
    try:
        run.expect(r"Try it: Wait for the gate \((\d+) s, waiting for slow\)")
        run.expect(rf"Try it: Wait for the gate \((?!{run.match[1]} )\d+ s, waiting for slow\)")
    finally:
        finish(tmp_path, run)
    assert "STILL RUNNING [Wait for the gate]" in next(tmp_path.glob(".logs/*.log")).read_text()


def test_quick_and_skipped_tasks_stay_quiet(tmp_path):
    run = start(tmp_path, "ansible", terminal=False, JOBKIT_SLOW_TASK_AFTER="80")
    finish(tmp_path, run)
    assert "TASK [Wait for the gate]" in run.before
    assert "RUNNING" not in run.before and "Not wanted" not in run.before and "WARNING" not in run.before
