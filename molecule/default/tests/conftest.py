import json

import pytest
import testinfra

from jobkit_ops.lab.layout import HOSTS, SSH_CONFIG


def connect(name):
    return testinfra.get_host(f"ssh://{name}", ssh_config=str(SSH_CONFIG))


@pytest.fixture(params=[host.name for host in HOSTS])
def server(request):
    return connect(request.param)


@pytest.fixture
def control():
    return connect("control1")


@pytest.fixture
def worker():
    return connect("worker1")


@pytest.fixture
def kubectl(control):
    def kubectl(arguments, stdin=None):
        source = "echo %s | " if stdin else ""
        command = f"{source}kubectl --kubeconfig /etc/kubernetes/admin.conf {arguments}"
        return control.check_output(command, *([json.dumps(stdin)] if stdin else []))

    return kubectl
