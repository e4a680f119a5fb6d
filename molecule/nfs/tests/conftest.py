import json

import pytest
import testinfra

from tests import vm
from tests.support import PROGRAMS, PROJECT, run


def connect(name):
    return testinfra.get_host(f"ssh://{name}", ssh_config=str(vm.NFS.ssh_config), timeout=60)


@pytest.fixture
def nas():
    return connect("nas")


@pytest.fixture
def node():
    return connect("node")


@pytest.fixture
def play():
    """Returns whether it succeeded, and its output on one line."""

    def play(playbook, *words, **variables):
        given = ["--inventory=molecule/nfs/inventory", "--extra-vars", json.dumps(variables), *words]
        config = {"ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg")}
        result = run(PROGRAMS / "ansible-playbook", playbook, *given, env=config, check=False)
        return result.returncode == 0, " ".join((result.stdout + result.stderr).split())

    return play
