"""How much each user has had lately. Who has had less goes first."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from jobkit_platform.scheduler.placement.needs import UNIT, Demand, Terms

HALF_LIFE_SECONDS = 86400
# What is running counts as if it had run this long already, so that a burst of jobs is shared out at once.
ADVANCE_SECONDS = 3600
CPUS_PER_GPU = 16
_MEAN_LIFE = HALF_LIFE_SECONDS / math.log(2)


def weight(tasks: Iterable[tuple[Demand, int]]) -> float:
    return sum(count * (demand.gpus or demand.size[1] / UNIT / CPUS_PER_GPU) for demand, count in tasks)


@dataclass(slots=True)
class _Account:
    at: float
    past: float = 0
    held: float = 0


class FairShare:
    """It counts GPU-seconds. Borrowing has accounts of its own, so it costs no place in the guaranteed queue."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._accounts: dict[tuple[str, str, bool], _Account] = {}
        self._held: dict[str, tuple[_Account, float]] = {}

    def _account(self, vc: str, user: str, borrowing: bool) -> _Account:
        key = "" if borrowing else vc, user, borrowing
        if key not in self._accounts:
            self._accounts[key] = _Account(self._clock())
        return self._accounts[key]

    def _past(self, account: _Account, now: float) -> float:
        kept = math.exp(min(0, account.at - now) / _MEAN_LIFE)
        return account.past * kept + account.held * _MEAN_LIFE * (1 - kept)

    def _change(self, account: _Account, held: float) -> None:
        now = self._clock()
        account.past, account.at, account.held = self._past(account, now), now, account.held + held

    def remember(self, vc: str, user: str, borrowing: bool, gpu_seconds: float, when: float) -> None:
        """Count use from before this scheduler started."""
        self._account(vc, user, borrowing).past += gpu_seconds * math.exp(min(0, when - self._clock()) / _MEAN_LIFE)

    def hold(self, terms: Terms, held: float) -> None:
        old, new = self._held.pop(terms.job, None), (self._account(terms.vc, terms.user, terms.priority < 0), held)
        if held:
            self._held[terms.job] = new
        if old and old[0] is new[0] and old[1] == held:
            return
        if old:
            self._change(old[0], -old[1])
        if held:
            self._change(*new)

    def usage(self, terms: Terms) -> float:
        account = self._account(terms.vc, terms.user, terms.priority < 0)
        return self._past(account, self._clock()) + account.held * ADVANCE_SECONDS
