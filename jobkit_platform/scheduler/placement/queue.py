"""Decides which job is admitted next. A virtual cluster is served only when something has changed for it."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from jobkit.model.layout import Layout
from jobkit_platform.scheduler.placement import forecast, waits
from jobkit_platform.scheduler.placement.admission import AdmissionCycle
from jobkit_platform.scheduler.placement.allocator import Allocator
from jobkit_platform.scheduler.placement.claims import Claims
from jobkit_platform.scheduler.placement.fair_share import ADVANCE_SECONDS, FairShare, weight
from jobkit_platform.scheduler.placement.feasibility import Feasibility
from jobkit_platform.scheduler.placement.holdings import Holdings, Occupancy
from jobkit_platform.scheduler.placement.needs import Amounts, Node
from jobkit_platform.scheduler.placement.pool import Holding, Stage
from jobkit_platform.scheduler.placement.tickets import CPUS, Lines, Request, Ticket, Wait

# The key of the lines that all borrowers share. No virtual cluster can have this name.
BORROWERS = ""
BACKFILL_DEPTH = 100
ESTIMATE_DEPTH = 20
MAX_ROUNDS = 100


class Queue:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.allocator, self.fair_share = Allocator(), FairShare(clock)
        self.holdings = Holdings(self.allocator, self.fair_share)
        self._claims = Claims(self.allocator, self.holdings, self._displaced)
        self.feasibility = Feasibility()
        self.tickets: dict[str, Ticket] = {}
        self._lines: defaultdict[str, Lines] = defaultdict(Lines)
        self._heads: dict[str, list[Ticket]] = {}
        # Out of line: to be put in one, too large until the nodes change, or waiting for victims to leave.
        self._unfiled: dict[Ticket, None] = {}
        self._too_large: dict[Ticket, None] = {}
        self._claiming: dict[Ticket, None] = {}
        # Virtual clusters that are to be served, that have got cells back, and that wait on others' jobs.
        self._due: set[str] = set()
        self._freed: set[str] = set()
        self._obstructed: set[str] = set()
        self._news: set[str] = set()

    def configure(self, layout: Layout) -> None:
        for ticket in list(self._claiming):
            self._cancel(ticket)
        self.holdings.configure(layout)
        self.feasibility.twin.configure(layout)
        self._hardware_changed()
        self._news.update(self.holdings.by_job)
        self._unfiled.update(dict.fromkeys(ticket for ticket in self.tickets.values() if not ticket.reservations))

    def set_node(self, node: Node) -> bool:
        """Return whether that is a change, as do the next two."""
        if changed := self.allocator.set_node(node):
            self.feasibility.twin.set_node(node)
            self._hardware_changed()
        return changed

    def set_foreign(self, pod: str, node: str | None, amounts: Amounts) -> bool:
        if changed := self.allocator.set_foreign(pod, node, amounts):
            self.feasibility.twin.set_foreign(pod, node, amounts)
            self._hardware_changed()
        return changed

    def record(self, record: Occupancy) -> bool:
        if changed := self.holdings.record(record):
            self._room_freed(record.terms.vc)
        return changed

    def _hardware_changed(self) -> None:
        self.feasibility.forget()
        self._due.update(self._lines)
        self._unfiled.update(self._too_large)
        self._too_large.clear()

    def _room_freed(self, vc: str) -> None:
        self._freed.add(vc)
        self._due.update((vc, BORROWERS), self._obstructed)

    def offer(self, request: Request) -> None:
        job = request.terms.job
        ticket, holding = self.tickets.get(job), self.holdings.by_job.get(job)
        if ticket and ticket.request == request and not (ticket.reservations and holding and holding.evicted_by):
            return
        self.withdraw(job)
        fresh = self.tickets[job] = Ticket(request, waits.BEHIND)
        fresh.keeps_lead = bool(ticket and ticket.keeps_lead and ticket.request.terms == request.terms)
        self._unfiled[fresh] = None

    def withdraw(self, job: str) -> None:
        """Reservations that the job's status has taken up stay held."""
        if ticket := self.tickets.pop(job, None):
            self._give_up_reservations(ticket)
            self._take_out(ticket)

    def _take_out(self, ticket: Ticket) -> None:
        if self._lines[_key(ticket)].leave(ticket):
            self._due.add(_key(ticket))
        for place in (self._unfiled, self._too_large, self._claiming):
            place.pop(ticket, None)

    def _give_up_reservations(self, ticket: Ticket) -> None:
        if unused := [reservation for reservation in ticket.reservations if reservation.stage is not Stage.RECORDED]:
            self.allocator.vacate(unused[0].holding, unused)
            self.holdings.update(unused[0].holding)
            self._room_freed(ticket.request.terms.vc)
        ticket.reservations, ticket.grant = [], {}

    def _cancel(self, ticket: Ticket) -> None:
        self._give_up_reservations(ticket)
        self._claiming.pop(ticket, None)
        self._unfiled[ticket] = None
        self._tell(ticket, waits.BEHIND)

    def _displaced(self, holding: Holding) -> None:
        job = holding.terms.job
        self._news.add(job)
        self._room_freed(holding.terms.vc)
        if (ticket := self.tickets.get(job)) and ticket.reservations and not ticket.grant:
            self._cancel(ticket)

    def _tell(self, ticket: Ticket, wait: Wait) -> None:
        if ticket.wait != wait:
            ticket.wait = wait
            self._news.add(ticket.request.terms.job)

    def admit(self) -> set[str]:
        """Return the jobs that have news: a grant, another reason to wait, an eviction, or a change in borrowing."""
        for _ in range(MAX_ROUNDS):
            for ticket in list(self._claiming) if self._due else ():
                if ticket in self._claiming:
                    self._try_to_grant(ticket)
            while self._unfiled:
                self._file(next(iter(self._unfiled)))
            if not self._due:
                break
            owners = sorted(self._due - {BORROWERS})
            for key in owners or [BORROWERS]:
                self._serve(key)
        news, self._news = self._news, set()
        return news

    def _file(self, ticket: Ticket) -> None:
        self._take_out(ticket)
        request = ticket.request
        ticket.borrowing = self._borrows(request)
        ticket.options = [self.feasibility.options(request.terms, ticket.borrowing, g) for g in request.groups]
        ticket.options_epoch, ticket.horizon = self.feasibility.epoch, None
        if not all(ticket.options):
            self._too_large[ticket] = None
            return self._tell(ticket, waits.too_large(request, ticket.options, self.allocator.layout))
        found = {s for options in ticket.options for option in options for each in option for s in each or ()}
        ticket.sources = frozenset(found or [CPUS])
        self._tell(ticket, waits.NOTHING_IDLE if ticket.borrowing else waits.BEHIND)
        self._lines[_key(ticket)].join(ticket)
        return self._due.add(_key(ticket))

    def _serve(self, key: str) -> None:
        freed = key in self._freed
        for marks in (self._due, self._freed, self._obstructed):
            marks.discard(key)
        lines, former = self._lines[key], self._heads.pop(key, [])
        cycle, served = AdmissionCycle(self._claims, self._clock), []
        for ticket in former if freed else ():
            ticket.horizon = None
        if lines.members and self.holdings.has_demoted(key):
            self._promote(key, above=lines.top_priority())
        for ticket in lines.in_order(self.fair_share.usage, _cost, BACKFILL_DEPTH):
            fresh = not ticket.reservations
            if fresh and self._is_misfiled(ticket):
                self._unfiled[ticket] = None
                continue
            cycle.take(ticket)
            if fresh and ticket.reservations:
                self._unfiled.pop(ticket, None)
                self._try_to_grant(ticket)
            if ticket.is_whole():
                served.append(ticket)
        for ticket in served:
            lines.leave(ticket)
        if cycle.heads or cycle.bystanders or former:
            self._name_heads(key, cycle, former, freed)
        if cycle.obstructed:
            self._obstructed.add(key)
        if not lines.members:
            self._promote(key, above=-1)

    def _promote(self, vc: str, above: int) -> None:
        self._news.update(holding.terms.job for holding in self.holdings.promote(vc, above))

    def _borrows(self, request: Request) -> bool:
        holding = self.holdings.by_job.get(request.terms.job)
        return request.terms.priority < 0 or bool(holding and holding.borrowing)

    def _is_misfiled(self, ticket: Ticket) -> bool:
        request = ticket.request
        if ticket.options_epoch != self.feasibility.epoch:
            ticket.options_epoch, ticket.horizon = self.feasibility.epoch, None
            if ticket.options != [self.feasibility.options(request.terms, ticket.borrowing, g) for g in request.groups]:
                return True
        return ticket.borrowing != self._borrows(request)

    def _name_heads(self, key: str, cycle: AdmissionCycle, former: list[Ticket], freed: bool) -> None:
        heads, lines = list(dict.fromkeys(cycle.heads.values())), self._lines[key]
        self._heads[key] = heads + cycle.bystanders
        for ticket in former:
            if ticket not in self._heads[key] and ticket in lines.members and not ticket.reservations:
                ticket.horizon = None
                self._tell(ticket, waits.BEHIND)
        for ticket in cycle.bystanders:
            self._tell(ticket, waits.HELD_BY_OTHERS)
        for ticket in heads:
            if not ticket.reservations:
                self._tell(ticket, waits.no_room(ticket.request))
            if freed and ticket in former and not ticket.keeps_lead:
                lines.leave(ticket)
                ticket.keeps_lead = True
                lines.join(ticket)

    def _try_to_grant(self, ticket: Ticket) -> None:
        in_the_way = self._claims.grant_if_clear(ticket.reservations[0].holding, ticket.reservations)
        if in_the_way is None:
            self._cancel(ticket)
        elif in_the_way:
            self._claiming[ticket] = None
            self._tell(ticket, waits.PREEMPTING)
        else:
            self._claiming.pop(ticket, None)
            for reservation in ticket.reservations:
                ticket.grant.setdefault(reservation.demand.role, []).append(reservation.host.node.name)
            self._news.add(ticket.request.terms.job)

    def outlook(self) -> Iterator[tuple[Ticket, int, float | None]]:
        """Yield each ticket in a line, its position there, and its estimated start. This reads the whole queue."""
        for key, lines in list(self._lines.items()):
            by_line: defaultdict[object, list[Ticket]] = defaultdict(list)
            for ticket in lines.in_order(self.fair_share.usage, _cost):
                if not ticket.reservations:
                    by_line[ticket.sources].append(ticket)
            for line in by_line.values():
                starts: dict[str, float] = {}
                if key != BORROWERS:
                    rivals = list(self.holdings.rivals(line[0].request.terms, line[0].sources))
                    starts = forecast.estimates(self.allocator, line[:ESTIMATE_DEPTH], rivals, self._clock())
                for position, ticket in enumerate(line, start=1):
                    yield ticket, position, starts.get(ticket.request.terms.job)


def _key(ticket: Ticket) -> str:
    return BORROWERS if ticket.borrowing else ticket.request.terms.vc


def _cost(ticket: Ticket) -> float:
    return ADVANCE_SECONDS * weight((demand, demand.least) for group in ticket.request.groups for demand in group)
