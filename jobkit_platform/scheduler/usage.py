"""Keeps the ledger of GPU time."""

import logging
import time
import zlib
from collections import Counter

from jobkit.errors import NotFound
from jobkit.model.quantities import seconds
from jobkit.model.reports import CONFIG_MAPS, DAY, USAGE, Account, Ledger, from_config_map
from jobkit_platform.common.kube import AsyncApi
from jobkit_platform.scheduler.placement.fair_share import FairShare

log = logging.getLogger(__name__)


class UsageMeter:
    def __init__(self, api: AsyncApi) -> None:
        self._api = api
        self.ledger = Ledger(time.time())
        self.unsaved = True
        # Nothing overwrites a ledger that could not be read.
        self.writable = True
        self._held: dict[str, tuple[Account, int]] = {}

    async def load(self, fair_share: FairShare) -> None:
        """Call this before any job is seen. Jobs held their GPUs while no scheduler ran, so that time counts."""
        try:
            stored = await self._api.get_with_retries(f"{CONFIG_MAPS}/{USAGE}")
            self.ledger = Ledger.from_json(from_config_map(stored))
        except NotFound:
            return
        except (LookupError, ValueError, TypeError, OSError, EOFError, zlib.error) as error:
            log.error("%s is damaged (%r), so use is not recorded. Restore or delete it, and restart.", USAGE, error)
            self.writable = False
        self.ledger.advance(time.time())
        self.ledger.rates.clear()
        for day, used in self.ledger.days.items():
            for account, amount in used.items():
                noon = seconds(f"{day}T00:00:00Z") + DAY / 2
                fair_share.remember(account.vc, account.user, account.borrowed, amount, noon)

    def add_use(self, holder: str, measured: float, busy: float) -> None:
        if measured > 0 and holder in self._held:
            self.ledger.add_use(self._held[holder][0], time.time(), measured, busy)
            self.unsaved = True

    def hold(self, holder: str, account: Account, gpus: int) -> None:
        """The holder is the uid of a job, or of an elastic job's pod."""
        old, new = self._held.pop(holder, None), (account, gpus) if gpus else None
        if new:
            self._held[holder] = new
        if old != new:
            self.ledger.advance(time.time())
            self.ledger.rates -= Counter(dict([old] if old else []))
            self.ledger.rates.update(dict([new] if new else []))
            self.unsaved = True
