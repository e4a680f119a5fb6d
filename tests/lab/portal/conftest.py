import pytest

from tests.lab.portal.visiting import visitor_for
from tests.lab.shell import Lab


@pytest.fixture
def guest(lab):
    """Jobs that a test submits as the second user are removed after it."""
    yield (guest := Lab("guest"))
    if jobs := [job.name for job in guest.client.jobs()]:
        guest.jobkit("rm", "--force", "--purge", *jobs)


@pytest.fixture
def visitor(lab):
    return visitor_for(lab)
