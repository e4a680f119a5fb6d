"""Plays a trace through a policy, in simulated time."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from benchmarks.sharing.policies import Policy
from benchmarks.sharing.trace import Job


@dataclass
class Outcome:
    # Guaranteed job -> seconds from its arrival to its start.
    waits: dict[Job, float] = field(default_factory=dict)
    # GPU-seconds of training before `until`. The time that a halt takes does not count.
    work: float = 0


def replay(policy: Policy, jobs: Iterable[Job], grace: float, until: float) -> Outcome:
    """An evicted job takes all of `grace` to save, and later goes on from there."""
    order, outcome = count(), Outcome()
    events = [(job.arrives, next(order), "arrive", job) for job in jobs]
    left = {job: job.seconds for *_, job in events}
    # Job -> when it started, and the number of the event that ends it.
    running: dict[Job, tuple[float, int]] = {}

    def stop(job: Job) -> None:
        since, _ = running.pop(job)
        left[job] -= now - since
        outcome.work += job.gpus * max(0, min(now, until) - since)

    while events:
        now, number, kind, job = heapq.heappop(events)
        if kind == "finish":
            if job not in running or running[job][1] != number:
                continue
            stop(job)
        if kind != "arrive":
            policy.leave(job)
        if kind != "finish":
            policy.submit(job)
        started, evicted = policy.decide(now)
        for job in started:
            running[job] = now, next(order)
            heapq.heappush(events, (now + left[job], running[job][1], "finish", job))
            if not job.borrows:
                outcome.waits[job] = now - job.arrives
        for job in (job for job in evicted if job in running):
            stop(job)
            heapq.heappush(events, (now + grace, next(order), "halted", job))
    return outcome
