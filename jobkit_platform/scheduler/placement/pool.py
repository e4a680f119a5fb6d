"""What each node has left, and who has reserved the rest."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from jobkit.model import GPU
from jobkit_platform.scheduler.placement.buckets import Buckets
from jobkit_platform.scheduler.placement.needs import UNIT, Amounts, Demand, Node, Terms

# Role -> the node of each task.
Placement = dict[str, list[str]]
# A wait for jobs that are leaving anyway costs less than one more victim.
COST_OF_WAITING = 0.5
UNLIMITED = 1 << 30


class Source(NamedTuple):
    """Cells come from a SKU or a pin. Jobs compete only if they have a source in common."""

    sku: str
    pin: str = ""


@dataclass(eq=False, slots=True)
class Bin:
    """A bin is a bound cell's leaves on one node. Every task that takes cells lies in one bin."""

    vc: str
    source: Source
    address: str
    host: "Host"
    size: int
    free: int


class Stage(Enum):
    CLAIMED = auto()  # kept for the job while others leave
    GRANTED = auto()
    RECORDED = auto()  # in the job's status


@dataclass(eq=False, slots=True)
class Holding:
    """A holding is all that one job has."""

    terms: Terms
    # It has no right to its reservations: it asked for none, or lost it.
    borrowing: bool = False
    reservations: list["Reservation"] = field(default_factory=list)
    since: float = 0
    # When its time limit will have freed the reservations.
    ends: float = math.inf
    stopping: bool = False
    evicted_by: Terms | None = None

    @property
    def leaving(self) -> bool:
        return self.stopping or self.evicted_by is not None

    @property
    def gpus(self) -> int:
        return sum(reservation.demand.gpus for reservation in self.reservations)


@dataclass(eq=False, slots=True)
class Reservation:
    """A reservation is one task's place on a node."""

    holding: Holding
    demand: Demand
    host: "Host"
    stage: Stage = Stage.CLAIMED
    # The granted cell that it lies in, by name. It outlasts `bin`, so that the same one can be taken again.
    address: str = ""
    bin: Bin | None = None
    cells: int = 0

    def yields_to(self, terms: Terms, as_owner: bool) -> bool:
        """Say whether it yields to a guaranteed job's task, which `as_owner` has cells on this node."""
        holding = self.holding
        if self.bin or holding.terms.job == terms.job:
            return False
        is_lent = holding.borrowing and (as_owner or not holding.terms.idle)
        return is_lent or holding.leaving or (as_owner and holding.terms.vc != terms.vc)


def add(total: Amounts, amounts: Amounts, times: int = 1) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + amount * times


def times_within(free: Amounts, amounts: Amounts) -> int:
    least = UNLIMITED
    for name, amount in amounts.items():
        if (times := free.get(name, 0) // amount) < least:
            least = times
    return least


@dataclass(eq=False, slots=True)
class Host:
    node: Node
    # Negative while a claim waits for others to leave.
    free: Amounts = field(default_factory=dict)
    reservations: list[Reservation] = field(default_factory=list)
    # SKU -> how many leaves the layout lists here.
    leaves: Counter[str] = field(default_factory=Counter)
    all_leaves: int = 0

    def room_by_evicting(self, demand: Demand, terms: Terms, as_owner: bool) -> int:
        free = dict(self.free)
        for reservation in self.reservations:
            if reservation.yields_to(terms, as_owner):
                add(free, reservation.demand.amounts)
        return times_within(free, demand.amounts)

    def likely_victims(self, demand: Demand, count: int, terms: Terms, gone: Collection[Holding]) -> list[Holding]:
        """Guess who would have to leave for an owner's tasks, beside those in `gone`, to compare nodes."""
        free = dict(self.free)
        staying: defaultdict[Holding, Amounts] = defaultdict(dict)
        for reservation in self.reservations:
            if reservation.yields_to(terms, as_owner=True):
                add(
                    free
                    if reservation.holding.leaving or reservation.holding in gone
                    else staying[reservation.holding],
                    reservation.demand.amounts,
                )
        victims = []
        for holding in sorted(staying, key=lambda h: (staying[h].get(GPU, 0), staying[h].get("cpu", 0)), reverse=True):
            if times_within(free, demand.amounts) < count:
                add(free, staying[holding])
                victims.append(holding)
        return victims


class Pool:
    def __init__(self) -> None:
        self.hosts: dict[str, Host] = {}
        self._foreign: dict[str, tuple[Host, Amounts]] = {}
        # Indexed only when asked, as guaranteed jobs have no use for it.
        self.touched: set[Host] = set()
        self._by_gpus: defaultdict[str, Buckets[tuple[bool, int], Host]] = defaultdict(Buckets)
        self._by_cpu: Buckets[tuple[bool, int], Host] = Buckets()

    def host(self, name: str) -> Host:
        """A node that the cluster does not have is one that cannot be used."""
        if name not in self.hosts:
            self.hosts[name] = Host(Node(name, usable=False))
        return self.hosts[name]

    def set_node(self, node: Node) -> Host | None:
        """Return the host if that is a change."""
        host = self.host(node.name)
        if host.node == node:
            return None
        add(host.free, host.node.capacity, -1)
        add(host.free, node.capacity)
        host.node = node
        self.touched.add(host)
        return host

    def set_foreign(self, pod: str, node: str | None, amounts: Amounts) -> list[Host]:
        """Record what a pod that is not ours takes, and return the hosts that this changes."""
        old, new = self._foreign.pop(pod, None), (self.host(node), amounts) if node else None
        if new:
            self._foreign[pod] = new
        changes = [(*taken, sign) for taken, sign in ((old, 1), (new, -1)) if taken and old != new]
        for host, amounts, sign in changes:
            add(host.free, amounts, sign)
            self.touched.add(host)
        return [host for host, _, _ in changes]

    def set_leaves(self, leaves: dict[str, Counter[str]]) -> None:
        for name in leaves.keys() | self.hosts.keys():
            host = self.host(name)
            host.leaves = leaves.get(name, Counter())
            host.all_leaves = host.leaves.total()
        self._by_gpus.clear()
        self.touched.update(self.hosts.values())

    def by_idle_gpus(self, sku: str) -> Buckets[tuple[bool, int], Host]:
        """Return the usable hosts, by whether they have guaranteed work and by their idle GPUs."""
        self._index()
        return self._by_gpus[sku]

    def by_idle_cpu(self) -> Buckets[tuple[bool, int], Host]:
        """Return the usable hosts, by whether they have no cells and by the order of magnitude of their idle CPU."""
        self._index()
        return self._by_cpu

    def _index(self) -> None:
        for host in sorted(self.touched, key=lambda host: host.node.name):
            usable, gpus = host.node.usable, host.free.get(GPU, 0) // UNIT
            owned = any(reservation.bin for reservation in host.reservations)
            _put_in_bucket(self._by_cpu, host, usable, (not host.leaves, max(0, host.free.get("cpu", 0)).bit_length()))
            for sku in host.leaves:
                _put_in_bucket(self._by_gpus[sku], host, usable and gpus > 0, (owned, gpus))
        self.touched.clear()


def _put_in_bucket(buckets: Buckets[tuple[bool, int], Host], host: Host, wanted: bool, key: tuple[bool, int]) -> None:
    if wanted:
        buckets.put(host, key)
    elif host in buckets.keys:
        buckets.remove(host)
