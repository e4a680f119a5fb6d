"""What each job holds, kept equal to what its status says. A restart or a new layout moves no task."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jobkit.model.layout import Layout
from jobkit_platform.scheduler.placement.allocator import Allocator
from jobkit_platform.scheduler.placement.fair_share import FairShare, weight
from jobkit_platform.scheduler.placement.needs import Demand, Terms
from jobkit_platform.scheduler.placement.pool import Holding, Reservation, Source, Stage
from jobkit_platform.scheduler.placement.tickets import CPUS

# Role -> node -> the granted cell of each task there, or "".
Addresses = dict[str, dict[str, list[str]]]


class PlacedTask(NamedTuple):
    demand: Demand
    node: str
    address: str = ""


@dataclass(frozen=True, slots=True)
class Occupancy:
    """It lists a job's live tasks, as its status has them."""

    terms: Terms
    tasks: Sequence[PlacedTask]
    since: float = 0
    ends: float = math.inf
    stopping: bool = False


class Holdings:
    def __init__(self, allocator: Allocator, fair_share: FairShare) -> None:
        self._allocator, self._fair_share = allocator, fair_share
        self.by_job: dict[str, Holding] = {}
        # Virtual cluster -> priority -> the jobs that have its cells.
        self._owners: defaultdict[str, dict[int, dict[Holding, None]]] = defaultdict(dict)
        self.borrowers: dict[Holding, None] = {}
        # Borrowers against their will.
        self._demoted: defaultdict[str, dict[Holding, None]] = defaultdict(dict)

    def update(self, holding: Holding, terms: Terms | None = None) -> None:
        """Index the holding again, after a change in its reservations, its borrowing or its terms."""
        old = holding.terms
        tiers = self._owners[old.vc]
        if old.priority in tiers and tiers[old.priority].pop(holding, 0) is None and not tiers[old.priority]:
            del tiers[old.priority]
        self.borrowers.pop(holding, None)
        self._demoted[old.vc].pop(holding, None)
        terms = holding.terms = terms or old
        self._fair_share.hold(terms, weight([(reservation.demand, 1) for reservation in holding.reservations]))
        if not holding.reservations:
            self.by_job.pop(terms.job, None)
            return
        self.by_job[terms.job] = holding
        if not holding.borrowing:
            self._owners[terms.vc].setdefault(terms.priority, {})[holding] = None
            return
        self.borrowers[holding] = None
        if terms.priority >= 0:
            self._demoted[terms.vc][holding] = None

    def rivals(self, terms: Terms, sources: Collection[Source], below: float = math.inf) -> Iterator[Holding]:
        """Yield the other jobs of its virtual cluster, under a priority, that hold what it wants."""
        for holding in (h for priority, tier in self._owners[terms.vc].items() if priority < below for h in tier):
            if holding.terms.job != terms.job and (
                CPUS in sources
                or any(not reservation.bin or reservation.bin.source in sources for reservation in holding.reservations)
            ):
                yield holding

    def record(self, record: Occupancy) -> bool:
        """Return whether anything changed that may let another job start."""
        terms = record.terms
        holding = self.by_job.get(terms.job) or Holding(terms, borrowing=terms.priority < 0)
        missing: defaultdict[tuple[str, str], list[PlacedTask]] = defaultdict(list)
        for task in record.tasks:
            missing[task.demand.role, task.node].append(task)
        surplus = []
        for reservation in holding.reservations:
            if reservation.stage is not Stage.CLAIMED and (
                tasks := missing[reservation.demand.role, reservation.host.node.name]
            ):
                del tasks[0]
                reservation.stage = Stage.RECORDED
            elif reservation.stage is Stage.RECORDED:
                surplus.append(reservation)
        if surplus:
            self._allocator.vacate(holding, surplus)
        changed = bool(surplus) or holding.terms != terms
        if record.tasks:
            changed |= record.stopping != holding.stopping
            holding.since, holding.ends, holding.stopping = record.since, record.ends, record.stopping
        found = [self._adopt(holding, task) for tasks in missing.values() for task in tasks]
        if terms.priority < 0 and not holding.borrowing:
            self.demote(holding)
        elif found and not (_may_own(holding) and self._allocator.own(holding, exactly=False)):
            self._allocator.disown(holding)
        if changed or found:
            self.update(holding, terms)
        return changed or bool(found)

    def _adopt(self, holding: Holding, task: PlacedTask) -> Reservation:
        reservation = self._allocator.reserve(holding, task.demand, self._allocator.pool.host(task.node))
        reservation.stage, reservation.address = Stage.RECORDED, task.address
        return reservation

    def demote(self, holding: Holding) -> None:
        self._allocator.disown(holding)
        for reservation in holding.reservations:
            reservation.address = ""
        self.update(holding)

    def has_demoted(self, vc: str) -> bool:
        return bool(self._demoted[vc])

    def promote(self, vc: str, above: int) -> list[Holding]:
        """Give idle cells back to the jobs above a priority that lost theirs, if they lie where those jobs run."""
        demoted = sorted((holding for holding in self._demoted[vc] if holding.terms.priority > above), key=_seniority)
        promoted = [h for h in demoted if not h.leaving and self._allocator.own(h, exactly=False)]
        for holding in promoted:
            self.update(holding)
        return promoted

    def configure(self, layout: Layout) -> None:
        """Jobs keep the cells that they had, or else take others around them, or else borrow."""
        holdings = sorted(self.by_job.values(), key=_seniority)
        for holding in holdings:
            self._allocator.disown(holding)
        self._allocator.configure(layout)
        for exactly in (True, False):
            for holding in holdings:
                if holding.borrowing and _may_own(holding):
                    self._allocator.own(holding, exactly)
        for holding in holdings:
            (self.demote if holding.borrowing else self.update)(holding)

    def addresses(self, job: str, tasks: Iterable[tuple[str, str]]) -> Addresses:
        """For these pairs of role and node, return what `PlacedTask.address` should be after a restart."""
        wanted = Counter(tasks)
        found: Addresses = {}
        for reservation in self.by_job[job].reservations if job in self.by_job else ():
            role, node = key = reservation.demand.role, reservation.host.node.name
            if reservation.stage is not Stage.CLAIMED and wanted[key]:
                wanted[key] -= 1
                found.setdefault(role, {}).setdefault(node, []).append(reservation.address)
        return found


def _seniority(holding: Holding) -> tuple[int, float]:
    return -holding.terms.priority, holding.since


def _may_own(holding: Holding) -> bool:
    was_preempted = holding.leaving and not any(reservation.address for reservation in holding.reservations)
    return holding.terms.priority >= 0 and not was_preempted
