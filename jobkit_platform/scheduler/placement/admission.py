"""An admission cycle is one walk along a virtual cluster's lines.

The first ticket that must wait heads the line for its sources.
"""

import math
from collections.abc import Callable

from jobkit_platform.scheduler.placement import forecast
from jobkit_platform.scheduler.placement.claims import Claims
from jobkit_platform.scheduler.placement.needs import Group
from jobkit_platform.scheduler.placement.placer import Obstacle, Option
from jobkit_platform.scheduler.placement.pool import Holding, Reservation, Source
from jobkit_platform.scheduler.placement.tickets import CPUS, Ticket


class AdmissionCycle:
    def __init__(self, claims: Claims, clock: Callable[[], float]) -> None:
        self._claims, self._clock = claims, clock
        self._allocator, self._holdings = claims.allocator, claims.holdings
        self.heads: dict[Source, Ticket] = {}
        # Their own virtual cluster cannot make room for these tickets, so no hardware is kept idle for them.
        self.bystanders: list[Ticket] = []
        # What stood in the way of each kind of group, so that a long line of like jobs costs one try.
        self._failures: dict[object, Obstacle] = {}
        self._hopeless: dict[object, bool] = {}
        self.obstructed = False

    def take(self, ticket: Ticket) -> None:
        """Give the ticket what reservations it may have. If those are not all, it waits."""
        obstacle = Obstacle.NONE if ticket.reservations else self._reserve(ticket)
        self.obstructed |= bool(obstacle)
        if ticket.borrowing or ticket.is_whole():
            return
        # With its cells free, it waits for CPUs, which jobs without cells would otherwise keep taking.
        wanted = (ticket.sources | {CPUS} if Obstacle.CROWDING in obstacle else ticket.sources) - self.heads.keys()
        if wanted and obstacle and not ticket.reservations and self._is_hopeless(ticket):
            self.bystanders.append(ticket)
        else:
            self.heads |= dict.fromkeys(wanted, ticket)

    def _is_hopeless(self, ticket: Ticket) -> bool:
        kind = tuple(demand.shape for group in ticket.request.groups for demand in group)
        if kind not in self._hopeless:
            rivals = list(self._holdings.rivals(ticket.request.terms, ticket.sources))
            self._hopeless[kind] = not forecast.fits_without(self._allocator, ticket, rivals)
        return self._hopeless[kind]

    def _reserve(self, ticket: Ticket) -> Obstacle:
        request, terms, obstacles = ticket.request, ticket.request.terms, Obstacle.NONE
        ahead = [(source, self.heads[source]) for source in ticket.sources if source in self.heads]
        barred = frozenset(source for source, head in ahead if not self._may_pass(ticket, head, source))
        holding = self._holdings.by_job.get(terms.job) or Holding(terms, ticket.borrowing, since=self._clock())
        if barred == ticket.sources or holding.leaving:
            return obstacles
        may_preempt = terms.preempt and not ticket.borrowing and all(_outranks(head, ticket) for _, head in ahead)
        alone = len(request.groups) == 1
        reserved: list[tuple[Group, list[Option], list[Reservation]]] = []
        for group, options in zip(request.groups, ticket.options, strict=True):
            kind = (terms.priority, terms.vc, may_preempt, barred, *[demand.shape for demand in group])
            if barred:
                options = [tuple(s and tuple(x for x in s if x not in barred) for s in option) for option in options]
            if kind not in self._failures:
                self._claims.obstacles = Obstacle.NONE
                reservations = self._claims.take(holding, group, options, grow=alone)
                if not reservations and may_preempt:
                    reservations = self._claims.preempt(ticket, holding, group, options, grow=alone)
                if reservations:
                    reserved.append((group, options, reservations))
                    continue
                self._failures[kind] = self._claims.obstacles
            obstacles |= self._failures[kind]
        for group, options, reservations in reserved:
            # A group grows only once the others have their least.
            if not alone and any(
                d.most > d.least and (d.one_by_one or len(reserved) == len(request.groups)) for d in group
            ):
                self._allocator.vacate(holding, reservations)
                reservations = self._claims.take(holding, group, options, grow=True) or []
            ticket.reservations += reservations
        if reserved:
            holding.ends = min(holding.ends, self._clock() + request.seconds)
            self._holdings.update(holding)
        return obstacles

    def _may_pass(self, ticket: Ticket, head: Ticket, source: Source) -> bool:
        if _outranks(head, ticket):
            return True
        terms = head.request.terms
        share = self._allocator.shares[terms.vc].get(source)
        if ticket.request.seconds == math.inf or head.reservations or (share and not share.free):
            return False
        if head.horizon is None:
            rivals = list(self._holdings.rivals(terms, head.sources))
            head.horizon = forecast.earliest_start(self._allocator, head, rivals, self._clock())
        return self._clock() + ticket.request.seconds <= head.horizon


def _outranks(head: Ticket, ticket: Ticket) -> bool:
    """Say whether the head could preempt the ticket's job, and so take back whatever that job gets."""
    return head.request.terms.preempt and head.request.terms.priority > ticket.request.terms.priority
