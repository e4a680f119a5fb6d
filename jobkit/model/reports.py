"""What the scheduler publishes for every user, each as compressed JSON in a ConfigMap."""

import base64
import gzip
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from jobkit.model import SYSTEM_NAMESPACE, Json
from jobkit.model.quantities import timestamp

CONFIG_MAPS = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps"
OVERVIEW, USAGE = "jobkit-overview", "jobkit-usage"
KEY = "report.json.gz"
DAY = 86400
# Older use is kept by the month.
DAYS_KEPT = 92


def to_config_map(name: str, report: Json) -> Json:
    packed = gzip.compress(json.dumps(report, separators=(",", ":")).encode(), compresslevel=3, mtime=0)
    return {"metadata": {"name": name}, "binaryData": {KEY: base64.b64encode(packed).decode()}}


def from_config_map(resource: Json) -> Json:
    report: Json = json.loads(gzip.decompress(base64.b64decode(resource["binaryData"][KEY])))
    return report


def short_id(uid: str) -> str:
    """Reports name no job, as users may not read each other's. A job's owner knows it by this."""
    return uid[:8]


class Account(NamedTuple):
    user: str
    vc: str
    borrowed: bool


@dataclass
class Ledger:
    """GPU-seconds by day (UTC). It outlasts the jobs, and needs writing only when a rate changes."""

    until: float
    # The GPUs that each account holds since then.
    rates: Counter[Account] = field(default_factory=Counter)
    days: defaultdict[str, defaultdict[Account, float]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(float))
    )

    def advance(self, now: float) -> None:
        while self.until < now:
            end = min(now, (self.until // DAY + 1) * DAY) if self.rates else now
            for account, gpus in self.rates.items():
                self.days[timestamp(self.until)[:10]][account] += gpus * (end - self.until)
            self.until = end

    def totals(self, since: str = "") -> dict[Account, float]:
        totals: defaultdict[Account, float] = defaultdict(float)
        for account, amount in (entry for day, used in self.days.items() if day >= since for entry in used.items()):
            totals[account] += amount
        return dict(totals)

    def to_json(self) -> Json:
        oldest = timestamp(max(0, self.until - DAYS_KEPT * DAY))[:10]
        for day in [day for day in self.days if day < oldest and not day.endswith("-01")]:
            for account, amount in self.days.pop(day).items():
                self.days[f"{day[:8]}01"][account] += amount
        return {
            "format": 1,
            "until": self.until,
            "rates": [[*account, gpus] for account, gpus in self.rates.items()],
            "days": {day: [[*a, round(amount, 1)] for a, amount in used.items()] for day, used in self.days.items()},
        }

    @classmethod
    def from_json(cls, report: Json) -> "Ledger":
        ledger = cls(report["until"], Counter({Account(*account): gpus for *account, gpus in report["rates"]}))
        for day, used in report["days"].items():
            ledger.days[day].update({Account(*account): amount for *account, amount in used})
        return ledger
