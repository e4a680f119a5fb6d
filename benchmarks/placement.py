"""Times placing a whole gang and recording it in memory, on clusters that are kept 85% full."""

import gc
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count

from jobkit.model import GPU
from jobkit.model.layout import Layout, Machine, Piece
from jobkit_platform.scheduler.placement.holdings import Occupancy, PlacedTask
from jobkit_platform.scheduler.placement.needs import UNIT, Demand, Node, Terms
from jobkit_platform.scheduler.placement.queue import Queue
from jobkit_platform.scheduler.placement.tickets import Request

TARGET_MS, TARGET_RATIO = 0.2, 1.5
TEAMS = [f"team-{number}" for number in range(10)]
SIZES = (1, 2, 4, 8, 16, 32)
FULL = 0.85
ROUNDS, GANGS_PER_ROUND = 20, 300


def gang(gpus: int) -> Demand:
    tasks, each = max(1, gpus // 8), min(gpus, 8)
    amounts = {GPU: each * UNIT, "cpu": 8 * each * UNIT, "memory": each * UNIT << 35, "pods": UNIT}
    return Demand("worker", tasks, tasks, amounts)


class Churn:
    """Each new gang takes the place of random ones that end."""

    def __init__(self, nodes: int) -> None:
        self._random, self._numbers = random.Random(nodes), count()
        self._queue, self._most = Queue(time.time), FULL * nodes * 8 / len(TEAMS)
        self._running: dict[str, list[tuple[Terms, int]]] = {team: [] for team in TEAMS}
        self._used: Counter[str] = Counter()
        machines = [Machine(f"node-{number}", 8) for number in range(nodes)]
        for machine in machines:
            self._queue.set_node(
                Node(machine.name, {GPU: 8 * UNIT, "cpu": 96 * UNIT, "memory": UNIT << 39, "pods": 110 * UNIT})
            )
        pieces = (Piece(machine, 8, TEAMS[number % len(TEAMS)]) for number, machine in enumerate(machines))
        self._queue.configure(Layout.of_pieces(pieces, TEAMS))
        for team in TEAMS:
            while self._used[team] < self._most:
                self._place(team, self._random.choice(SIZES))

    def _place(self, team: str, gpus: int) -> float:
        """Milliseconds from the request to the record, through the queue."""
        number = next(self._numbers)
        terms, demand, queue = Terms(str(number), team, f"user-{number % 7}"), gang(gpus), self._queue
        request = Request(terms, (number, ""), [[demand]])
        began = time.perf_counter()
        queue.offer(request)
        queue.admit()
        nodes = queue.tickets[terms.job].grant["worker"]
        queue.record(Occupancy(terms, [PlacedTask(demand, node) for node in nodes]))
        queue.withdraw(terms.job)
        taken = time.perf_counter() - began
        self._running[team].append((terms, gpus))
        self._used[team] += gpus
        return 1000 * taken

    def gangs(self, number: int) -> Iterator[float]:
        for _ in range(number):
            team, gpus = self._random.choice(TEAMS), self._random.choice(SIZES)
            running = self._running[team]
            while self._used[team] + gpus / 2 > self._most:
                terms, freed = running.pop(self._random.randrange(len(running)))
                self._used[team] -= freed
                self._queue.record(Occupancy(terms, []))
            self._queue.admit()
            yield self._place(team, gpus)


def main() -> None:
    clusters = {nodes: Churn(nodes) for nodes in (1000, 10_000)}
    times: dict[int, list[float]] = {nodes: [] for nodes in clusters}
    gc.collect()
    for _ in range(ROUNDS):
        for nodes, cluster in clusters.items():
            times[nodes] += cluster.gangs(GANGS_PER_ROUND)
    medians = {nodes: statistics.median(taken) for nodes, taken in times.items()}
    for nodes, taken in times.items():
        print(f"{nodes} nodes: median {medians[nodes]:.3f} ms, p99 {statistics.quantiles(taken, n=100)[98]:.3f} ms")
    ratio = medians[10_000] / medians[1000]
    print(f"ratio {ratio:.2f} (targets: {TARGET_MS} ms at 1000 nodes, and a ratio of at most {TARGET_RATIO})")


if __name__ == "__main__":
    main()
