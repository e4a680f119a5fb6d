"""When waiting jobs can start, going by the time limits of those that run."""

import heapq
import math
from collections.abc import Collection, Iterable
from itertools import count

from jobkit_platform.scheduler.placement.allocator import Allocator
from jobkit_platform.scheduler.placement.placer import Placer
from jobkit_platform.scheduler.placement.pool import Holding
from jobkit_platform.scheduler.placement.preemption import Supposing
from jobkit_platform.scheduler.placement.tickets import Ticket


def _can_preempt(ticket: Ticket, other: Holding) -> bool:
    return ticket.request.terms.preempt and other.terms.priority < ticket.request.terms.priority


def _can_start(allocator: Allocator, ticket: Ticket) -> bool:
    trial, groups = Holding(ticket.request.terms), zip(ticket.request.groups, ticket.options, strict=True)
    return any(Placer(allocator, trial).fits(group, option) for group, options in groups for option in options)


def fits_without(allocator: Allocator, ticket: Ticket, rivals: Collection[Holding]) -> bool:
    with Supposing(allocator) as supposing:
        supposing.without(rivals)
        return _can_start(allocator, ticket)


def earliest_start(allocator: Allocator, ticket: Ticket, rivals: Iterable[Holding], now: float) -> float:
    """A job without a time limit may end at any moment, so no backfill can count on it to go on."""

    def frees_at(other: Holding) -> float:
        return now if other.ends == math.inf or other.leaving or _can_preempt(ticket, other) else max(now, other.ends)

    when = now
    with Supposing(allocator) as supposing:
        for other in sorted(rivals, key=frees_at):
            if frees_at(other) > when:
                if _can_start(allocator, ticket):
                    return when
                when = frees_at(other)
            supposing.also_without(other)
        return when if _can_start(allocator, ticket) else now


def estimates(allocator: Allocator, line: Iterable[Ticket], rivals: Iterable[Holding], now: float) -> dict[str, float]:
    """Play a line forward, with every job using all its time, as far as limits make that possible."""
    numbers = count()
    running = [(now if other.leaving else other.ends, next(numbers), other) for other in rivals]
    heapq.heapify(running)
    starts: dict[str, float] = {}
    imagined: list[Holding] = []
    if not running or running[0][0] == math.inf:
        return starts
    with Supposing(allocator) as supposing:

        def end(holding: Holding) -> None:
            if holding in imagined:
                allocator.vacate(holding, holding.reservations)
            else:
                supposing.also_without(holding)

        for ticket in line:
            holding = Holding(ticket.request.terms)
            imagined.append(holding)
            for other in [other for _, _, other in running if _can_preempt(ticket, other)]:
                end(other)
            while not (reserved := _reserve(allocator, holding, ticket)) and running and running[0][0] < math.inf:
                when, _, other = heapq.heappop(running)
                now = max(now, when)
                end(other)
            if not reserved:
                break
            starts[ticket.request.terms.job] = now
            heapq.heappush(running, (now + ticket.request.seconds, next(numbers), holding))
        for holding in imagined:
            end(holding)
    return starts


def _reserve(allocator: Allocator, holding: Holding, ticket: Ticket) -> bool:
    for group, options in zip(ticket.request.groups, ticket.options, strict=True):
        any(Placer(allocator, holding).place(group, option) for option in options)
    return bool(holding.reservations)
