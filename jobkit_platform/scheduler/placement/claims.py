"""Reserves room for a ticket, has the jobs in the way leave, and grants the room once they have."""

import heapq
from collections.abc import Callable, Collection
from operator import methodcaller

from jobkit_platform.scheduler.placement import preemption
from jobkit_platform.scheduler.placement.allocator import Allocator
from jobkit_platform.scheduler.placement.holdings import Holdings
from jobkit_platform.scheduler.placement.needs import Group, Terms
from jobkit_platform.scheduler.placement.placer import Obstacle, Option, Placer
from jobkit_platform.scheduler.placement.pool import Holding, Reservation, Stage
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

    def take(self, holding: Holding, group: Group, options: list[Option], grow: bool) -> list[Reservation] | None:
        for option in options:
            placer = Placer(self.allocator, holding)
            reservations = placer.place(group, option, grow)
            if reservations and len(placer.doomed) > 1 and len({reservation.host for reservation in reservations}) > 1:
                reservations = self._with_fewer_victims(
                    holding, reservations, methodcaller("place", group, option, grow)
                )
            if reservations and preemption.in_the_way(holding, reservations) is not None:
                return reservations
            if reservations:
                self.allocator.vacate(holding, reservations)
            self.obstacles |= Obstacle.CROWDING if reservations else placer.obstacles
        return None

    def _with_fewer_victims(
        self, holding: Holding, reservations: list[Reservation], place: Callable[[Placer], list[Reservation] | None]
    ) -> list[Reservation] | None:
        def victims(reservations: list[Reservation] | None) -> float:
            found = preemption.in_the_way(holding, reservations) if reservations else None
            self.allocator.vacate(holding, reservations or ())
            return float("inf") if found is None else sum(not victim.leaving for victim in found)

        wide = (
            other for other in self.holdings.borrowers if other.reservations[0].host is not other.reservations[-1].host
        )
        best: tuple[float, list[Holding]] = victims(reservations), []
        for other in heapq.nlargest(WIDE_BORROWERS_TRIED, wide, key=lambda other: other.gpus):
            if (count := victims(place(Placer(self.allocator, holding, [other])))) < best[0]:
                best = count, [other]
        return place(Placer(self.allocator, holding, best[1]))

    def preempt(
        self, ticket: Ticket, holding: Holding, group: Group, options: list[Option], grow: bool
    ) -> list[Reservation] | None:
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
            if reservations := self.take(holding, group, options, grow):
                supposing.make_it_so()
                for victim in victims:
                    self.holdings.demote(victim)
                    self._displace(victim, None if victim.terms.lazy else terms)
            return reservations

    def grant_if_clear(self, holding: Holding, reservations: list[Reservation]) -> int | None:
        """Grant the room if nobody is in the way. Return how many still are, or None if the claim is void."""
        victims = preemption.in_the_way(holding, reservations)
        if victims is None or not all(
            reservation.demand.accepts(reservation.host.node) for reservation in reservations
        ):
            return None
        for victim in victims:
            self._displace(victim, holding.terms)
        if not preemption.has_room_now(holding, reservations):
            return max(1, len(victims))
        for reservation in reservations:
            reservation.stage = Stage.GRANTED
        return 0

    def _displace(self, victim: Holding, by: Terms | None) -> None:
        if not victim.evicted_by:
            victim.evicted_by = by
            self._displaced(victim)
