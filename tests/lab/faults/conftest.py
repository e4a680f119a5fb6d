import pytest

from tests.lab.faults.arena import Arena
from tests.lab.faults.schedulers import Replica
from tests.proxy import Proxy
from tests.support import eventually

SCHEDULER = ("--namespace=jobkit-system", "deployment/jobkit-scheduler")


@pytest.fixture
def arena(running_lab, dice):
    """A test ends with `arena.settle()`."""
    arena = Arena(running_lab, dice)
    yield arena
    arena.clear()


@pytest.fixture
def proxy(running_lab, tmp_path):
    proxy = Proxy(running_lab.kubeconfig, tmp_path)
    yield proxy
    proxy.close()


@pytest.fixture(scope="module")
def without_the_labs_scheduler(running_lab):
    running_lab.admin("scale", *SCHEDULER, "--replicas=0")
    yield
    running_lab.admin("scale", *SCHEDULER, "--replicas=1")
    running_lab.admin("rollout", "status", *SCHEDULER)


@pytest.fixture
def replicas(without_the_labs_scheduler, arena, tmp_path):
    """`replicas(n)` starts n schedulers, of which the first leads."""
    started = []

    def start(count, *program):
        for number in range(count):
            started.append(Replica(f"replica-{number}", arena, tmp_path))
            started[-1].start(*program)
            eventually(started[0].leads, "a leader")
        return started

    yield start
    try:
        arena.clear()
    finally:
        for replica in started:
            replica.close()
    for replica in started:
        assert "Traceback" not in replica.log.read_text()
