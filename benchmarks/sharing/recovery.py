"""Effective training time when hardware fails and jobs hang, all simulated: python -m benchmarks.sharing.recovery

The scheduler's own queue places the sharing traces' guaranteed jobs. docs/performance.md states the assumptions.
"""

import heapq
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count

from benchmarks.sharing.policies import VirtualClusters
from benchmarks.sharing.trace import DAY, GPUS_PER_NODE, HOUR, TEAMS, Job, generate

SEEDS, DAYS, TARGET = range(1, 6), 60, 0.97
NODES = {team: nodes for team, (nodes, _) in TEAMS.items()}
# These are incidents in 1,000 node-days: none, Meta's two clusters, and ten times the worse of those.
RATES = (0, 2.34, 6.5, 65)
# A tenth of the incidents are hangs, and GPUs or their memory caused 220 of Llama 3's 419.
KINDS = {"hang": 0.1, "gpu": 0.53, "host": 0.37}
START_SECONDS, SAVE_SECONDS, REPAIR_SECONDS = 120, 10, DAY
# These are the product's defaults. A hang is seen a reading and a report after its 300 s.
AUTOSAVE_SECONDS, GRACE_SECONDS, HANG_SECONDS, LOST_HOST_SECONDS = 600, 60, 310, 260
KNOWN_SAVED, WORKING_HOURS, LOOKS_EVERY, READS_MAIL_AFTER = 0.7, (9, 18), 3 * HOUR, HOUR / 4


@dataclass
class Run:
    # This is the training that is not yet saved, in seconds.
    left: float
    is_known_saved: bool
    first_start: float | None = None
    # These are set while the job trains.
    since: float | None = None
    attempt: int = 0


def at_work(when: float) -> float:
    """Return the first moment from then on at which the owner is at their desk, on any day of the week."""
    day, hour = divmod(when, DAY)
    opens, closes = (HOUR * it for it in WORKING_HOURS)
    return when if opens <= hour < closes else (day + (hour >= closes)) * DAY + opens


class Replay:
    def __init__(self, seed: int, rate: float, watched: bool) -> None:
        self._policy, self._watched, self._now = VirtualClusters(NODES), watched, 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order, rng = count(), random.Random(seed)
        self._runs = {
            job: Run(job.seconds, rng.random() < KNOWN_SAVED) for job in generate(seed, DAYS) if not job.borrows
        }
        # Each finished job has the time from its first start to its end.
        self.elapsed: dict[Job, float] = {}
        for job in self._runs:
            self._at(job.arrives, partial(self._policy.submit, job))
        nodes, now = sum(NODES.values()), 0.0
        while rate and (now := now + rng.expovariate(rate / 1000 / DAY * nodes)) < DAYS * DAY:
            (kind,) = rng.choices(list(KINDS), list(KINDS.values()))
            place = f"node-{rng.randrange(nodes)}", rng.randrange(GPUS_PER_NODE)
            self._at(now, partial(self._incident, kind, *place, rng.uniform(0, LOOKS_EVERY)))

    def _at(self, when: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (when, next(self._order), action))

    def run(self) -> "Replay":
        while self._events:
            self._now, _, action = heapq.heappop(self._events)
            action()
            for job in self._policy.decide(self._now)[0]:
                run = self._runs[job]
                run.first_start = self._now if run.first_start is None else run.first_start
                run.since, run.attempt = self._now + START_SECONDS, run.attempt + 1
                self._at(
                    run.since + run.left * (1 + SAVE_SECONDS / AUTOSAVE_SECONDS),
                    partial(self._finish, job, run.attempt),
                )
        return self

    def _finish(self, job: Job, attempt: int) -> None:
        if (run := self._runs[job]).attempt == attempt and run.since is not None:
            run.since, self.elapsed[job] = None, self._now - (run.first_start or 0)
            self._policy.leave(job)

    def _incident(self, kind: str, node: str, card: int, next_look: float) -> None:
        on_cards = self._policy.jobs_on(node)
        if kind != "hang":
            self._policy.set_usable(node, False)
            self._at(self._now + REPAIR_SECONDS, partial(self._policy.set_usable, node, True))
        for job in dict.fromkeys(on_cards if kind == "host" else on_cards[card : card + 1]):
            if (since := (run := self._runs[job]).since) is not None:
                saves = max(0, self._now - since) // (AUTOSAVE_SECONDS + SAVE_SECONDS)
                run.left, run.since = max(0, run.left - saves * AUTOSAVE_SECONDS), None
                freed, queued = self._recovery(kind, run, at_work(self._now + next_look))
                self._at(freed, partial(self._policy.leave, job))
                self._at(queued, partial(self._policy.submit, job))

    def _recovery(self, kind: str, run: Run, noticed: float) -> tuple[float, float]:
        """Return when the job frees its GPUs, and when it is back in the queue."""
        now = self._now
        if kind == "host":
            return now + LOST_HOST_SECONDS, now + LOST_HOST_SECONDS
        if kind == "gpu":
            return now + GRACE_SECONDS, now + GRACE_SECONDS if self._watched else max(noticed, now + GRACE_SECONDS)
        if self._watched:
            marked = now + HANG_SECONDS
            noticed = marked if run.is_known_saved else min(max(noticed, marked), at_work(marked + READS_MAIL_AFTER))
        return noticed + GRACE_SECONDS, noticed + GRACE_SECONDS


def effective(replays: list[Replay], least_gpus: int) -> float:
    jobs = [(job, took) for replay in replays for job, took in replay.elapsed.items() if job.gpus >= least_gpus]
    return sum(job.gpus * job.seconds for job, _ in jobs) / sum(job.gpus * took for job, took in jobs)


def main() -> None:
    print(f"Effective training time of all jobs (and of those on several nodes). The target is {TARGET:.0%}.")
    for rate in RATES:
        cells = []
        for watched in (False, True) if rate else (True,):
            replays = [Replay(seed, rate, watched).run() for seed in SEEDS]
            figures = effective(replays, 1), effective(replays, 2 * GPUS_PER_NODE)
            cells.append(f"{'with' if watched else 'without'} the agents {figures[0]:.2%} ({figures[1]:.2%})")
        print(f"  {rate:g} incidents in 1,000 node-days: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
