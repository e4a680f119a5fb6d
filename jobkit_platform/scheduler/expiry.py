"""Says when a finished job is removed: after its own ttl or the operator's rule, once no other job asks about it."""

import math

from jobkit.model.job import Job
from jobkit.model.quantities import seconds
from jobkit.model.status import Phase
from jobkit_platform.common.config import Config

SUCCESSOR_RETRY_SECONDS = 10


def seconds_left(job: Job, successors: list[Job], config: Config, now: float) -> float:
    """Return how long a finished job stays, at the least. At 0 it is due."""
    left = seconds(job.status.finished_at) + max(_lifetime(job, config), config.least_stay_seconds) - now
    if left <= 0 and any(_will_ask(successor, config) for successor in successors):
        return SUCCESSOR_RETRY_SECONDS
    return max(0, left)


def _lifetime(job: Job, config: Config) -> float:
    own = job.spec.ttl_seconds_after_finished
    return min(math.inf if own is None else own, config.keep_seconds.get("jobs", math.inf))


def _will_ask(successor: Job, config: Config) -> bool:
    """A successor has yet to learn how its predecessors ended, or asks again if it is resumed before it expires."""
    resumable = successor.phase == Phase.FAILED and _lifetime(successor, config) < math.inf
    return (not successor.finished or resumable) and not successor.status.predecessors_succeeded
