"""The queue: by priority, then by age. Nothing passes a job that is waiting for room, so large gangs start."""

from bisect import insort
from dataclasses import dataclass, field

from jobkit.model import GPU
from jobkit_scheduler.placement.needs import UNIT, Demand, Group, Node
from jobkit_scheduler.placement.pool import Placement, Pool


@dataclass(frozen=True)
class Request:
    job: str
    # Lowest first.
    order: tuple[int, str, int]
    groups: list[Group]

    @property
    def wants_gpus(self) -> bool:
        return any(demand.amounts.get(GPU) for group in self.groups for demand in group)


@dataclass(frozen=True)
class Wait:
    reason: str
    message: str


BEHIND = Wait("BehindOtherJobs", "Earlier or higher-priority jobs are waiting for room, and start first.")


@dataclass
class Ticket:
    request: Request
    wait: Wait = BEHIND
    # Held in the pool from the moment it is decided, so that it is not given twice while it is recorded.
    grant: Placement = field(default_factory=dict)


class Queue:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.tickets: dict[str, Ticket] = {}
        # Jobs without GPUs have a line of their own, so a wait for GPUs does not hold them up.
        self._lines: dict[bool, list[Ticket]] = {True: [], False: []}
        # Out of line until the nodes, or the other pods on them, change.
        self._too_large: dict[str, Ticket] = {}

    def offer(self, request: Request) -> None:
        ticket = self.tickets.get(request.job)
        if ticket and ticket.request == request:
            return
        self.withdraw(request.job)
        self.tickets[request.job] = Ticket(request)
        self._join(self.tickets[request.job])

    def withdraw(self, job: str) -> None:
        if ticket := self.tickets.pop(job, None):
            self._pool.hold(f"grant/{job}", [])
            if not self._too_large.pop(job, None):
                line = self._lines[ticket.request.wants_gpus]
                del line[next(place for place, other in enumerate(line) if other is ticket)]

    def set_node(self, name: str, node: Node | None) -> bool:
        """Returns whether that is a change."""
        if self._pool.nodes.get(name) == node:
            return False
        if node:
            self._pool.nodes[name] = node
        else:
            del self._pool.nodes[name]
        self.reconsider()
        return True

    def reconsider(self) -> None:
        """Give the jobs that were too large another look."""
        while self._too_large:
            self._join(self._too_large.popitem()[1])

    def admit(self) -> set[str]:
        """Grant room from the head of each line. Returns the jobs that have news."""
        news = set()
        for line in self._lines.values():
            place = 0
            while place < len(line):
                ticket = line[place]
                if not ticket.grant:
                    earlier = ticket.wait
                    self._try(ticket)
                    if ticket.grant or ticket.wait != earlier:
                        news.add(ticket.request.job)
                if ticket.request.job in self._too_large:
                    del line[place]
                elif _is_complete(ticket):
                    place += 1
                else:
                    break
        return news

    def _join(self, ticket: Ticket) -> None:
        insort(self._lines[ticket.request.wants_gpus], ticket, key=lambda other: other.request.order)

    def _try(self, ticket: Ticket) -> None:
        job, groups = ticket.request.job, ticket.request.groups
        if too_large := next((group for group in groups if not self._pool.could_ever_hold(group)), None):
            ticket.wait = Wait("TooLarge", self._explain_too_large(too_large))
            self._too_large[job] = ticket
            return
        holding = []
        for group in groups:
            if placement := self._pool.find_room(group):
                ticket.grant.update(placement)
                holding += [(node, demand.amounts) for demand in group for node in placement[demand.role]]
                self._pool.hold(f"grant/{job}", list(holding))
            else:
                ticket.wait = Wait("NoRoom", f"Next in line. Waiting for room for {_describe(group)}.")

    def _explain_too_large(self, group: Group) -> str:
        nodes = [node for node in self._pool.nodes.values() if any(demand.accepts(node) for demand in group)]
        if not nodes:
            return "No ready node matches the job's node selector and tolerations."
        room = self._pool.room_without_jobs()
        most = {name: max(room[node.name].get(name, 0) for node in nodes) for name in (GPU, "cpu", "memory")}
        return (
            f"The job needs {_describe(group)}, which would not fit even with no other job running: its {len(nodes)} "
            f"usable node(s) have at most {_sizes(most)} free each. Kill it and ask for less, or wait for more nodes."
        )


def _is_complete(ticket: Ticket) -> bool:
    def met(demand: Demand) -> bool:
        return len(ticket.grant.get(demand.role, ())) >= (demand.most if demand.one_by_one else demand.least)

    return all(met(demand) for group in ticket.request.groups for demand in group)


def _sizes(amounts: dict[str, int]) -> str:
    units = ((GPU, "GPU", UNIT), ("cpu", "CPU", UNIT), ("memory", "GiB", UNIT << 30))
    sizes = [f"{round(amounts[name] / scale, 2):g} {unit}" for name, unit, scale in units if amounts.get(name)]
    others = sorted(amounts.keys() - {GPU, "cpu", "memory", "pods"})
    return ", ".join(sizes + others) or "no resources"


def _describe(group: Group) -> str:
    return " and ".join(f"{demand.least} {demand.role} task(s) of {_sizes(demand.amounts)}" for demand in group)
