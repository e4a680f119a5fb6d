"""The two ways of sharing that are compared."""

from collections import defaultdict, deque
from typing import Protocol

from benchmarks.sharing.trace import GPUS_PER_NODE, Job
from jobkit.model import GPU
from jobkit.model.layout import Layout, Machine, Piece
from jobkit_platform.scheduler.placement.holdings import Occupancy, PlacedTask
from jobkit_platform.scheduler.placement.needs import UNIT, Demand, Node, Terms
from jobkit_platform.scheduler.placement.queue import Queue
from jobkit_platform.scheduler.placement.tickets import Request


class Policy(Protocol):
    def submit(self, job: Job) -> None: ...

    def leave(self, job: Job) -> None:
        """It has finished, or has halted after an eviction."""

    def decide(self, now: float) -> tuple[list[Job], list[Job]]:
        """The jobs that start, and those that are told to halt."""


class VirtualClusters:
    """The scheduler's own queue."""

    def __init__(self, nodes: dict[str, int]) -> None:
        self._now = 0.0
        self._queue = Queue(lambda: self._now)
        self._requests: dict[str, tuple[Job, Request]] = {}
        self._entitled_since: dict[str, float] = {}
        # The most seconds that a job's own cells were not to be had.
        self.longest_clearing = 0.0
        owners = [team for team, count in nodes.items() for _ in range(count)]
        pieces = [Piece(Machine(f"node-{n}", GPUS_PER_NODE), GPUS_PER_NODE, team) for n, team in enumerate(owners)]
        for piece in pieces:
            self._queue.set_node(Node(piece.machine.name, {GPU: GPUS_PER_NODE * UNIT}))
        self._queue.configure(Layout.of_pieces(pieces, nodes))

    def submit(self, job: Job) -> None:
        tasks, gpus = job.shape
        terms = Terms(job.name, job.team, job.team, -1 if job.borrows else 0)
        request = Request(terms, (int(job.arrives * 1000), ""), [[Demand("worker", tasks, tasks, {GPU: gpus * UNIT})]])
        self._requests[job.name] = job, request
        self._queue.offer(request)

    def leave(self, job: Job) -> None:
        self._queue.record(Occupancy(self._requests[job.name][1].terms, []))

    def set_usable(self, node: str, usable: bool) -> None:
        self._queue.set_node(Node(node, {GPU: GPUS_PER_NODE * UNIT}, usable=usable))

    def jobs_on(self, node: str) -> list[Job]:
        """Return the job on each of the node's GPUs that has one."""
        held = self._queue.allocator.pool.host(node).reservations
        return [self._requests[it.holding.terms.job][0] for it in held for _ in range(it.demand.gpus)]

    def decide(self, now: float) -> tuple[list[Job], list[Job]]:
        self._now, queue, started, evicted = now, self._queue, [], []
        for name in sorted(queue.admit()):
            job, request = self._requests[name]
            if name in queue.tickets and queue.tickets[name].reservations:
                self._entitled_since.setdefault(name, now)
            if name in queue.tickets and (grant := queue.tickets[name].grant):
                self.longest_clearing = max(self.longest_clearing, now - self._entitled_since.pop(name))
                queue.record(
                    Occupancy(request.terms, [PlacedTask(request.groups[0][0], node) for node in grant["worker"]], now)
                )
                queue.withdraw(name)
                started.append(job)
            if name in queue.holdings.by_job and queue.holdings.by_job[name].evicted_by:
                evicted.append(job)
        return started, evicted


class Quota:
    """A count of GPUs for each team, first come first served. Borrowers give way to anyone."""

    def __init__(self, nodes: dict[str, int], packs: bool) -> None:
        """It `packs` jobs onto the fullest node, or else spreads them, as kube-scheduler does by default."""
        self._sign = -1 if packs else 1
        self._quota = {team: count * GPUS_PER_NODE for team, count in nodes.items()}
        self._owned, self._lent = ([0] * sum(nodes.values()) for _ in range(2))
        self._lines: defaultdict[str, deque[Job]] = defaultdict(deque)
        self._would_borrow: list[Job] = []
        self._nodes: dict[Job, list[int]] = {}
        self._clearing: list[Job] = []
        self._halting: set[Job] = set()

    def submit(self, job: Job) -> None:
        (self._would_borrow if job.borrows else self._lines[job.team]).append(job)

    def leave(self, job: Job) -> None:
        self._charge(job, self._nodes.pop(job), -1)
        self._halting.discard(job)

    def _charge(self, job: Job, nodes: list[int], sign: int) -> None:
        for node in nodes:
            (self._lent if job.borrows else self._owned)[node] += sign * job.shape[1]
        self._quota[job.team] -= 0 if job.borrows else sign * job.gpus

    def _place(self, job: Job) -> bool:
        tasks, gpus = job.shape
        owned, lent = self._owned, self._lent
        fitting = [n for n in range(len(owned)) if owned[n] + lent[n] * job.borrows + gpus <= GPUS_PER_NODE]
        if len(fitting) < tasks or (not job.borrows and job.gpus > self._quota[job.team]):
            return False
        fitting.sort(
            key=lambda n: (owned[n] > 0, -owned[n] - lent[n]) if job.borrows else (self._sign * owned[n], lent[n])
        )
        self._nodes[job] = fitting[:tasks]
        self._charge(job, fitting[:tasks], 1)
        return True

    def _excess(self, node: int) -> int:
        return self._owned[node] + self._lent[node] - GPUS_PER_NODE

    def decide(self, now: float) -> tuple[list[Job], list[Job]]:
        evicted = []
        for line in sorted(filter(None, self._lines.values()), key=lambda line: line[0].arrives):
            while line and self._place(line[0]):
                self._clearing.append(line.popleft())
        for node in {node for job in self._clearing for node in self._nodes[job] if self._excess(node) > 0}:
            guests = [job for job, nodes in self._nodes.items() if job.borrows and node in nodes]
            freed = sum(job.gpus for job in guests if job in self._halting)
            for job in sorted(guests, key=lambda job: -job.gpus):
                if freed < self._excess(node) and job not in self._halting:
                    freed += job.gpus
                    self._halting.add(job)
                    evicted.append(job)
        started = [job for job in self._clearing if all(self._excess(node) <= 0 for node in self._nodes[job])]
        self._clearing = [job for job in self._clearing if job not in started]
        too_large = GPUS_PER_NODE + 1
        for job in sorted(self._would_borrow, key=lambda job: job.arrives):
            if job.gpus < too_large and self._place(job):
                self._would_borrow.remove(job)
                started.append(job)
            else:
                too_large = min(too_large, job.gpus)
        return started, evicted
