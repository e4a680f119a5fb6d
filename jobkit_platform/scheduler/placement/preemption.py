"""Who has to leave so that a job fits."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, combinations, islice
from types import TracebackType

from jobkit_platform.scheduler.placement.allocator import Allocator
from jobkit_platform.scheduler.placement.needs import Amounts
from jobkit_platform.scheduler.placement.pool import Holding, Host, Reservation, Stage, add

# Sets of victims that are tried, smallest first, in the hope of beating the one that greed found.
MAX_SETS_TRIED = 128
Enough = Callable[[Collection[Holding]], bool]


def _size(holding: Holding) -> tuple[int, int]:
    return holding.gpus, sum(reservation.demand.size[1] for reservation in holding.reservations)


def fewest(candidates: Sequence[Holding], enough: Enough) -> list[Holding] | None:
    """Of the smallest sets whose going is enough, return the one that loses the least work, or None."""
    if enough([]):
        return []
    largest_first = sorted(candidates, key=lambda holding: (_size(holding), holding.since), reverse=True)
    count = 1
    while not enough(chosen := largest_first[:count]):
        if count >= len(candidates):
            return None
        count *= 2
    for holding in reversed(list(chosen)):
        if enough(rest := [other for other in chosen if other is not holding]):
            chosen = rest
    smallest_first = sorted(candidates, key=lambda holding: (_size(holding), -holding.since))
    sets = chain.from_iterable(combinations(smallest_first, size) for size in range(1, len(chosen) + 1))
    return next((list(better) for better in islice(sets, MAX_SETS_TRIED) if enough(better)), chosen)


def costs_nothing(holding: Holding) -> bool:
    return holding.leaving or all(reservation.stage is Stage.CLAIMED for reservation in holding.reservations)


def choose(candidates: Iterable[Holding], enough: Enough) -> list[Holding] | None:
    """Jobs that have not started or are leaving go first. No job goes if those of lower priority would do."""
    free: list[Holding] = []
    tiers: defaultdict[int, list[Holding]] = defaultdict(list)
    for holding in candidates:
        (free if costs_nothing(holding) else tiers[holding.terms.priority]).append(holding)
    paying: list[Holding] = []
    priorities = sorted(tiers, reverse=True)
    while not enough([*free, *paying]):
        if not priorities:
            return None
        paying += tiers[priorities.pop()]
    victims = fewest(paying, lambda some: enough([*free, *some])) or []
    # A cancelled claim would only be made again, so none goes if those that are leaving will do.
    if enough([*victims, *(leaving := [holding for holding in free if holding.leaving])]):
        free = leaving
    return victims + (fewest(free, lambda some: enough([*victims, *some])) or [])


def in_the_way(holding: Holding, reservations: Sequence[Reservation]) -> list[Holding] | None:
    """Return the borrowers that must leave for these claims, or None if the nodes would lack room even so."""
    short: dict[Host, set[str]] = {}
    for reservation in reservations:
        if lacking := {name for name in reservation.demand.amounts if reservation.host.free[name] < 0}:
            short.setdefault(reservation.host, set()).update(lacking)
    if not short:
        return []
    owned = {reservation.host for reservation in reservations if reservation.bin}
    given_up: defaultdict[Holding, defaultdict[Host, Amounts]] = defaultdict(lambda: defaultdict(dict))
    for host in short:
        for other in host.reservations:
            if other.yields_to(holding.terms, as_owner=host in owned):
                add(given_up[other.holding][host], other.demand.amounts)

    def enough(victims: Collection[Holding]) -> bool:
        return all(
            host.free[name] + sum(given_up[victim][host].get(name, 0) for victim in victims) >= 0
            for host, names in short.items()
            for name in names
        )

    return choose(list(given_up), enough)


def has_room_now(holding: Holding, reservations: Sequence[Reservation]) -> bool:
    """Room that comes free goes to the claims on a node in the order that they were made."""
    for reservation in reservations:
        for name in reservation.demand.amounts:
            if (free := reservation.host.free[name]) < 0:
                later = reservation.host.reservations[reservation.host.reservations.index(reservation) :]
                claims = (other for other in later if other.stage is Stage.CLAIMED and other.holding is not holding)
                if free + sum(claim.demand.amounts.get(name, 0) for claim in claims) < 0:
                    return False
    return True


class Supposing:
    """It takes cells from jobs for the sake of argument, and gives the very same ones back at the end."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = allocator
        self._gone: dict[Holding, None] = {}

    def also_without(self, holding: Holding) -> None:
        self._gone[holding] = None
        self._allocator.disown(holding)

    def without(self, holdings: Collection[Holding]) -> None:
        wanted = dict.fromkeys(holdings)
        for holding in [holding for holding in self._gone if holding not in wanted]:
            del self._gone[holding]
            self._allocator.own(holding, exactly=True)
        for holding in wanted:
            if holding not in self._gone:
                self.also_without(holding)

    def make_it_so(self) -> None:
        self._gone.clear()

    def __enter__(self) -> "Supposing":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.without([])
