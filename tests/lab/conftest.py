import pytest

from jobkit_ops.lab import requirements
from tests.lab.shell import Lab
from tests.support import cannot_run


@pytest.fixture(scope="session")
def running_lab():
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    return Lab()


@pytest.fixture
def lab(running_lab):
    """Jobs that a test submits are removed after it."""
    before = {job.name for job in running_lab.client.jobs()}
    yield running_lab
    if left := {job.name for job in running_lab.client.jobs()} - before:
        running_lab.jobkit("rm", "--force", "--purge", *left)
