"""A job's request for room, and the order in which a virtual cluster's requests are served."""

import heapq
import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from jobkit_platform.scheduler.placement.needs import Group, Terms
from jobkit_platform.scheduler.placement.placer import Option
from jobkit_platform.scheduler.placement.pool import Placement, Reservation, Source

# What jobs that take no cells compete for.
CPUS = Source("")


@dataclass(frozen=True, slots=True)
class Request:
    terms: Terms
    # Lowest first.
    age: tuple[int, str]
    groups: list[Group]
    # The longest that it can keep its reservations.
    seconds: float = math.inf


class Wait(NamedTuple):
    reason: str
    message: str


@dataclass(eq=False, slots=True)
class Ticket:
    request: Request
    wait: Wait
    borrowing: bool = False
    # For each group, the ways to place it on an otherwise empty cluster, as the nodes were at `options_epoch`.
    options: list[list[Option]] = field(default_factory=list)
    sources: frozenset[Source] = frozenset()
    options_epoch: int = -1
    # Cells have stood idle for it, so fair share can no longer put another user's job first.
    keeps_lead: bool = False
    # The earliest that it can start, if known.
    horizon: float | None = None
    reservations: list[Reservation] = field(default_factory=list)
    # This is set once the room is vacant. The room is held from then on, so it is never given twice.
    grant: Placement = field(default_factory=dict)

    def is_whole(self) -> bool:
        """Say whether it has reservations for all that it waits for."""
        if not self.reservations:
            return False
        roles = [reservation.demand.role for reservation in self.reservations]
        demands = (demand for group in self.request.groups for demand in group)
        return all(roles.count(d.role) >= (d.most if d.one_by_one else d.least) for d in demands)

    def rank(self) -> tuple[int, bool, tuple[int, str], str]:
        return -self.request.terms.priority, not self.keeps_lead, self.request.age, self.request.terms.job


def _line(ticket: Ticket) -> tuple[str, frozenset[Source]]:
    return ticket.request.terms.vc, ticket.sources


class Lines:
    """Tickets of one virtual cluster with the same sources form a line. Only a line's first jobs are looked at."""

    def __init__(self) -> None:
        self._by_line_and_user: dict[object, list[Ticket]] = {}
        self.members: set[Ticket] = set()

    def join(self, ticket: Ticket) -> None:
        self.members.add(ticket)
        tickets = self._by_line_and_user.setdefault((_line(ticket), ticket.request.terms.user), [])
        insort(tickets, ticket, key=Ticket.rank)

    def leave(self, ticket: Ticket) -> bool:
        """Return whether it was there."""
        if ticket not in self.members:
            return False
        self.members.remove(ticket)
        key = _line(ticket), ticket.request.terms.user
        tickets = self._by_line_and_user[key]
        if len(tickets) == 1:
            del self._by_line_and_user[key]
        else:
            del tickets[bisect_left(tickets, ticket.rank(), key=Ticket.rank)]
        return True

    def top_priority(self) -> int:
        return max(tickets[0].request.terms.priority for tickets in self._by_line_and_user.values())

    def in_order(
        self, usage: Callable[[Terms], float], cost: Callable[[Ticket], float], depth: float = math.inf
    ) -> Iterator[Ticket]:
        """Order by priority, then the user's usage, then age, counting each ticket's `cost` as if it had started.

        A line ends once `depth` of its tickets have got no reservations. Nothing may join or leave meanwhile.
        """
        if len(self.members) <= 1:
            yield from self.members
            return

        def entry(tickets: list[Ticket], place: int, used: float) -> _Entry:
            priority, unreserved, age, job = tickets[place].rank()
            return priority, unreserved, used, age, job, place, tickets

        passed: Counter[object] = Counter()
        heap = [entry(tickets, 0, usage(tickets[0].request.terms)) for tickets in self._by_line_and_user.values()]
        heapq.heapify(heap)
        while heap:
            _, _, used, _, _, place, tickets = heapq.heappop(heap)
            ticket = tickets[place]
            if passed[line := _line(ticket)] < depth:
                yield ticket
                passed[line] += not ticket.reservations
                if place + 1 < len(tickets):
                    heapq.heappush(heap, entry(tickets, place + 1, used + cost(ticket)))


_Entry = tuple[int, bool, float, tuple[int, str], str, int, list[Ticket]]
