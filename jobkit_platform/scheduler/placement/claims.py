"""From a ticket's turn to its grant: take seats, have those in the way leave, and wait until they have."""

import heapq
from collections.abc import Callable, Collection
from operator import methodcaller

from jobkit_platform.scheduler.placement import preemption
from jobkit_platform.scheduler.placement.allocator import Allocator
from jobkit_platform.scheduler.placement.holdings import Holdings
from jobkit_platform.scheduler.placement.needs import Group, Terms
from jobkit_platform.scheduler.placement.placer import Obstacle, Option, Placer
from jobkit_platform.scheduler.placement.pool import Holding, Seat, Stage
from jobkit_platform.scheduler.placement.preemption import Supposing
from jobkit_platform.scheduler.placement.tickets import Ticket

# A borrower that spans nodes can free several at the price of one victim.
WIDE_BORROWERS_TRIED = 3


class Claims:
    def __init__(self, allocator: Allocator, holdings: Holdings, displaced: Callable[[Holding], None]) -> None:
        """`displaced` hears of each job that lost its cells, or has to leave."""
        self.allocator, self.holdings, self._displaced = allocator, holdings, displaced
        # What the tries have met since this was last reset.
        self.obstacles = Obstacle.NONE

    def take(self, holding: Holding, group: Group, options: list[Option], grow: bool) -> list[Seat] | None:
        for option in options:
            placer = Placer(self.allocator, holding)
            seats = placer.place(group, option, grow)
            if seats and len(placer.doomed) > 1 and len({seat.host for seat in seats}) > 1:
                seats = self._with_fewer_victims(holding, seats, methodcaller("place", group, option, grow))
            if seats and preemption.in_the_way(holding, seats) is not None:
                return seats
            if seats:
                self.allocator.vacate(holding, seats)
            self.obstacles |= Obstacle.CROWDING if seats else placer.obstacles
        return None

    def _with_fewer_victims(
        self, holding: Holding, seats: list[Seat], place: Callable[[Placer], list[Seat] | None]
    ) -> list[Seat] | None:
        def victims(seats: list[Seat] | None) -> float:
            found = preemption.in_the_way(holding, seats) if seats else None
            self.allocator.vacate(holding, seats or ())
            return float("inf") if found is None else sum(not victim.leaving for victim in found)

        wide = (other for other in self.holdings.borrowers if other.seats[0].host is not other.seats[-1].host)
        best: tuple[float, list[Holding]] = victims(seats), []
        for other in heapq.nlargest(WIDE_BORROWERS_TRIED, wide, key=lambda other: other.gpus):
            if (count := victims(place(Placer(self.allocator, holding, [other])))) < best[0]:
                best = count, [other]
        return place(Placer(self.allocator, holding, best[1]))

    def preempt(
        self, ticket: Ticket, holding: Holding, group: Group, options: list[Option], grow: bool
    ) -> list[Seat] | None:
        """Take cells from jobs of lower priority, but only if the group then fits."""
        terms = holding.terms
        lower = list(self.holdings.rivals(terms, ticket.sources, below=terms.priority))
        if not lower:
            return None
        leaving = [other for other in self.holdings.rivals(terms, ticket.sources) if other.leaving]
        with Supposing(self.allocator) as supposing:

            def enough(gone: Collection[Holding]) -> bool:
                supposing.without(gone)
                placers = [Placer(self.allocator, holding) for _ in options]
                fits = any(placer.fits(group, option) for placer, option in zip(placers, options, strict=True))
                for placer in placers:
                    self.obstacles |= placer.obstacles
                return fits

            victims = preemption.choose(dict.fromkeys(lower + leaving), enough)
            if not victims or all(victim.leaving for victim in victims):
                return None
            supposing.without(victims)
            if seats := self.take(holding, group, options, grow):
                supposing.make_it_so()
                for victim in victims:
                    self.holdings.demote(victim)
                    self._displace(victim, None if victim.terms.lazy else terms)
            return seats

    def settle(self, holding: Holding, seats: list[Seat]) -> int | None:
        """Grants the seats if nobody is in the way. Returns how many still are, or None if the claim is void."""
        victims = preemption.in_the_way(holding, seats)
        if victims is None or not all(seat.demand.accepts(seat.host.node) for seat in seats):
            return None
        for victim in victims:
            self._displace(victim, holding.terms)
        if not preemption.has_room_now(holding, seats):
            return max(1, len(victims))
        for seat in seats:
            seat.stage = Stage.GRANTED
        return 0

    def _displace(self, victim: Holding, by: Terms | None) -> None:
        if not victim.evicted_by:
            victim.evicted_by = by
            self._displaced(victim)
