import itertools

import pytest

from tests.trainers.environments import python_with
from tests.trainers.jobs import Job, compare_with_unbroken


@pytest.fixture
def new_job(tmp_path):
    numbers = itertools.count(1)
    return lambda libraries, command: Job(tmp_path / f"job-{next(numbers)}", python_with(libraries), command)


@pytest.fixture
def same_as_unbroken(new_job):
    def check(libraries, command, places, **how):
        return compare_with_unbroken(lambda: new_job(libraries, command), places, **how)

    return check
