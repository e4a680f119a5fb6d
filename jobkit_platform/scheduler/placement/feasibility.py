"""The ways in which a gang would fit if no other job ran: tried on a twin of the cluster that stays empty."""

from jobkit_platform.scheduler.placement.allocator import Allocator
from jobkit_platform.scheduler.placement.needs import Group, Terms
from jobkit_platform.scheduler.placement.placer import Option, Placer
from jobkit_platform.scheduler.placement.pool import Holding

MAX_REMEMBERED = 10_000


class Feasibility:
    def __init__(self) -> None:
        self.twin = Allocator()
        # Rises whenever the answers may have changed.
        self.epoch = 0
        self._known: dict[object, list[Option]] = {}

    def forget(self) -> None:
        self.epoch += 1
        self._known.clear()

    def options(self, terms: Terms, borrowing: bool, group: Group) -> list[Option]:
        key = (terms.vc, borrowing, *[demand.shape for demand in group])
        if key not in self._known:
            if len(self._known) > MAX_REMEMBERED:
                self._known.clear()
            self._known[key] = self._find(Holding(terms, borrowing), group)
        return self._known[key]

    def _find(self, holding: Holding, group: Group) -> list[Option]:
        """A gang stays on one model of GPU, where it runs at one pace, unless no one model could hold it."""
        if holding.terms.vc not in self.twin.shares:
            return []
        found = [self.twin.sources(holding.terms.vc, demand, holding.borrowing) for demand in group]
        mixed: Option = tuple(None if sources is None else tuple(sources) for sources in found)
        open_to_any = [
            bool(demand.gpus and sources and len(sources) > 1) for demand, sources in zip(group, found, strict=True)
        ]
        models = next((sources or () for sources, free in zip(mixed, open_to_any, strict=True) if free), ())
        uniform = [
            tuple((model,) if free else sources for sources, free in zip(mixed, open_to_any, strict=True))
            for model in models
        ]
        options = [option for option in uniform if Placer(self.twin, holding).fits(group, option)]
        return options or ([mixed] if Placer(self.twin, holding).fits(group, mixed) else [])
