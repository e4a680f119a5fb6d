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


Days = defaultdict[str, defaultdict[Account, float]]
TABLES = ("days", "measured", "busy")


def _no_days() -> Days:
    return defaultdict(lambda: defaultdict(float))


@dataclass
class Ledger:
    """GPU-seconds by day (UTC). It outlasts the jobs, and needs writing only when a rate changes."""

    until: float
    # The GPUs that each account holds since then.
    rates: Counter[Account] = field(default_factory=Counter)
    days: Days = field(default_factory=_no_days)
    # This is the part of that time which the nodes' agents have measured, and the part of that in which kernels ran.
    measured: Days = field(default_factory=_no_days)
    busy: Days = field(default_factory=_no_days)

    def advance(self, now: float) -> None:
        while self.until < now:
            end = min(now, (self.until // DAY + 1) * DAY) if self.rates else now
            for account, gpus in self.rates.items():
                self.days[timestamp(self.until)[:10]][account] += gpus * (end - self.until)
            self.until = end

    def add_use(self, account: Account, now: float, measured: float, busy: float) -> None:
        self.measured[day := timestamp(now)[:10]][account] += measured
        self.busy[day][account] += busy

    def totals(self, since: str = "", table: str = "days") -> dict[Account, float]:
        totals: defaultdict[Account, float] = defaultdict(float)
        days: Days = getattr(self, table)
        for account, amount in (entry for day, used in days.items() if day >= since for entry in used.items()):
            totals[account] += amount
        return dict(totals)

    def to_json(self) -> Json:
        oldest = timestamp(max(0, self.until - DAYS_KEPT * DAY))[:10]
        report = {"format": 1, "until": self.until, "rates": [[*account, gpus] for account, gpus in self.rates.items()]}
        for table in TABLES:
            days: Days = getattr(self, table)
            for day in [day for day in days if day < oldest and not day.endswith("-01")]:
                for account, amount in days.pop(day).items():
                    days[f"{day[:8]}01"][account] += amount
            report[table] = {day: [[*a, round(amount, 1)] for a, amount in used.items()] for day, used in days.items()}
        return report

    @classmethod
    def from_json(cls, report: Json) -> "Ledger":
        ledger = cls(report["until"], Counter({Account(*account): gpus for *account, gpus in report["rates"]}))
        # Release 0.1.0 stored only the first table.
        for table, days in ({name: report.get(name, {}) for name in TABLES} | {"days": report["days"]}).items():
            for day, used in days.items():
                getattr(ledger, table)[day].update({Account(*account): amount for *account, amount in used})
        return ledger
