"""A generated workload: teams that differ in the size of their jobs, and a backlog of work that only borrows."""

import math
import random
from dataclasses import dataclass

HOUR, DAY = 3600, 86400
GPUS_PER_NODE = 8
# Team -> its nodes, and the weight of each job size in GPUs.
TEAMS: dict[str, tuple[int, dict[int, float]]] = {
    "sweeps": (8, {1: 8, 2: 2, 4: 1}),
    "speech": (4, {1: 3, 2: 3, 4: 2, 8: 1}),
    "vision": (6, {1: 4, 4: 2, 8: 3, 16: 1}),
    "robots": (2, {1: 2, 8: 1}),
    "language": (8, {8: 3, 16: 2, 32: 1}),
}
# Of each team's own GPUs, on average. Days are busier than nights.
GUARANTEED_LOAD, BORROWING_LOAD = 0.6, 0.2
# Lengths are log-normal: most jobs are short, and most of the time goes to a few long ones.
MEDIAN_SECONDS, SPREAD, LONGEST_SECONDS = 2 * HOUR, 1.4, 7 * DAY
# Jobs under a node come in batches of up to this many GPUs, as in a search over hyperparameters.
BATCH = 16


@dataclass(frozen=True)
class Job:
    name: str
    team: str
    arrives: float
    seconds: float
    gpus: int
    borrows: bool

    @property
    def shape(self) -> tuple[int, int]:
        """Tasks, and the GPUs of each."""
        return max(1, self.gpus // GPUS_PER_NODE), min(self.gpus, GPUS_PER_NODE)


def generate(seed: int, days: int) -> list[Job]:
    rng = random.Random(seed)
    jobs: list[Job] = []
    mean_seconds = MEDIAN_SECONDS * math.exp(SPREAD**2 / 2)
    for team, (nodes, mix) in TEAMS.items():
        for load, sizes in ((GUARANTEED_LOAD, mix), (BORROWING_LOAD, {1: 4.0, 2: 2.0, 4: 1.0})):
            batches = {gpus: (BATCH // gpus + 1) / 2 if gpus < GPUS_PER_NODE else 1 for gpus in sizes}
            weights = [weight / batches[gpus] for gpus, weight in sizes.items()]
            mean_gpus = sum(gpus * weight for gpus, weight in sizes.items()) / sum(weights)
            rate, now = load * nodes * GPUS_PER_NODE / (mean_gpus * mean_seconds), 0.0
            while (now := now + rng.expovariate(1.5 * rate)) < days * DAY:
                if 1.5 * rng.random() < 1 + 0.5 * math.sin(2 * math.pi * now / DAY):
                    (gpus,) = rng.choices(list(sizes), weights)
                    for number in range(rng.randint(1, BATCH // gpus) if gpus < GPUS_PER_NODE else 1):
                        seconds = min(LONGEST_SECONDS, rng.lognormvariate(math.log(MEDIAN_SECONDS), SPREAD))
                        jobs.append(Job(f"job-{len(jobs)}", team, now + number, seconds, gpus, sizes is not mix))
    return sorted(jobs, key=lambda job: job.arrives)
