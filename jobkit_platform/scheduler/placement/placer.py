"""Reserves room for one gang, whole or not at all, on as few nodes as will do."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import Flag, auto

from jobkit.model.packing import pack
from jobkit_platform.scheduler.placement.allocator import Allocator
from jobkit_platform.scheduler.placement.buddy import Block
from jobkit_platform.scheduler.placement.needs import Demand, Group
from jobkit_platform.scheduler.placement.pool import (
    COST_OF_WAITING,
    UNLIMITED,
    Bin,
    Holding,
    Host,
    Reservation,
    Source,
    times_within,
)
from jobkit_platform.scheduler.placement.shares import Share

# The sources of each demand of a group, in the order to try them. None for one that takes no cells.
Option = tuple[tuple[Source, ...] | None, ...]
# A cell that is partly out of use is worse than any number of victims.
COST_OF_A_FLAW = 1000
EQUAL_BINS_COMPARED = 16
# A bin, how many of the tasks it takes, and at what cost to others.
_Rated = tuple[Bin, int, float]
_Demands = list[tuple[Demand, tuple[Source, ...] | None]]


class Obstacle(Flag):
    """It says why a virtual cluster's free cells were of no use. Other clusters' jobs can be the cause."""

    NONE = 0
    NO_NODE = auto()
    CROWDING = auto()


def _tightest_first(sizes: Iterable[int], task: int, tasks: int) -> list[int]:
    """Return the smallest size that holds them all, or else the largest."""
    ordered = sorted(sizes)
    some, all_of_them = bisect_left(ordered, task), bisect_left(ordered, task * tasks)
    return ordered[all_of_them:] + ordered[some:all_of_them][::-1]


class Placer:
    """Which size of bin a task goes to depends on its own virtual cluster alone, as it would in a private cluster.

    Only among equals does it avoid borrowers. Its reservations are claims: the borrowers have not left yet.
    """

    def __init__(self, allocator: Allocator, holding: Holding, doomed: Collection[Holding] = ()) -> None:
        self._allocator, self._holding, self._terms = allocator, holding, holding.terms
        self._reservations: list[Reservation] = []
        # Borrowers that will probably be evicted, so that taking more of their room is free.
        self.doomed = dict.fromkeys(doomed)
        self.obstacles = Obstacle.CROWDING if holding.borrowing else Obstacle.NONE
        self._spreading = False

    def place(self, group: Group, option: Option, grow: bool = True) -> list[Reservation] | None:
        demands = sorted(zip(group, option, strict=True), key=lambda pair: pair[0].size, reverse=True)
        for way in (self._pack_greedily, self._pack_exactly, self._spread):
            if way(demands):
                break
            self._undo()
        else:
            return None
        for demand, sources in demands if grow else ():
            if demand.most > demand.least:
                self._take(demand, sources, demand.most - demand.least)
        return self._reservations

    def fits(self, group: Group, option: Option) -> bool:
        """This leaves everything as it was."""
        reservations = self.place(group, option, grow=False)
        self._undo()
        return reservations is not None

    def _pack_greedily(self, demands: _Demands) -> bool:
        return all(self._take(demand, sources, demand.least) for demand, sources in demands)

    def _spread(self, demands: _Demands) -> bool:
        """One role can fill a node's GPUs and another need its CPUs. They may still fit if each is dealt out evenly."""
        if len(demands) < 2 or Obstacle.CROWDING not in self.obstacles:
            return False
        self._spreading = True
        return all(self._take(demand, sources, 1) for demand, sources in demands for _ in range(demand.least))

    def _undo(self) -> None:
        self._allocator.vacate(self._holding, self._reservations)
        self._reservations = []

    def _take(self, demand: Demand, sources: Sequence[Source] | None, count: int) -> bool:
        if sources is None:
            return self._place_without_cells(demand, count) == count
        for source in sources:
            if self._holding.borrowing:
                count -= self._borrow(demand, source.sku, count)
            else:
                count -= self._occupy(demand, self._allocator.shares[self._terms.vc][source], count)
        return not count

    def _pack_exactly(self, demands: _Demands) -> bool:
        """Largest first can fail where tasks differ in size: 4, 3, 3 and 2 do fit 7 and 5."""
        with_cells = [(demand, sources) for demand, sources in demands if sources]
        if self._holding.borrowing or len(with_cells) < 2:
            return False
        packed = []
        for sources in dict.fromkeys(sources for _, sources in with_cells if len(sources) == 1):
            share = self._allocator.shares[self._terms.vc][sources[0]]
            own = [demand for demand, theirs in with_cells if theirs == sources and share.cells_for(demand)]
            tasks = sorted((d for d in own for _ in range(d.least)), key=share.cells_for, reverse=True)
            sizes = [share.cells_for(task) for task in tasks]
            plan = pack(sizes, share.usable_bin_sizes()) if sum(sizes) <= share.free else None
            if plan is None or not all(self._fill(t, share, size, 1) for t, size in zip(tasks, plan, strict=True)):
                return False
            packed += [demand.role for demand in own]
        return all(self._take(d, sources, d.least) for d, sources in demands if d.role not in packed)

    def _occupy(self, demand: Demand, share: Share, count: int) -> int:
        cells, left = share.cells_for(demand), count
        while left and share.free >= cells:
            sizes = share.bins.by_key.keys() | {each.bin_size for each in share.entitlements if each.unbound}
            for size in _tightest_first(sizes, cells, UNLIMITED if self._spreading else left):
                if reserved := self._fill(demand, share, size, left):
                    left -= reserved
                    break
            else:
                break
        return count - left

    def _fill(self, demand: Demand, share: Share, size: int, count: int) -> int:
        """Put tasks in one bin that has `size` free cells."""
        cells = share.cells_for(demand)
        wanted = min(count, size // cells) if cells else count
        bins = share.bins.by_key.get(size)
        found = self._best_bin(demand, share, reversed(bins), wanted) if bins else None
        found = found or self._new_bin(demand, share, size, wanted, cells * count)
        if not found:
            self.obstacles |= Obstacle.NO_NODE
            return 0
        into, reserved, cost = found
        if cost:
            self.doomed.update(dict.fromkeys(into.host.likely_victims(demand, reserved, self._terms, self.doomed)))
        for _ in range(reserved):
            self._reservations.append(self._allocator.reserve(self._holding, demand, into.host, into, cells))
        return reserved

    def _rate(
        self, demand: Demand, share: Share, host: Host, into: Bin | None, size: int, wanted: int
    ) -> tuple[int, float]:
        """Return how many of the tasks a bin on this host takes, and at what cost to others."""
        if not demand.accepts(host.node):
            return 0, COST_OF_A_FLAW
        count, cost = wanted, 0.0
        if size < host.all_leaves and share.sku.gpu:
            count = min(count, share.within_allowance(demand, host, size, into))
        if count > 0 and times_within(host.free, demand.amounts) < count:
            count = min(count, host.room_by_evicting(demand, self._terms, as_owner=True))
            cost = len(host.likely_victims(demand, count, self._terms, self.doomed)) or COST_OF_WAITING
        if count < wanted:
            self.obstacles |= Obstacle.CROWDING
            cost += COST_OF_A_FLAW
        return count if count > 0 else 0, cost

    def _best_bin(self, demand: Demand, share: Share, bins: Iterable[Bin], wanted: int) -> _Rated | None:
        best: _Rated | None = None
        compared = 0
        for each in bins:
            count, cost = self._rate(demand, share, each.host, each, each.size, wanted)
            if count:
                best, compared = (each, count, cost) if not best or cost < best[2] else best, compared + 1
                if not cost or compared == EQUAL_BINS_COMPARED:
                    break
        return best

    def _new_bin(self, demand: Demand, share: Share, size: int, wanted: int, cells_left: int) -> _Rated | None:
        best_parts: dict[Block, tuple[float, int, int]] = {}

        def cost(block: Block) -> float | None:
            usable = []
            for place, (host, _) in enumerate(block.parts):
                count, price = self._rate(demand, share, host, None, size, wanted)
                if count:
                    usable.append((price, place, count))
            if not usable:
                return None
            best_parts[block] = min(usable)
            return best_parts[block][0] + COST_OF_A_FLAW * (len(block.parts) - len(usable))

        self._allocator.catch_up()
        hints = (
            [reservation.host for holding in self.doomed for reservation in holding.reservations] if self.doomed else []
        )
        kinds = [each for each in share.entitlements if each.unbound and each.bin_size == size]
        if len(kinds) > 1:  # a rack for a gang that needs one, and not for one that does not
            kinds.sort(key=lambda kind: (0, kind.leaves) if kind.leaves >= cells_left else (1, -kind.leaves))
        for kind in kinds:
            if block := kind.buddies.cheapest(kind.depth, cost, hints):
                price, place, count = best_parts[block]
                return share.bind(block, kind).bins[place], count, price
        return None

    def _borrow(self, demand: Demand, sku: str, count: int) -> int:
        """Place the tasks on idle GPUs, away from guaranteed work if possible."""
        left = count
        while left:
            buckets = self._allocator.pool.by_idle_gpus(sku).by_key
            keys = [
                (owned, idle)
                for owned in (False, True)
                for idle in _tightest_first(
                    (n for kind, n in buckets if kind == owned), demand.gpus, UNLIMITED if self._spreading else left
                )
            ]
            host = next((host for key in keys for host in buckets[key] if self._idle_room(demand, host)), None)
            if not host:
                break
            left -= self._put_on(demand, host, min(left, self._idle_room(demand, host)))
        return count - left

    @staticmethod
    def _idle_room(demand: Demand, host: Host) -> int:
        return max(0, times_within(host.free, demand.amounts)) if demand.accepts(host.node) else 0

    def _put_on(self, demand: Demand, host: Host, count: int, into: Bin | None = None) -> int:
        self._reservations += [self._allocator.reserve(self._holding, demand, host, into) for _ in range(count)]
        return max(0, count)

    def _place_without_cells(self, demand: Demand, count: int) -> int:
        """Put tasks that take no cells in their gang's own if there is room, and else wherever CPUs are idle."""
        left = count
        for into in dict.fromkeys(
            reservation.bin
            for reservation in self._holding.reservations
            if reservation.bin and self._allocator.share_of(reservation.bin).sku.gpu
        ):
            suits = not demand.sku or demand.sku in into.host.leaves
            room, _ = self._rate(
                demand, self._allocator.share_of(into), into.host, into, into.size, left if suits else 0
            )
            left -= self._put_on(demand, into.host, room, into)
        if left:
            self.obstacles |= Obstacle.CROWDING
        for host in self._hosts_for(demand, idle=True) if left else ():
            left -= self._put_on(demand, host, min(left, self._idle_room(demand, host)))
            if not left:
                break
        for host in self._hosts_for(demand, idle=False) if left and not self._holding.borrowing else ():
            if left and demand.accepts(host.node):
                left -= self._put_on(
                    demand, host, min(left, host.room_by_evicting(demand, self._terms, as_owner=False))
                )
        return count - left

    def _hosts_for(self, demand: Demand, idle: bool) -> Iterator[Host]:
        buckets, least = self._allocator.pool.by_idle_cpu().by_key, demand.size[1].bit_length() * idle
        keys = sorted((key for key in buckets if key[1] >= least), reverse=True)
        hosts = (host for key in keys for host in buckets[key])
        return (host for host in hosts if not demand.sku or demand.sku in host.leaves)
