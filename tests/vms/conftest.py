"""Jobs on the default install, with real kernels and NFS. `make test-vms` runs them."""

import pytest

from jobkit_ops.lab import requirements
from tests.support import cannot_run, eventually
from tests.vm import CLUSTER
from tests.vms import cluster


@pytest.fixture(scope="session")
def installed():
    """Machines that were already on stay on."""
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    were_on = all(map(CLUSTER.pid, CLUSTER.machines))
    try:
        cluster.install()
        yield
    finally:
        if not were_on:
            CLUSTER.stop()


def _served(name):
    user = cluster.User(name)
    eventually(user.is_served, "the cluster to serve", cluster.PATIENCE_SECONDS, pause=5)
    user.remove_jobs()
    return user


@pytest.fixture
def user(installed):
    yield (user := _served("trainer"))
    user.remove_jobs()


@pytest.fixture
def hoarder(installed):
    yield (user := _served("hoarder"))
    user.remove_jobs()
