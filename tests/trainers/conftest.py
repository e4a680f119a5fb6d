import itertools

import pytest

from tests.trainers.jobs import Job


@pytest.fixture
def new_job(tmp_path):
    numbers = itertools.count(1)
    return lambda libraries, command: Job(tmp_path / f"job-{next(numbers)}", libraries, command)


@pytest.fixture
def same_as_unbroken(new_job):
    """Halts a job at each place in turn, and compares it with a run that has neither halts nor hooks."""

    def check(libraries, command, places, ranks=1, **how):
        unbroken = new_job(libraries, command).finish(env={"JOBKIT_AUTOSAVE_SECONDS": "0"}, **how)
        job = new_job(libraries, command)
        for place in places:
            job.halt_at(place, rank=ranks - 1, **how)
        job.finish(**how)
        for rank in range(ranks):
            assert job.steps(rank) == unbroken.steps(rank) != []
        assert job.attempts[-1].results == unbroken.results != []
        assert all(len(attempt.results) < len(unbroken.results) for attempt in job.attempts[:-1])
        return job

    return check
